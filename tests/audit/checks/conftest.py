from contextlib import suppress

import pytest

from tests.support import custom_kinds
from unstuck.demo.cluster.api import resource_of
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.client import KubeError
from unstuck.kube.objects import name_of, namespace_of


@pytest.fixture(autouse=True)
def _no_auditor(plant):
    """A running auditor would fix what these tests stage before `unstuck audit` sees it."""
    plant.stop_auditor()


@pytest.fixture(scope="module", autouse=True)
def _custom_kinds(request, cluster):
    """Installs the CRDs of the resources that a module lists as `CRDS`."""
    with custom_kinds.installed(cluster, *getattr(request.module, "CRDS", ())):
        yield


@pytest.fixture
def stage(cluster):
    """Creates an object that the namespace's own clean-up would leave, and removes it again whatever holds it."""
    made = []

    def create(one, namespace=""):
        made.append(cluster.api.create(one, namespace))
        return made[-1]

    yield create
    for one in reversed(made):
        place = resource_of(one), namespace_of(one), name_of(one)
        with suppress(KubeError):
            cluster.api.patch(*place, {"metadata": {"finalizers": None}})
            cluster.api.delete(*place, gracePeriodSeconds=0)
        wait_for(lambda place=place: not cluster.api.get(*place), f"{name_of(one)} to go")
