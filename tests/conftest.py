import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support import sharing
from unstuck.demo.cluster import processes

pytest_plugins = ["tests.support.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Without __pycache__, each Python process that the tests start would compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# A worker takes a whole file at a time, so a long file that began last would keep the other workers idle.
_LONGEST_FILES = (
    "test_clients.py",
    "test_recreate.py",
    "test_webhook_server.py",
    "test_random_run.py",
    "test_pruning.py",
    "test_moves.py",
    "test_plain_claims.py",
    "test_move_troubles.py",
    "test_move_crashes.py",
    "test_deleted_sets.py",
    "test_replicas_stay_up.py",
    "test_workloads.py",
    "test_installing.py",
    "test_every_step.py",
    "test_every_step_of_workloads.py",
    "test_node_runner.py",
    "test_change_table.py",
    "test_pod_replacement.py",
)


@pytest.fixture(scope="session")
def sharing_the_cores():
    """For all that is started from here on. Beside other clusters, background work and polling only cost time."""
    sharing.share_the_cores()
    processes.shortest_pause = 0.15
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The other files follow in their usual order, and the short ones that need no cluster come last."""
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker("cluster")
    on_a_cluster = {item.path for item in items if item.get_closest_marker("cluster")}
    ranks = {name: rank for rank, name in enumerate(_LONGEST_FILES)}
    items.sort(key=lambda item: (ranks.get(item.path.name, len(ranks)), item.path not in on_a_cluster))
