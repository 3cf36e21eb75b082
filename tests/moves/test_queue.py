"""Moves take turns, and stop replicas only inside the window."""

import os
import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import plain
from tests.support.clients import CLIENTS
from tests.support.fleet import busy_by_node, one_replica, shown
from tests.support.moves import (
    MOVE,
    assert_nothing_left,
    budget,
    drifted,
    keeping_promises,
    lost_writes,
    renamed,
    set_aside,
    signing,
    smaller,
    steer,
    volumes_of,
    wait_for_phase,
)
from tests.support.nodes import FAR, NEAR, OLD, three_nodes
from tests.support.space import is_up
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import uid_of
from unstuck.kube.resources import DISRUPTION_BUDGET, LEASE, POD

COUNT = int(os.environ.get("UNSTUCK_FLEET", "9"))
ONE = {"moves": {"atOnce": 1}, "timings": {"giveWay": "3s"}}


def hours(start, end):
    """A window from so many hours after now to so many."""
    start, end = (f"{datetime.now(UTC) + timedelta(hours=one):%H:%M}" for one in (start, end))
    return {"start": start, "end": end}


def ask_for(space, *names):
    for name in names:
        space.start(one_replica(name))
    for name in names:
        steer(space, f"data-{name}-0", "wait:copy")
        space.apply(one_replica(name, moved=True))
        wait_for(lambda name=name: space.journal(name) and space.journal(name).ticket, "it to be in the queue")


@pytest.mark.timeout(300 + 10 * COUNT)
def test_moves_that_are_asked_for_at_once_keep_the_limits_and_the_window_although_leaders_are_killed(space, plant):
    limits, nodes = {"atOnce": 2, "atOncePerNode": 1}, {f"db{n}": (OLD, NEAR, FAR)[n % 3] for n in range(COUNT)}
    plant.run({"moves": limits | {"window": hours(2, 4)}})
    with three_nodes(space.api):
        for name, node in nodes.items():
            space.create_as_kubectl_apply(one_replica(name, node))
        wait_for(lambda: sum(map(is_up, space.api.select(POD, space.name))) == COUNT, "every pod to run", 120)
        pods, old = space.pods(), volumes_of(space)

        def kill_the_leader():
            plant.auditor.process.kill()
            plant.start_auditor()

        def in_phase(phase):
            return {name: one for name, one in shown(space).items() if one["phase"] == phase}

        def is_waiting_for_the_night():
            return (len(in_phase("OutsideWindow")), len(in_phase("Queued"))) == (2, COUNT - 2)

        with space.replaying_pods() as moments:
            items = [one_replica(name, node, moved=True) for name, node in nodes.items()]
            space.apply({"apiVersion": "v1", "kind": "List", "items": items})
            wait_for(is_waiting_for_the_night, "two to have been copied, and the others to be queued", 120)
            queue = {name: one["position"] for name, one in in_phase("Queued").items()}
            assert sorted(queue, key=queue.get) == [name for name in nodes if name in queue]
            kill_the_leader()
            metric = plant.auditor.metric
            wait_for(lambda: metric("unstuck_moves", phase="OutsideWindow") == 2, "the new leader to go on")
            wait_for(lambda: metric("unstuck_moves", phase="Queued") == COUNT - 2, "it to count the queue")
            assert queue == {name: one["position"] for name, one in in_phase("Queued").items()}
            assert metric("unstuck_moves_left_bytes") == (COUNT - 2) << 30
            assert pods.items() <= space.pods().items() and len(volumes_of(space)) == COUNT + 2

            plant.run({"moves": limits | {"window": hours(-1, 2)}})
            for done in range(1, COUNT, max(COUNT // 6, 3)):
                wait_for(lambda done=done: len(set_aside(space)) >= done, f"{done} to have moved", 200)
                kill_the_leader()
            assert space.unstuck("status", "-n", space.name, "--wait", f"--timeout={60 + 5 * COUNT}s").exit_code == 0

        busy = list(map(busy_by_node, moments))
        assert max(one.total() for one in busy) == 2 and max(max(one.values(), default=0) for one in busy) == 1
        assert set_aside(space) == set(old.values()) and len(space.records()) == COUNT
        seen = {(uid_of(pod), pod["status"]["phase"]): pod for now in moments for pod in now.values()}
        assert not [lost for name in nodes for lost in lost_writes(space, name, seen.values())]
        assert_nothing_left(space)


def test_a_rename_and_a_plain_claim_wait_for_the_window_and_a_growth_does_not(space, plant):
    plant.run({"moves": {"window": hours(2, 4)}})
    space.start(signing())
    space.start(one_replica("other"))
    plain.start(space)
    pods, uid = space.pods(), uid_of(space.live())

    space.apply(renamed(annotations=MOVE))
    space.apply(plain.smaller(annotations=MOVE))
    grown = one_replica("other")
    grown["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi"
    space.start(grown)

    for name in ("db", "uploads"):
        assert "because of moves.window" in space.record("OutsideWindow", name).status.message
    assert pods.items() <= space.pods().items() and uid_of(space.live()) == uid
    assert space.unstuck("cancel", "-n", space.name, "--all").exit_code == 0
    assert_nothing_left(space)


def test_a_queued_move_has_no_volume_and_raises_no_alert_and_a_pause_lets_it_go_first(space, plant):
    plant.run(ONE)
    ask_for(space, "db", "second", "third")
    wait_for(lambda: space.record("Queued", "third").status.position == 2, "its record to have its position")
    assert "queued #2" in space.unstuck("status", "-n", space.name, "third", kubeconfig=space.admin()).stdout
    assert len(volumes_of(space)) == 4 and not space.audit()["blockedChanges"]

    assert space.unstuck("pause", "-n", space.name, "db").exit_code == 0
    wait_for_phase(space, "second-0", "copy", "second")
    assert space.unstuck("continue", "-n", space.name, "db").exit_code == 0
    wait_for(lambda: shown(space)["db"]["position"] == 1, "it to have its old place")

    for name in ("db", "second", "third"):
        steer(space, f"data-{name}-0", None)
    assert space.unstuck("status", "-n", space.name, "--wait", "--timeout=60s").exit_code == 0


def test_a_helm_rollback_takes_a_move_out_of_the_queue(space, plant):
    plant.run(ONE)
    ask_for(space, "first")
    helm = CLIENTS["helm3"](space)
    helm.deploy(signing())
    space.accept("move-data")
    helm.deploy(smaller())
    space.record("Queued", "db")
    helm.roll_back(1)
    assert not space.record("Cancelled", "db").status.replicas
    assert space.finished() and space.unstuck("cancel", "-n", space.name, "first").exit_code == 0


def test_a_move_that_waits_for_somebody_gives_up_its_place(space, plant):
    plant.run(ONE)
    budget(space, maxUnavailable=0)
    with space.replaying_pods() as moments:
        ask_for(space, "db", "second")
        steer(space, "data-db-0", None)
        wait_for_phase(space, "second-0", "copy", "second")
        said = space.record("Blocked", "db").status.message
        assert "let others go first" in said and "disruption budget" in said
        assert [one["name"] for one in space.audit()["blockedChanges"]] == ["db"]

        space.api.delete(DISRUPTION_BUDGET, space.name, "db")
        steer(space, "data-second-0", None)
        assert space.unstuck("status", "-n", space.name, "--wait", "--timeout=60s").exit_code == 0
    assert max(busy_by_node(one).total() for one in moments) == 1 and len(set_aside(space)) == 2


def test_the_command_takes_the_same_turns_and_keeps_its_place_under_a_new_leader(space, plant):
    plant.run(ONE)
    drifted(space, smaller())
    ask_for(space, "first")
    steer(space, "data-db-1", "wait:copy")
    ended = []
    command = threading.Thread(
        target=lambda: ended.append(space.cluster.run("unstuck", "move", "-n", space.name, "db"))
    )

    with space.replaying_pods() as moments:
        command.start()
        wait_for(lambda: shown(space).get("db", {}).get("position") == 1, "the command to be in the queue")
        ask_for(space, "last")
        steer(space, "data-first-0", None)
        wait_for(lambda: "db-1-mover" in space.pods() and len(set_aside(space)) == 2, "the command's second replica")
        plant.auditor.process.kill()
        plant.start_auditor()
        wait_for(lambda: plant.auditor.metric("unstuck_moves", phase="Queued") == 1, "the last to be queued still")
        for name in ("data-db-1", "data-last-0"):
            steer(space, name, None)
        command.join()
        space.settle("last")

    assert ended and max(busy_by_node(one).total() for one in moments) == 1 and len(set_aside(space)) == 4
    assert space.record("Succeeded", "db").spec.requester and not space.api.select(LEASE, space.name)


def test_the_command_keeps_the_auditors_window_unless_it_is_told_not_to(space, plant):
    plant.run({"moves": {"window": hours(2, 4)}})
    drifted(space, smaller())
    command = space.cluster.spawn("move", [*space.cluster.command("unstuck"), "move", "-n", space.name, "db"])
    space.record("OutsideWindow")
    command.stop()

    with keeping_promises(space):
        assert space.unstuck("move", "-n", space.name, "db", "--now").exit_code == 0
    assert len(set_aside(space)) == 2
