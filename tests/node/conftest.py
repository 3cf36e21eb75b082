import itertools
import signal
from functools import partial

import pytest

from tests.node import installation, options
from tests.node.database import Database
from tests.node.freezer import Freezer
from tests.node.harness import node
from tests.node.maintenance import Maintenance
from unstuck.demo.cluster import control_plane
from unstuck.errors import UnstuckError
from unstuck.kube.objects import name_of

_numbers = itertools.count(1)
_MOVER = {"bandwidth": "32Mi"}  # so that a copy with some ballast lasts long enough to be stopped in the middle


def pytest_collection_modifyitems(items):
    """This file leaves other values installed, and a test that came after it would first wait for a rollout."""
    items.sort(key=lambda item: item.path.name == "test_host_network.py")


@pytest.fixture(scope="session")
def cluster(pytestconfig, sharing_the_cores):
    if not pytestconfig.pluginmanager.has_plugin(options.__name__):
        pytest.exit("the node tests need a cluster: run them with make test-node", pytest.ExitCode.USAGE_ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as for Ctrl-C, the fixtures then clean up
    with control_plane.existing(pytestconfig.getoption("kubeconfig"), pytestconfig.getoption("context")) as found:
        yield found


@pytest.fixture(scope="session")
def _installed(cluster, pytestconfig):
    with installation.installed(cluster, pytestconfig.getoption("image"), mover=_MOVER) as made:
        try:
            made.deploy()
        except UnstuckError:
            print(made.kubectl("get", "pods,events").stdout)
            raise
        yield made


@pytest.fixture
def installed(_installed):
    """A failing test shows what the daemons have logged."""
    if _installed.has_other_values:
        _installed.enforce("restricted")
        _installed.deploy()
    yield _installed
    for pod in _installed.pods():
        logged = _installed.kubectl("logs", name_of(pod), "--all-containers", "--prefix").stdout
        print(logged[-4000:])
        assert not [line for line in logged.splitlines() if '"level":"error"' in line or "Traceback" in line]


@pytest.fixture
def namespace(installed):
    return f"{installed.prefix}-{next(_numbers)}"


@pytest.fixture
def space(installed, namespace, tmp_path):
    """A failing test shows the pods, claims and Events of its namespace."""
    with installed.space(namespace, tmp_path) as space:
        yield space
        print(space.kubectl("get", "pods,pvc,events").stdout)


@pytest.fixture
def new_database(space, pytestconfig):
    return partial(Database, space, pytestconfig.getoption("postgres_image"))


@pytest.fixture
def database(new_database, pytestconfig):
    database = new_database(pytestconfig.getoption("storage_class"))
    database.start()
    return database


@pytest.fixture(scope="session")
def _own_nodes(cluster):
    if not node.are_here():
        pytest.skip("it needs the nodes and the storage classes that make test-node starts")


@pytest.fixture
def nodes(_own_nodes, installed):
    with Maintenance(installed).undone_afterwards() as maintenance:
        yield maintenance


@pytest.fixture
def freezer(_own_nodes):
    with Freezer().watching() as watching:
        yield watching


@pytest.fixture
def other_class(pytestconfig):
    return pytestconfig.getoption("other_storage_class") or pytestconfig.getoption("storage_class")
