"""Moves within one node, while that is drained or full."""

import signal

import pytest

from tests.node.freezer import signal_all
from tests.node.harness.node import HOST_LABEL, A, B, C
from tests.node.harness.storage import CLASS, OTHER_CLASS, ZONAL
from tests.node.installation import PATIENCE_SECONDS, eventually, is_ready
from tests.node.phases import SOME_BYTES, add_ballast
from tests.node.programs import python_pod
from tests.node.watched_files import file_that_fs_group_would_change
from tests.support.moves import assert_nothing_left, set_aside, volumes_of
from tests.support.objects import obj
from unstuck.kube.objects import claims_named_by, has_finished, is_deleting, maps_at, name_of, quantity, text_at, uid_of
from unstuck.kube.resources import NODE, POD
from unstuck.moves.holders.held_pods import is_held
from unstuck_mover.protocol import Task

SMALLER = {"data": "512Mi"}


def shrink(database, storage_class, **pod):
    database.accept("move-data")
    database.space.apply(database.manifest(SMALLER, storage_class=storage_class, **pod))


def claims_on_two_nodes(pods):
    """Of pods that mean to stay. A real disk would refuse the second node, but the stand-in's is shared."""
    nodes = {}
    for pod in (pod for pod in pods.values() if text_at(pod, "status", "podIP") and not is_deleting(pod)):
        for claim in claims_named_by(pod):
            nodes.setdefault(claim, set()).add(pod["spec"]["nodeName"])
    return [claim for claim, names in nodes.items() if len(names) > 1]


def test_after_a_drain_a_copy_goes_on_where_its_replica_lands_and_one_that_stays_pending_is_not_held(
    space, nodes, new_database, freezer
):
    copying, held = (new_database(ZONAL, name, replicas=1) for name in ("copying", "held"))
    local = new_database(CLASS, "local", replicas=1)
    databases = (copying, held, local)
    nodes.cordon(B)
    for database in databases:
        database.create(volumes_on=[A], writer_on=C)
    for database in databases:
        database.wait_until_started()
    nodes.uncordon(B)
    old, has_its_ballast = volumes_of(space), add_ballast(copying, "copying-0")
    is_untouched = file_that_fs_group_would_change(local, "local-0")
    frozen = {"copying-0": Task.COPY, "held-0": Task.FINISH, "local-0": Task.COPY}
    for replica, task in frozen.items():
        freezer.freeze(replica, task, SOME_BYTES if replica == "copying-0" else 0)

    with space.replaying_pods() as moments:
        for database in databases:
            shrink(database, OTHER_CLASS if database is local else ZONAL)
        for replica, task in frozen.items():
            freezer.wait_for(replica, task)
        eventually(lambda: is_held(held.pod("held-0")), "held-0 to be held")
        staged = set(volumes_of(space).values()) - set(old.values())
        assert is_untouched()
        signal_all(freezer.processes("copying-0", Task.COPY), signal.SIGKILL)
        space.event("MoverLost", "copying-0", "killed by signal 9", seconds=PATIENCE_SECONDS)
        freezer.wait_for("copying-0", Task.COPY)

        drain = nodes.drain(A, space)

        assert all(f"evicting pod {space.name}/{replica}-mover" in drain for replica in frozen)
        for replica, task in frozen.items():
            freezer.thaw(replica, task)
        for database in (copying, held):
            space.event("ReplicaMoved", database.replicas[0], seconds=PATIENCE_SECONDS)
            assert database.node_of(database.replicas[0]) == B.name
        assert space.event("cordoned", "local-0") and not local.node_of("local-0")
    assert not [pods for pods in moments if is_held(pods.get("local-0", {}))]
    assert not [claim for pods in moments for claim in claims_on_two_nodes(pods)]

    nodes.uncordon(A)
    for database in databases:
        database.settle()
        database.assert_no_row_is_lost()
    assert has_its_ballast() and set_aside(space) == set(old.values()) and set(volumes_of(space).values()) == staged
    assert_nothing_left(space)


@pytest.fixture
def important(space):
    """The name of a PriorityClass."""
    space.kubectl("create", "priorityclass", space.name, "--value=1000")
    yield space.name
    space.kubectl("delete", "priorityclass", space.name)


def free_cpu(api, node):
    pods = (pod for pod in api.select(POD) if text_at(pod, "spec", "nodeName") == node.name and not has_finished(pod))
    containers = (container for pod in pods for container in maps_at(pod, "spec", "containers"))
    asked = sum(quantity(text_at(one, "resources", "requests", "cpu") or "0") for one in containers)
    return f"{quantity(api.get(NODE, '', node.name)['status']['allocatable']['cpu']) - asked}m"


def test_on_a_full_node_a_mover_says_what_is_short_and_has_the_priority_of_its_replica(
    space, nodes, new_database, important, pytestconfig
):
    plain, preferred = (new_database(OTHER_CLASS, name, replicas=1) for name in ("plain", "preferred"))
    plain.create(volumes_on=[A], writer_on=C)
    preferred.create(preferred.manifest(priorityClassName=important), volumes_on=[A], writer_on=C)
    for database in (plain, preferred):
        database.wait_until_started()
    # It is the youngest pod there, and so the first that the scheduler would remove.
    spec = python_pod(
        pytestconfig, "import signal; signal.pause()", resources={"requests": {"cpu": free_cpu(space.api, A)}}
    )
    space.create(
        obj(
            "v1",
            POD.kind,
            "filler",
            spec=spec | {"nodeSelector": {HOST_LABEL: A.name}, "terminationGracePeriodSeconds": 0},
        )
    )
    eventually(lambda: is_ready(plain.pod("filler")), "the node to be full")
    running = uid_of(plain.pod("plain-0"))

    shrink(plain, OTHER_CLASS)
    assert space.event("the mover of plain-0", "Insufficient cpu", seconds=PATIENCE_SECONDS)
    assert is_ready(pod := plain.pod("plain-0")) and uid_of(pod) == running and is_ready(plain.pod("filler"))

    shrink(preferred, OTHER_CLASS, priorityClassName=important)
    for database in (preferred, plain):
        database.settle()
        database.assert_no_row_is_lost()
    assert "filler" not in map(name_of, space.api.select(POD, space.name)) and len(set_aside(space)) == 2
    assert_nothing_left(space)
