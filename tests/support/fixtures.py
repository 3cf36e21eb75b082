import itertools
import os
from pathlib import Path

import pytest

from tests.support import sharing
from tests.support.fork_server import forking_daemons
from tests.support.front_door import Door
from tests.support.objects import UNSERVED_NODE, node
from tests.support.plant import Plant
from tests.support.space import Space
from unstuck.demo.cluster import control_plane
from unstuck.demo.incidents import FILES

_numbers = itertools.count(1)
# A PVC that finds its volume taken is looked at again only at the volume binder's next resync, by default after 15 s.
_CONTROLLER_FLAGS = ("--pvclaimbinder-sync-period=1s",)
_API_SERVER_FLAGS = (
    "--enable-priority-and-fairness=false",
    "--feature-gates=CrossNamespaceVolumeDataSource=true",  # so that a PVC can clone one in another namespace
    *sharing.API_SERVER_FLAGS,
)


@pytest.fixture(scope="session")
def cluster(sharing_the_cores):
    upstream = os.environ.get("UNSTUCK_UPSTREAM_CRDS")
    crds = (
        sorted(Path(upstream).glob("*.yaml"))
        if upstream
        else [FILES / "crds.yaml", Path(__file__).with_name("cluster-api-crd.yaml")]
    )
    with (
        forking_daemons() as launcher,
        control_plane.running(api_server_flags=_API_SERVER_FLAGS, controller_flags=_CONTROLLER_FLAGS) as running,
    ):
        running.launcher = launcher
        # Kubernetes deletes the pods of a Node that does not exist. Its not-ready taint keeps DaemonSets off this one.
        running.api.create(node(UNSERVED_NODE))
        for path in crds:
            running.run("kubectl", "create", "-f", path)
        running.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        running.crds = crds
        yield running


@pytest.fixture(scope="session")
def _plant(cluster):
    plant = Plant(cluster)
    with plant.relay:
        yield plant


@pytest.fixture
def plant(_plant):
    """A failing test shows what the daemons and the control plane logged meanwhile."""
    folder = _plant.cluster.folder
    sizes = {path: path.stat().st_size for path in folder.glob("*.log")}

    def since(*names):
        paths = (path for name in names for path in sorted(folder.glob(f"{name}.log")))
        return "".join(path.read_bytes()[sizes.get(path, 0) :].decode(errors="replace") for path in paths)

    yield _plant
    _plant.relay.before = _plant.relay.after = lambda _: None
    written = since("auditor-*", "webhook-*")
    print(since("etcd")[-2000:], since("kube-apiserver")[-2000:], written[-6000:], sep="\n")
    assert not [line for line in written.splitlines() if '"level":"error"' in line or "Traceback" in line][:3]


@pytest.fixture
def running(plant):
    return plant.run()


@pytest.fixture
def space(cluster, tmp_path):
    name = cluster.api.namespace(f"test-{next(_numbers)}")
    space = Space(cluster, name, tmp_path)
    yield space
    space.clear()


@pytest.fixture
def door(tmp_path, monkeypatch):
    """With a home folder of its own, and nothing in the environment that leads to another cluster or to a proxy."""
    closed = Door(tmp_path)  # which finds kubectl in the real home folder
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with closed.opened() as opened:
        yield opened
