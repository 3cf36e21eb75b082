"""An audit does not say that all is well while a change is unfinished."""

import signal

from tests.moves.test_move_command import held_by_a_process
from tests.support.moves import MOVE, drifted, signing, smaller, steer
from tests.support.objects import LONG_AGO
from tests.support.sets import db, sized
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.resources import LEASE


def audited(space, **more):
    """The exit status, the phases of the blocked changes, and the text."""
    done, report = space.unstuck("audit", "-n", space.name, **more), space.audit(**more)
    assert "All is well" not in done.stdout
    return done.exit_code, [one["phase"] for one in report["blockedChanges"]], done.stdout


def wait_until_all_is_well(space):
    wait_for(lambda: "All is well" in space.unstuck("audit", "-n", space.name).stdout, "all to be well")


def test_a_change_that_is_pending_then_left_by_its_auditor_then_paused(space, plant):
    plant.run()
    space.start(db(replicas=1))
    plant.pause()
    space.apply(sized("2Gi", replicas=1))
    status, phases, text = audited(space)
    assert (status, phases, space.audit()["changesGoingOn"]) == (0, [], 1) and "1 change is under way" in text

    space.api.patch(LEASE, DEFAULT_NAME, DEFAULT_NAME, {"spec": {"renewTime": LONG_AGO.replace("Z", ".000000Z")}})
    status, phases, text = audited(space)
    assert (status, phases) == (1, ["Blocked"]) and "unstuck resume" in text

    space.unstuck("pause", "-n", space.name, "db", "--timeout=0s")
    plant.start_auditor()
    space.record("Paused")
    for kubeconfig in (None, space.admin()):
        status, phases, text = audited(space, kubeconfig=kubeconfig)
        assert (status, phases) == (1, ["Paused"]) and "unstuck continue" in text

    assert space.unstuck("continue", "-n", space.name, "db").exit_code == 0
    wait_until_all_is_well(space)


def test_a_move_that_has_failed_half_way(space, plant):
    plant.run()
    space.start(signing())
    steer(space, "data-db-1", "fail:finish")
    space.apply(smaller(annotations=MOVE))
    space.record("Failed")
    space.finished()
    status, phases, text = audited(space)
    assert (status, phases) == (1, ["Failed"]) and "was not made" in text and "Only db-0 moved" in text


def test_a_move_by_hand_that_was_interrupted(space, plant):
    plant.stop()
    drifted(space, smaller())
    process = held_by_a_process(space)
    process.send_signal(signal.SIGINT)
    process.communicate()
    status, phases, text = audited(space, config={"checks": {"claim-drift": {"mode": "off"}}})
    assert (status, phases) == (1, ["Blocked"]) and f"unstuck move -n {space.name} db" in text
    steer(space, "data-db-0", None)
    assert space.unstuck("move", "-n", space.name, "db").exit_code == 0
    wait_until_all_is_well(space)
