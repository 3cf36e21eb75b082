"""Movers that are lost in the middle of the live copy."""

import os
import signal
from contextlib import suppress

import msgspec
import pytest

from tests.node.database import REPLICAS
from tests.node.installation import eventually, logs_of
from tests.node.processes import processes_of
from tests.support.moves import assert_nothing_left, set_aside, volumes_of
from unstuck.kube.client import KubeError
from unstuck.kube.objects import container_statuses, dig, uid_of
from unstuck.kube.resources import POD, Ref
from unstuck.moves.pods import mover_name
from unstuck_mover.protocol import MoverReport, Task


def mover_in_mid_copy(space, replica):
    def has_begun():
        with suppress(KubeError, IndexError):  # it has not started, or has said nothing
            line = logs_of(space, mover_name(replica), str(Task.COPY)).splitlines()[-1]
            return msgspec.json.decode(line, type=MoverReport).copied

    eventually(has_begun, f"the mover of {replica} to have copied something")
    return space.api.get(POD, space.name, mover_name(replica))


def exit_code_of_copy(mover, moments):
    versions = (pod for pods in moments for pod in pods.values() if uid_of(pod) == uid_of(mover))
    states = (one["state"] for pod in versions for one in container_statuses(pod) if one["name"] == Task.COPY)
    return max(dig(state, "terminated", "exitCode") or 0 for state in states)


def test_a_move_goes_on_after_one_mover_is_killed_and_another_is_evicted(installed, space, database, other_class):
    if not processes_of(uid_of(database.pod("db-0"))):
        pytest.skip("the first process of a container can be killed only from its node")
    installed.deploy(mover={"bandwidth": "10Mi"})  # with the ballast, a copy then lasts long enough to be cut short
    for replica in REPLICAS:
        database.execute(replica, "sh", "-c", "head --bytes=32MiB /dev/urandom > /data/ballast")
    ballast = [database.execute(replica, "sha256sum", "/data/ballast") for replica in REPLICAS]
    old = volumes_of(space)

    with space.replaying_pods() as moments, space.counting_down_pods() as down:
        space.accept("move-data")
        space.apply(database.manifest({"data": "400Mi"}, storage_class=other_class))
        killed = mover_in_mid_copy(space, "db-0")
        os.kill(int(processes_of(uid_of(killed))[0].name), signal.SIGKILL)
        staged = set(volumes_of(space).values()) - set(old.values())
        evicted = mover_in_mid_copy(space, "db-1")
        space.api.call(space.api.kube.evict(Ref.to(POD, evicted, unchanged=False)))
        database.settle()

    print(*space.events(), sep="\n")
    assert exit_code_of_copy(killed, moments) == 137 and exit_code_of_copy(evicted, moments)
    database.assert_no_row_is_lost()
    assert [database.execute(replica, "sha256sum", "/data/ballast") for replica in REPLICAS] == ballast
    assert max(down) == 1 and set_aside(space) == set(old.values()) and set(volumes_of(space).values()) == staged
    assert_nothing_left(space)
