"""Nothing is lost: not in a crash, not in a hurry, and not to another writer."""

import json
import signal
import threading
import time

import pytest

from tests.support import objects
from tests.support.clients import CLIENTS
from tests.support.plant import is_on_set
from tests.support.sets import DELETING, claim, db, sized
from tests.support.space import assert_whole, repeatedly
from tests.support.staging import once, unseen
from unstuck.changes.statefulsets.rules import differences
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.client import unless
from unstuck.kube.objects import annotations_of, is_deleting, uid_of
from unstuck.kube.resources import STATEFUL_SET
from unstuck.kube.statefulset import deletes_claims


@pytest.mark.timeout(600)
def test_killed_after_each_write_in_turn_another_auditor_finishes(space, plant):
    plant.run(relayed=True)
    space.start(db(replicas=3, **DELETING), "--server-side")
    space.start(db(**DELETING), "--server-side")  # a scaled-down claim, whose owner the controller keeps
    pods, claims = space.pods(), space.claims()
    for fatal in range(1, 60):
        writes, victim = [], plant.auditor.process

        def count(call, writes=writes, victim=victim, fatal=fatal):
            if call.is_write and "/leases" not in call.path:
                writes.append(call)
                if len(writes) == fatal:
                    victim.kill()

        plant.relay.after = count
        manifest = sized(f"{fatal + 1}Gi", **DELETING)
        space.apply(manifest, "--server-side")
        wait_for(
            lambda victim=victim: victim.child.poll() or not (space.pending() or space.journal()), "a crash or the end"
        )
        plant.relay.after = lambda _: None
        if len(writes) >= fatal:
            victim.child.wait()
            plant.start_auditor()
        assert_whole(space, manifest, claims)
        assert space.pods() == pods
        assert {entry["manager"] for entry in space.live()["metadata"]["managedFields"]} == {
            "kubectl",
            "kube-controller-manager",
        }
        if len(writes) < fatal:
            break
    assert 15 < fatal < 59


def test_25_changes_in_quick_succession_lose_nothing(space, running):
    space.start(db(replicas=5, **DELETING))
    space.start(db(replicas=3, **DELETING))
    space.set_ready("db-1", False)
    pods, claims = space.pods(), space.claims()
    scaled = [3]

    def scale():
        began = time.monotonic()
        with unless(404):
            space.api.patch(STATEFUL_SET, space.name, "db", {"spec": {"replicas": 7 - scaled[-1]}}, "scale")
            scaled.append(7 - scaled[-1])
        # The pace of the load, not a wait. The auditor deletes only the version of the set that it has checked, so the
        # pace follows the API server's speed. Otherwise, on a busy machine, no check would fit between two scales.
        time.sleep(min(max(0.1, 12 * (time.monotonic() - began)), 2))

    with repeatedly(scale):
        for size in range(2, 27):
            manifest = sized(f"{size}Gi", **DELETING)
            space.api.patch(
                STATEFUL_SET,
                space.name,
                "db",
                {"spec": {"volumeClaimTemplates": manifest["spec"]["volumeClaimTemplates"]}},
            )
            space.finished()
            wait_for(lambda size=size: len(scaled) >= size, "the scaling to keep up")
    assert_whole(space, manifest, claims)
    assert space.pods() == pods and space.live()["spec"]["replicas"] == scaled[-1]


def test_25_applies_that_do_not_wait_end_at_the_last(space, running):
    space.start(db(replicas=3, **DELETING))
    pods, claims = space.pods(), space.claims()
    for size in range(2, 27):
        manifest = sized(f"{size}Gi", replicas=3, **DELETING)
        # kubectl gives up if the set vanishes between its read and its write.
        wait_for(lambda manifest=manifest: not space.apply(manifest, check=False).returncode, "the apply to succeed")
    assert not differences.between(space.finished(), manifest) and deletes_claims(space.live())
    assert (space.pods(), space.claims()) == (pods, claims)


@pytest.mark.oldest
@pytest.mark.parametrize("crash", [False, True])
def test_a_scale_that_lands_on_the_terminating_set_is_kept(space, plant, crash):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    claims, collector = space.claims(), space.cluster.controllers.child
    plant.relay.before = once(lambda call: is_on_set(call, "DELETE"), lambda: collector.send_signal(signal.SIGSTOP))
    try:
        space.apply(sized("2Gi", **DELETING))
        wait_for(lambda: is_deleting(space.live()), "the set to be terminating")
        if crash:
            plant.auditor.process.kill()
        space.kubectl("scale", "statefulset", "db", "--replicas=3")
    finally:
        collector.send_signal(signal.SIGCONT)
    if crash:
        wait_for(lambda: not space.live(), "the set to go")
        plant.start_auditor()
    assert_whole(space, sized("2Gi"), claims)
    assert space.settle()["spec"]["replicas"] == 3


def test_a_newer_change_to_the_terminating_set_is_told_to_retry_and_kubectl_does(space, plant):
    plant.run(relayed=True)
    space.start(db())
    collector = space.cluster.controllers.child
    plant.relay.before = once(lambda call: is_on_set(call, "DELETE"), lambda: collector.send_signal(signal.SIGSTOP))

    def refusals():
        return plant.webhook.metric("unstuck_admissions_total", change="grow", verdict="refuse")

    try:
        space.apply(sized("2Gi"))
        wait_for(lambda: is_deleting(space.live()), "the set to be terminating")
        before, patch = refusals(), ("patch", "statefulset", "db", "-p", json.dumps(sized("3Gi")))
        kubectl = space.cluster.spawn("retrying", [*space.cluster.command("kubectl"), "-n", space.name, *patch])
        wait_for(lambda: refusals() >= before + 2, "kubectl to try again")
        kubectl.kill()
    finally:
        collector.send_signal(signal.SIGCONT)
    assert not differences.between(space.settle(), sized("2Gi"))


def test_a_set_that_someone_else_created_meanwhile_stands(space, plant):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    pods, claims, theirs = space.pods(), space.claims(), []
    plant.relay.before = once(
        lambda call: is_on_set(call, "POST"), unseen(plant, lambda: theirs.append(space.create(sized("3Gi"))))
    )
    space.apply(sized("2Gi", **DELETING))
    space.event("ChangeDropped", "theirs stands", "may not match it in: spec.volumeClaimTemplates[data]")
    live = space.settle()
    assert (uid_of(live), live["spec"], annotations_of(live)) == (uid_of(theirs[0]), theirs[0]["spec"], {})
    assert (space.pods(), space.claims()) == (pods, claims)


def test_an_interrupted_replacement_goes_on_if_someone_else_puts_the_set_back(space, plant):
    plant.run(relayed=True)
    space.start(db())
    space.set_ready("db-1", False)
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal")))
    space.event("ChangeBlocked", "db-1 is not available")
    plant.relay.before = once(
        lambda call: is_on_set(call, "POST"), unseen(plant, lambda: space.create(db(claim(), claim("wal"))))
    )
    space.apply(db(claim(size="2Gi"), claim("wal")))
    wait_for(lambda: not (journal := space.journal()) or "theirs stands" in journal.cause, "their set to be found")
    space.set_ready("db-1", True)
    space.event("ChangeDropped", "theirs stands")
    assert len(space.claims()) == 4


def test_if_the_new_set_is_refused_the_old_one_and_its_labels_are_put_back(space, plant):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    pods, claims = space.pods(), space.claims()
    space.accept("restart-pods")
    refusals, watched = [403], threading.Event()
    plant.relay.before = lambda call: (
        watched.wait(60) and refusals.pop() if refusals and is_on_set(call, "POST") else None
    )
    space.apply(db(labels={"app": "other"}, **DELETING))
    status = space.cluster.spawn("status", [*space.cluster.command("unstuck"), "status", "-n", space.name, "--wait"])
    wait_for(lambda: "selector" in status.log.read_text(), "the status to follow the change")
    watched.set()
    space.event("ChangeFailed", "put back", "answered by the relay")
    space.settle()
    assert_whole(space, db(), claims)
    assert space.pods() == pods
    assert status.child.wait(60) == 1 and "the old one was put back" in status.log.read_text()

    def not_made():
        done = space.unstuck("status", "-n", space.name, "--wait", "-o", "json")
        return done.exit_code, [(one["name"], one["failed"]) for one in json.loads(done.stdout)["notMade"]]

    assert not_made() == (1, [("db", True)])
    space.apply(sized("2Gi", **DELETING))
    assert not_made() == (0, [])


def test_a_set_that_the_user_deletes_during_the_change_stays_deleted(space, plant):
    plant.run(relayed=True)
    space.start(db())
    plant.relay.before = once(
        lambda call: is_on_set(call, "DELETE"), lambda: space.api.delete(STATEFUL_SET, space.name, "db")
    )
    space.apply(sized("2Gi"))
    space.event("ChangeDropped", "deleted the set")
    wait_for(lambda: not space.journal(), "the journal to go")
    assert not space.live()


@pytest.mark.parametrize("client", ["apply", "server-side", "helm3", "helm4"])
@pytest.mark.parametrize("policy", ["Delete", "Retain"])
def test_a_rollback_after_the_journal_ends_with_the_policy_that_it_asks_for(space, plant, client, policy):
    plant.run(relayed=True)
    tool = CLIENTS[client](space)
    tool.deploy(db(**DELETING))
    uid, claims = uid_of(space.settle()), space.claims()
    back = db(persistentVolumeClaimRetentionPolicy={"whenDeleted": policy, "whenScaled": "Retain"})
    plant.relay.before = once(lambda call: is_on_set(call, "DELETE"), lambda: tool.deploy(back))
    tool.deploy(sized("2Gi", **DELETING))
    space.event("ChangeDropped", "cancelled")
    assert uid_of(space.finished()) == uid and space.claims() == claims
    assert tool.diff() == ""


def test_a_stale_status_on_the_new_set_is_reset(space, plant):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    claims, stale = space.claims(), {"status": {"observedGeneration": 40}}
    plant.relay.after = once(
        lambda call: is_on_set(call, "POST"), lambda: space.api.patch(STATEFUL_SET, space.name, "db", stale, "status")
    )
    space.apply(sized("2Gi", **DELETING))
    assert_whole(space, sized("2Gi"), claims)
    assert plant.relay.after.done.is_set() and space.settle()["status"]["observedGeneration"] < 40


def test_resume_finishes_a_journal_that_the_auditor_has_lost_the_rights_for(space, plant):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    pods, claims = space.pods(), space.claims()
    plant.relay.after = once(lambda call: is_on_set(call, "DELETE"), plant.auditor.process.kill)
    space.apply(sized("2Gi", **DELETING))
    wait_for(lambda: not space.live(), "the set to go")

    plant.run({"mode": "report"})
    space.event("ChangeBlocked", "unstuck resume")
    assert plant.auditor.metric("unstuck_oldest_pending_change_age_seconds") > 0
    assert space.audit("--after=0s")["findings"] == []  # the journal keeps the claims in use

    resumed = space.unstuck("resume")
    assert resumed.exit_code == 0 and f"{space.name}/db: applied" in resumed.stdout
    assert_whole(space, sized("2Gi"), claims)
    assert space.pods() == pods and "No journal is open" in space.unstuck("resume").stdout


def test_a_journal_of_a_newer_release_is_reported_and_left(space, plant):
    plant.run(auditor=False)
    notes = {annotations.PREFIX + "statefulset": f"{space.name}/db"}
    secret = objects.obj(
        "v1",
        "Secret",
        "newer",
        {annotations.PREFIX + "journal": "true"},
        notes,
        stringData={"journal": json.dumps({"version": 2})},
    )
    space.api.create(secret, space.name)
    resumed = space.unstuck("resume", "--install-namespace", space.name)
    assert resumed.exit_code == 2 and "format version 2" in resumed.stderr and space.get(secret)
