"""`unstuck pause`, `continue` and `cancel`, at every step, by somebody who is `admin` of one namespace."""

import json
import threading

import pytest

from tests.support import plain
from tests.support.moves import (
    MOVE,
    assert_nothing_left,
    drifted,
    hold_first,
    keeping_promises,
    renamed,
    set_aside,
    signing,
    smaller,
    steer,
    volumes_of,
)
from tests.support.sets import claim, db, sized
from tests.support.space import Space, is_up
from tests.support.staging import is_journal_write, once
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, name_of, uid_of
from unstuck.kube.resources import CLAIM, POD

OF_A_SET = ("stage", "protect", "delete", "create", "adopt", "copy", "hold", "finish-copy", "swap", "release")
OF_A_CLAIM = ("stage", "copy", "hold", "finish-copy", "swap")


class Owner:
    def __init__(self, space, plant):
        self.space, self.plant, self.kubeconfig = space, plant.run(relayed=True), space.admin()

    def run(self, *arguments, namespace=None):
        where = f"--namespace={namespace or self.space.name}"
        return self.space.cluster.run("unstuck", *arguments, where, f"--kubeconfig={self.kubeconfig}", check=False)

    def order_at(self, step, verb, manifest, *, replica=None):
        """Applies the manifest, and gives the order as the step begins. Gives the outcome and the message."""
        space, done = self.space, []
        title = f"{manifest['kind']}/{name_of(manifest)}"
        flags = "-n", space.name, title, "-o", "json"
        command = threading.Thread(target=lambda: done.append(space.unstuck(verb, *flags, kubeconfig=self.kubeconfig)))

        def is_there(call):
            if journal := is_journal_write(call) and plain.journal_of(space, manifest):
                turns = (turn.step for name, turn in journal.replicas.items() if replica in (None, name))
                return step in (journal.step, *turns)
            return False

        def give():
            command.start()
            if space.get(manifest):  # or else the command has to wait for it
                orders = {annotations.PAUSED, annotations.CANCEL}
                wait_for(lambda: orders & annotations_of(space.get(manifest)).keys() or done, "the order to be given")

        self.plant.relay.after = hook = once(is_there, give)
        space.apply(manifest)
        wait_for(lambda: hook.done.is_set() and done, f"the {verb} at the step {step}")
        (result,) = json.loads(done[0].stdout)["changes"]
        return result["outcome"], result["message"]


@pytest.fixture
def owner(space, plant):
    return Owner(space, plant)


def wait_until_all_run(space, count):
    def all_run():
        pods = space.api.select(POD, space.name)
        return len(pods) == count and all(map(is_up, pods))

    wait_for(all_run, "every replica to run, and no mover")


def test_a_move_is_paused_at_every_step_with_all_replicas_running_and_goes_on_afterwards(space, owner):
    space.start(signing())
    for number, step in enumerate(OF_A_SET):
        before = volumes_of(space)
        with keeping_promises(space):
            manifest = (signing if number % 2 else smaller)(annotations=MOVE)
            assert owner.order_at(step, "pause", manifest)[0] == "paused", step
            wait_until_all_run(space, 2)
            assert volumes_of(space)["data-db-1"] == before["data-db-1"] and space.record("Paused")
            assert space.unstuck("continue", "-n", space.name, "db", kubeconfig=owner.kubeconfig).exit_code == 0
        assert set(before.values()) <= set_aside(space)
    assert [one.status.phase for one in space.records()] == ["Succeeded"] * len(OF_A_SET)


@pytest.mark.parametrize("step", OF_A_SET)
def test_a_move_is_cancelled_at_every_step_and_says_what_stays(space, owner, step):
    space.start(signing())
    old, uid = volumes_of(space), uid_of(space.live())

    with keeping_promises(space):
        outcome, message = owner.order_at(step, "cancel", smaller(annotations=MOVE))

    has_moved, is_recreated = step in ("swap", "release"), uid_of(space.live()) != uid
    assert outcome == "cancelled" and set_aside(space) == ({old["data-db-0"]} if has_moved else set())
    assert ("Only db-0 moved" in message, "has the new templates" in message) == (has_moved, is_recreated)
    assert space.record("Cancelled") and owner.run("status", "--wait").returncode == 0


@pytest.mark.parametrize("step", OF_A_CLAIM)
def test_a_plain_claims_move_is_paused_and_cancelled_at_every_step(space, owner, step):
    old = plain.start(space)["spec"]["volumeName"]
    with plain.losing_nothing(space):
        outcome, _ = owner.order_at(step, "cancel", plain.smaller(annotations=MOVE))
    assert (outcome, set_aside(space)) == (("ended", {old}) if step == "swap" else ("cancelled", set()))
    if step != "swap":
        with plain.losing_nothing(space):
            assert owner.order_at(step, "pause", plain.smaller(annotations=MOVE))[0] == "paused"
            plain.wait_until_up(space)
            assert not set_aside(space) and owner.run("continue", "pvc/uploads").returncode == 0
        assert set_aside(space) == {old}


def test_a_rename_is_only_paused_by_a_cancel_and_the_old_manifest_takes_it_back(space, owner):
    space.start(signing())
    old = volumes_of(space)
    with keeping_promises(space):
        outcome, message = owner.order_at("rebind", "cancel", renamed(annotations=MOVE), replica="db-0")
        assert outcome == "paused" and "apply the old manifest" in message
        wait_until_all_run(space, 2)
        space.apply(signing())
    assert volumes_of(space) == old and [one.status.phase for one in space.records()] == ["Replaced", "Succeeded"]


@pytest.mark.parametrize(
    ("manifest", "outcome"), [(db(serviceName="other"), "cancelled"), (db(claim(), claim("wal")), "paused")]
)
def test_no_more_pods_are_replaced_after_a_cancel(space, owner, manifest, outcome):
    space.start(db())
    pods = space.pods()
    space.accept("restart-pods")
    # The step has read the set already, so it replaces one pod.
    assert owner.order_at("pods", "cancel", manifest)[0] == outcome
    wait_until_all_run(space, 2)
    assert pods.items() & space.pods().items()


def test_a_growth_that_the_storage_never_finishes_can_be_cancelled(space, owner):
    space.start(db())
    space.api.patch(CLAIM, space.name, "data-db-0", {"metadata": {"annotations": {"stand-in/resize": "Resizing"}}})
    outcome, message = owner.order_at("storage", "cancel", sized("2Gi"))
    assert outcome == "cancelled" and "keep their new size" in message and not space.journal()


def test_a_pending_change_is_paused_and_cancelled_although_no_auditor_runs(space, owner, plant):
    space.start(db())
    plant.pause()
    space.accept("restart-pods")
    space.apply(db(serviceName="other"))
    assert owner.run("pause", "--all").stdout.startswith(f"StatefulSet {space.name}/db: paused")
    assert "Take it out of the manifest" in owner.run("cancel", "db").stdout
    assert not [key for key in annotations_of(space.live()) if key.startswith(annotations.PREFIX)]


@pytest.mark.oldest
def test_an_admin_tries_a_failed_move_again_and_can_do_nothing_about_another_namespace(space, owner, cluster, tmp_path):
    space.start(signing())
    old = volumes_of(space)
    steer(space, "data-db-1", "fail:copy")
    space.apply(smaller(annotations=MOVE), f"--kubeconfig={owner.kubeconfig}")
    failed = owner.run("status", "db", "--wait")
    assert failed.returncode == 1 and f"try again with: unstuck move -n {space.name} db" in failed.stdout
    assert f"unstuck move -n {space.name} db" in owner.run("continue", "db").stdout
    uid = uid_of(space.live())
    steer(space, "data-db-1", None)

    with keeping_promises(space):
        again = owner.run("move", "db")

    assert again.returncode == 0 and "copied to new volumes: data-db-1" in again.stdout, again
    assert set_aside(space) == set(old.values()) and uid_of(space.live()) == uid
    assert owner.run("status", "--wait").returncode == 0
    assert [(one.status.phase, one.spec.requester) for one in space.records()] == [
        (phase, f"system:serviceaccount:{space.name}:owner") for phase in ("Failed", "Succeeded")
    ]

    other = Space(cluster, cluster.api.namespace(f"{space.name}-other"), tmp_path)
    other.start(signing())
    held = hold_first(other)
    for words in (("status",), ("history",), ("pause", "db"), ("cancel", "--all"), ("continue", "db"), ("move", "db")):
        assert space.unstuck(*words, "-n", other.name, kubeconfig=owner.kubeconfig).exit_code == 2
    assert space.unstuck("pause", "--all", "-A", kubeconfig=owner.kubeconfig).exit_code == 2
    assert other.pods()["db-0"] == uid_of(held)
    assert space.unstuck("cancel", "-n", other.name, "db").exit_code == 0
    other.clear()


def test_somebody_who_may_only_edit_the_set_cannot_have_the_auditor_move_its_data(space, owner):
    drifted(space, smaller())
    editor = space.user("editor", ("apps kube-unstuck.io", "statefulsets changes", "get list patch"))
    refused = space.unstuck("move", "-n", space.name, "db", kubeconfig=editor)
    assert refused.exit_code == 2 and "may not" in refused.stderr and not space.pending()


@pytest.mark.parametrize("is_running", [True, False])
def test_a_move_by_the_command_is_paused_and_cancelled_too(space, owner, is_running):
    old = drifted(space, smaller())
    steer(space, "data-db-0", "wait:finish")
    command = space.cluster.spawn("move", [*space.cluster.command("unstuck"), "move", "-n", space.name, "db"])
    wait_for(lambda: "finish-copy" in space.unstuck("status", "-n", space.name).stdout, "the replica to be held")
    if is_running:
        assert owner.run("pause", "db").returncode == 0
        wait_until_all_run(space, 2)
        assert owner.run("cancel", "db").returncode == 0
    else:
        command.kill()
        assert space.unstuck("cancel", "-n", space.name, "db", config={"timings": {"poll": "1s"}}).exit_code == 0
    space.settle()
    assert_nothing_left(space)
    assert volumes_of(space) == old and space.record("Cancelled")
