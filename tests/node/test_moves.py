"""Moves of a PostgreSQL that is taking writes, in a namespace at the `restricted` level."""

import json

from tests.node.database import REPLICAS
from tests.node.harness import node, storage
from tests.node.installation import PATIENCE_SECONDS, eventually
from tests.node.pgbench import Pgbench
from tests.support.crashes import Life, crash_after_every_write, live_through
from tests.support.moves import assert_nothing_left, set_aside, volumes_of
from tests.support.objects import obj
from unstuck.kube.objects import dig, maps_at
from unstuck.kube.resources import QUOTA, STATEFUL_SET, Ref

SMALLER = {"data": "400Mi"}
RENAMED = {"sizes": {"store": "1Gi"}, "mounts": {"store": "/data"}}


def size_of(database, replica):
    return int(database.execute(replica, "df", "--block-size=1", "--output=size", "/data").split()[1])


def test_three_replicas_shrink_into_another_class_with_every_row_and_the_old_volumes_can_be_opened(
    space, new_database, other_class, pytestconfig
):
    """On our own nodes each has one, and the class is one that would by itself put two volumes in the wrong zone."""
    database = new_database(pytestconfig.getoption("storage_class"), replicas=3)
    database.start(volumes_on=node.NODES if node.are_here() else ())
    other_class = storage.IMMEDIATE if node.are_here() else other_class
    old, pgbench = volumes_of(space), Pgbench(database, "db-0")
    pgbench.start(scale=2)

    with space.replaying_pods() as moments, space.counting_down_pods() as down:
        space.accept("move-data")
        space.apply(database.manifest(SMALLER, storage_class=other_class))
        database.settle()

    database.assert_no_row_is_lost()
    assert (pgbench.corruption(), pgbench.imbalance()) == ("", "")
    assert max(down) == 1 and all(size_of(database, replica) < 1 << 29 for replica in database.replicas)
    assert set_aside(space) == set(old.values())
    assert_nothing_left(space)
    assert not [name for pods in moments for name in pods if name.endswith("-reader")]
    movers = [pods["db-0-mover"]["spec"] for pods in moments if "db-0-mover" in pods]
    assert {dig(one, "securityContext", "runAsUser") for one in movers} == {999}
    assert not [volume for one in movers for volume in maps_at(one, "volumes") if "projected" in volume]
    print(*space.events(), sep="\n")

    space.cluster.run("unstuck", "restore", "-n", space.name, "data-db-0", "--as", "before")
    assert volumes_of(space)["before"] == old["data-db-0"]
    assert database.read("before", "db/PG_VERSION") == database.execute("db-0", "cat", "/data/db/PG_VERSION")


def test_a_rename_keeps_every_row_and_copies_nothing(space, database):
    old = volumes_of(space)

    with space.replaying_pods() as moments, space.counting_down_pods() as down:
        space.accept("move-data")
        space.apply(database.manifest(**RENAMED))
        database.settle()

    database.assert_no_row_is_lost()
    assert max(down) == 1 and {name for pods in moments for name in pods} == {*REPLICAS, "writer"}
    assert volumes_of(space) == {name.replace("data", "store"): volume for name, volume in old.items()}
    assert_nothing_left(space)
    print(*space.events(), sep="\n")


def test_a_move_that_cannot_succeed_fails_before_any_replica_stops(space, database, other_class):
    pods, old = space.pods(), volumes_of(space)

    def assert_failed(cause):
        shown = space.cluster.run(
            "unstuck", "status", "-n", space.name, "--wait", f"--timeout={PATIENCE_SECONDS}s", check=False
        )
        assert shown.returncode == 1 and cause in shown.stdout and space.event("ChangeFailed", cause)
        assert (space.pods(), volumes_of(space)) == (pods, old)
        assert_nothing_left(space)

    def attempt(manifest, cause):
        space.accept("move-data")
        space.apply(manifest)
        assert_failed(cause)

    attempt(database.manifest(storage_class="no-such-class"), '"no-such-class" does not exist')

    # Only the second replica is too large, and the first does not stop either.
    database.execute("db-1", "fallocate", "--length=500MiB", "/data/large")
    attempt(database.manifest(SMALLER, storage_class=other_class), "too small: data-db-1 holds")
    database.execute("db-1", "rm", "/data/large")

    space.create(obj("v1", QUOTA.kind, "claims", spec={"hard": {"persistentvolumeclaims": "3"}}))
    eventually(lambda: dig(space.api.get(QUOTA, space.name, "claims"), "status", "used"), "the quota to count")
    attempt(database.manifest(SMALLER, storage_class=other_class), "exceeded quota")
    space.api.delete(QUOTA, space.name, "claims")

    space.accept("new-claims-only")
    space.apply(database.manifest(SMALLER, storage_class=other_class))
    database.settle()
    assert space.unstuck("move", "-n", space.name, "db", "--image=localhost/no-such-image:1").exit_code == 1
    assert_failed("ImagePullBackOff")
    database.assert_no_row_is_lost()


def test_a_move_ends_well_although_the_auditor_is_killed_after_every_write(
    installed, space, database, other_class, pytestconfig
):
    old, ref = volumes_of(space), Ref(STATEFUL_SET, space.name, "db")

    with installed.without_auditor(), space.counting_down_pods() as down:
        space.accept("move-data")
        space.apply(database.manifest({"store": "400Mi"}, storage_class=other_class, mounts=RENAMED["mounts"]))
        lives = crash_after_every_write(space.api, ref, mover={"image": pytestconfig.getoption("image")})
        database.settle()

    print(f"{len(lives) - 1} crashes")
    database.assert_no_row_is_lost()
    assert max(down) == 1 and set_aside(space) == set(old.values())
    assert all(size_of(database, replica) < 1 << 29 for replica in REPLICAS)
    assert_nothing_left(space)


def test_the_old_manifest_cancels_a_move_at_each_step_of_a_replica(
    installed, space, database, other_class, pytestconfig
):
    ref, mover = Ref(STATEFUL_SET, space.name, "db"), {"image": pytestconfig.getoption("image")}

    with installed.without_auditor(), space.counting_down_pods() as down:
        for step, writes in (("stage", 5), ("copy", 2), ("hold", 4), ("finish-copy", 2), ("swap", 7)):
            old = volumes_of(space)
            space.accept("move-data")
            space.apply(database.manifest(SMALLER, storage_class=other_class))
            assert space.api.call(live_through(space.api, ref, Life(step, writes), mover=mover)).crashed
            space.apply(database.manifest())
            space.api.call(live_through(space.api, ref, Life(), mover=mover))
            space.kubectl("rollout", "status", "statefulset/db", f"--timeout={PATIENCE_SECONDS}s")
            assert_nothing_left(space)
            # From the swap on, the replica is moved to the end, and then moved back.
            assert [name for name in old if volumes_of(space)[name] != old[name]] == ["data-db-0"] * (step == "swap")

    database.assert_no_row_is_lost()
    assert max(down) == 1 and all(size_of(database, replica) > 1 << 29 for replica in REPLICAS)
    assert json.loads(space.unstuck("status", "-n", space.name, "-o", "json").stdout)["changes"] == []
