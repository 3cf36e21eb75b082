"""`unstuck move --off-node` and `--off-zone`, with PostgreSQL under writes."""

import json
from pathlib import Path

from tests.node import stranger
from tests.node.harness.node import HOST_LABEL, A, B, C
from tests.node.harness.storage import CLASS, IMMEDIATE, OTHER_CLASS, ZONAL
from tests.node.installation import eventually, is_ready, logs_of
from tests.node.maintenance import wait_for_success
from tests.node.phases import add_ballast
from tests.node.programs import python_pod
from tests.node.watched_files import file_that_fs_group_would_change
from tests.support.moves import assert_nothing_left, limit, set_aside, volumes_of
from tests.support.objects import obj
from unstuck.kube.claims import class_of
from unstuck.kube.objects import name_of, text_at, uid_of
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET
from unstuck.moves.holders.held_pods import is_held
from unstuck_mover.protocol import Task


def begin_move(database, *flags):
    cluster, namespace = database.space.cluster, database.space.name
    command = [*cluster.command("unstuck"), "move", "-n", namespace, database.name, *flags]
    return cluster.spawn(f"move-{namespace}-{database.name}", command)


def classes_of(space):
    return {name_of(claim): class_of(claim) for claim in space.api.select(CLAIM, space.name)}


def test_replicas_leave_their_node_and_their_zone_and_the_node_can_then_be_drained(space, nodes, new_database):
    """Left to itself, the `Immediate` class would make the new volume in the very zone that is to be left."""
    local = new_database(CLASS, "local")
    zonal = [new_database(storage_class, storage_class, replicas=1) for storage_class in (ZONAL, IMMEDIATE)]
    local.create(volumes_on=[C, A], writer_on=B)
    for database in zonal:
        database.create(volumes_on=[C], writer_on=B)
    for database in (local, *zonal):
        database.wait_until_started()
    old, classes, stays = volumes_of(space), classes_of(space), uid_of(local.pod("local-1"))

    moves = [begin_move(local, "--off-node", C.name), *(begin_move(one, "--off-zone", C.zone) for one in zonal)]
    for move in moves:
        wait_for_success(move)

    pods = space.pods()
    nodes.drain(C, space)
    assert space.pods() == pods and pods["local-1"] == stays
    for database in (local, *zonal):
        assert {database.node_of(replica) for replica in database.replicas} <= {A.name, B.name}
        database.assert_no_row_is_lost()
    assert classes_of(space) == classes and set_aside(space) == set(old.values()) - {old["data-local-1"]}
    assert_nothing_left(space)


def test_a_replica_that_fits_on_no_other_node_is_not_stopped(space, nodes, new_database):
    database = new_database(OTHER_CLASS, replicas=1)
    alone = {"labelSelector": {"matchLabels": {"takes": "its-node"}}, "topologyKey": HOST_LABEL}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [alone]}}
    database.start(database.manifest(affinity=affinity), volumes_on=[A], writer_on=B)
    space.api.patch(POD, space.name, database.writer, {"metadata": {"labels": alone["labelSelector"]["matchLabels"]}})
    space.kubectl("taint", "node", C.name, "for=others:NoSchedule")
    pods, old = space.pods(), volumes_of(space)

    try:
        # The scheduler's verdict is believed after a tenth of this time.
        config = {"timings": {"moverStart": "100s"}}
        moved = space.unstuck("move", "-n", space.name, "db", "--off-node", A.name, config=config)
    finally:
        space.kubectl("taint", "node", C.name, "for-")

    said = " ".join(moved.output.split())
    assert moved.exit_code == 1 and "anti-affinity rules" in said and "untolerated taint" in said, said
    assert_nothing_left(space)
    assert (space.pods(), volumes_of(space)) == (pods, old)
    database.assert_no_row_is_lost()


def test_a_stranger_gets_nothing_from_the_movers_and_an_overrun_brings_the_replica_back_to_its_cordoned_node(
    space, nodes, new_database, freezer, pytestconfig
):
    """The writer is frozen before it has dialled, so it has to get through to a reader that is being flooded."""
    database = new_database(OTHER_CLASS, replicas=1)
    database.start(volumes_on=[A], writer_on=C)
    has_its_ballast, old = add_ballast(database, "db-0"), volumes_of(space)
    is_untouched = file_that_fs_group_would_change(database, "db-0")
    freezer.freeze("db-0", Task.COPY)
    freezer.freeze("db-0", Task.FINISH)
    nodes.cordon(A)
    move = begin_move(database, "--off-node", A.name, "--to-node", B.name)
    freezer.wait_for("db-0", Task.COPY)

    def addresses():
        found = [text_at(database.pod(name), "status", "podIP") for name in ("db-0-reader", "db-0-mover")]
        return all(found) and freezer.processes("db-0", Task.SERVE) and found

    def rounds():
        return list(map(json.loads, logs_of(space, "stranger", "python").splitlines()))

    program = Path(stranger.__file__).read_text()
    spec = python_pod(pytestconfig, program, *eventually(addresses, "both movers to have an address"), "data-db-0")
    space.create(
        obj("v1", POD.kind, "stranger", spec=spec | {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0})
    )
    eventually(lambda: is_ready(database.pod("stranger")), "the stranger to start")
    tried_all = {"plain": "connected", "no certificate": "shook hands", "another certificate": "shook hands"}
    tried_all |= {"the writer": "refused", "idle": stranger.IDLE}
    eventually(lambda: tried_all in rounds(), "the stranger to have tried every way")
    pods, began = space.pods(), len(rounds())
    assert is_untouched()

    freezer.thaw("db-0", Task.COPY)
    eventually(lambda: is_held(database.pod("db-0")), "the copy to end, and db-0 to be held")

    assert space.pods() == pods and is_ready(database.pod("stranger")) and tried_all in rounds()[began:]
    assert "answered" not in {came for one in rounds() for came in one.values()}
    assert "cutOff" not in logs_of(space, "db-0-mover", str(Task.COPY))
    space.api.delete(POD, space.name, "stranger")

    limit(space, STATEFUL_SET, "db", "1s")
    eventually(lambda: is_ready(database.pod("db-0")), "db-0 to start again")
    assert space.event("ReplicaReleased", "its last pass did not end in time")
    assert (database.node_of("db-0"), volumes_of(space)["data-db-0"]) == (A.name, old["data-db-0"])
    database.wait_for_writes()

    freezer.thaw("db-0", Task.FINISH)
    limit(space, STATEFUL_SET, "db", "10m")
    wait_for_success(move)
    assert database.node_of("db-0") == B.name and has_its_ballast()
    database.assert_no_row_is_lost()
    assert_nothing_left(space)
