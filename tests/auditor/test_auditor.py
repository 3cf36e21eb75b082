"""The audit loop: clocks, metrics, and converging after every kind of trouble with its watches."""

import json
import signal

import pytest

from tests.support.objects import KURED, application, kured, kured_holder, machine, pod, pvc, ztp_lock
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.objects import annotations_of, dig, parse_time
from unstuck.kube.resources import LEASE, POD, VOLUME

QUICK = {
    "budget": {"fixes": 100},
    "checks": {
        "kured-lock": {"after": "0s"},
        "openshift-machine": {"after": "0s"},
        "ztp-lock": {"after": "3s"},
        "unused-claim": {"after": "0s"},
        "orphaned-claim": {"mode": "fix", "after": "4s"},
    },
    "timings": {"reconnect": "500ms", "discovery": "500ms", "retry": "1s"},
}


def quick_with(**timings):
    return QUICK | {"timings": QUICK["timings"] | timings}


def run_quick(plant, **timings):
    plant.run(quick_with(**timings), relayed=True).wait_for_watches()
    return plant


@pytest.fixture
def quick(plant):
    return run_quick(plant)


@pytest.fixture
def short_lease(plant):
    """Only for tests that wait for the Lease to expire: a leader that gets no CPU for 4 s loses this one."""
    return run_quick(plant, lease="6s")


def fixes_a_lock(space, name):
    lock = space.create(kured(kured_holder(), name))
    wait_for(lambda: KURED not in annotations_of(space.get(lock)), f"the lock {name} to be released")
    return True


def findings(plant, space, **labels):
    return plant.auditor.metric("unstuck_findings", namespace=space.name, **labels)


def test_a_finding_is_exported_with_an_event_and_falls_with_its_cause(space, quick):
    space.bound(pvc("uploads"))
    wait_for(lambda: findings(quick, space, check="unused-claim", reason="not-in-use") == 1, "the finding")
    assert quick.auditor.metric("unstuck_oldest_finding_age_seconds", check="unused-claim") > 0
    space.event("Stuck", "unused-claim")
    space.create(pod("user", "uploads"))
    wait_for(lambda: findings(quick, space) == 0, "the gauge to fall")
    assert '"uploads"' not in quick.auditor.fetch("/metrics")


def test_a_fix_comes_when_its_clock_runs_out_with_no_further_event(space, quick):
    created = space.create(application(space.name, "Failed"), ztp_lock())["metadata"]["creationTimestamp"]
    space.event("Fixed", "ztp-lock")
    (event,) = json.loads(space.kubectl("get", "events", "--field-selector=reason=Fixed", "-o=json").stdout)["items"]
    assert parse_time(event["firstTimestamp"]) >= parse_time(created) + 3 and not space.get(ztp_lock())


def test_a_claims_clock_is_recorded_removed_and_run_out(space, quick):
    claim = space.bound(pvc())

    def stamp():
        return annotations_of(space.get(claim)).get(annotations.UNUSED_SINCE)

    wait_for(stamp, "the clock to start")
    space.create(pod("user", "data-db-3"))
    wait_for(lambda: not stamp(), "the clock to be removed")
    space.api.delete(POD, space.name, "user", gracePeriodSeconds=0)
    began = parse_time(wait_for(stamp, "the clock to start again"))
    wait_for(lambda: not space.get(claim), "the claim to be set aside")
    assert parse_time(json.loads(annotations_of(space.volume(claim))[annotations.SET_ASIDE])["at"]) >= began + 4
    wait_for(lambda: quick.auditor.metric("unstuck_set_aside_bytes") >= 1 << 30, "the volume to be counted")

    space.create(pod("user", "data-db-3"), pvc())
    wait_for(lambda: findings(quick, space, reason="name-reused"), "the reused name")
    wait_for(lambda: '"nameReused":true' in annotations_of(space.volume(claim))[annotations.SET_ASIDE], "the mark")
    space.api.delete(VOLUME, "", claim["spec"]["volumeName"])


@pytest.mark.parametrize(("resource", "status"), [("pods", 403), ("statefulsets", 404)])
def test_while_a_watch_fails_no_claim_is_called_orphaned(space, quick, resource, status):
    quick.relay.before = lambda call: status if call.path.endswith(f"/{resource}") else None
    quick.relay.drop_watches()
    name = resource if resource == "pods" else f"{resource}.apps"
    wait_for(lambda: not quick.auditor.metric("unstuck_watch_up", resource=name), "the watch to be down")
    claim = space.bound(pvc())
    space.bound(pvc("uploads"))
    assert fixes_a_lock(space, "meanwhile")
    assert findings(quick, space, check="unused-claim") == 0 and annotations.UNUSED_SINCE not in annotations_of(
        space.get(claim)
    )
    quick.relay.before = lambda _: None
    wait_for(lambda: findings(quick, space, check="unused-claim"), "the claims to be judged")


def test_it_converges_after_a_dropped_watch_a_410_and_a_run_of_429s(space, quick):
    calls = []
    quick.relay.after = calls.append

    def lists():
        return [call for call in calls if call.path == "/apis/apps/v1/daemonsets"]

    quick.relay.drop_watches()
    assert fixes_a_lock(space, "dropped") and not lists()
    for status, times in ((410, 2), (429, 12)):
        answers = [status] * times
        quick.relay.before = lambda call, answers=answers: (
            answers.pop() if answers and call.path.endswith("/daemonsets") else None
        )
        quick.relay.drop_watches()
        assert fixes_a_lock(space, f"after-{status}") and not answers
    assert lists() and quick.auditor.process.child.poll() is None


def test_a_crd_that_is_installed_later_is_picked_up(space, quick):
    crd = space.cluster.run("kubectl", "get", "crd", "machines.machine.openshift.io", "-o=json").stdout
    space.cluster.run("kubectl", "delete", "crd", "machines.machine.openshift.io")
    try:
        assert space.audit()["skipped"] == []
        quick.stop_auditor()
        quick.start_auditor()
        quick.wait_for_watches()
    finally:
        space.cluster.run("kubectl", "create", "-f", "-", stdin=crd)
        space.cluster.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    stuck = space.create(machine())
    wait_for(lambda: space.get(stuck)["status"]["phase"] == "Failed", "the Machine to be fixed")


def test_it_notices_a_silent_watch_and_meanwhile_lists_nothing(space, plant):
    plant.run_until_idle(quick_with(watch="3s"))
    calls = []
    plant.relay.after = calls.append
    plant.relay.silence_watches()
    assert fixes_a_lock(space, "silent")
    assert calls and not [call for call in calls if call.path.endswith(("/pods", "/statefulsets", "/secrets"))]


def test_with_findings_to_report_it_lists_nothing_while_nothing_changes(space, plant):
    locks = [{"kind": "Lease", "name": "migrate-*", "holder": {"kind": "Pod", "from": "spec.holderIdentity"}}]
    checks = {"pending-claim": {"after": "0s"}, "custom-lock": {"locks": locks}}
    space.create(pvc("uploads", {"volumeName": "none"}), pod("web", "uploads"))
    plant.run_until_idle({"checks": checks, "timings": {"watch": "1s", "discovery": "500ms"}})
    space.event("Stuck", "pending-claim")
    calls = []
    plant.relay.before = calls.append
    wait_for(lambda: sum(call.path == POD.path() for call in calls) >= 4, "the watches to be renewed a few times")
    # Only the discovery of CRDs and the Lease are read with no watch.
    read = {call.path for call in calls if call.method == "GET" and not call.query.keys() & {"watch", "continue"}}
    assert {path for path in read if path.count("/") > 3} <= {LEASE.path(DEFAULT_NAME, DEFAULT_NAME)}
    assert not [path for path in read if path.startswith("/api/")]


def holder(space):
    return dig(space.api.get(LEASE, DEFAULT_NAME, DEFAULT_NAME), "spec", "holderIdentity") or ""


def test_a_frozen_leader_is_replaced_and_writes_nothing_when_it_wakes(space, short_lease):
    frozen, calls = short_lease.auditor, []
    follower = short_lease.release.start("auditor")
    assert not follower.metric("unstuck_leader") and "unstuck_findings" not in follower.fetch("/metrics")

    def freeze(call):
        """With a fix proved, and nothing left to do but write it."""
        if call.path == f"/apis/apps/v1/namespaces/{space.name}/daemonsets":
            frozen.process.child.send_signal(signal.SIGSTOP)
            short_lease.relay.after = lambda _: None

    short_lease.relay.after = freeze
    try:
        assert fixes_a_lock(space, "contested") and follower.metric("unstuck_leader")
        short_lease.relay.before = calls.append
    finally:
        frozen.process.child.send_signal(signal.SIGCONT)
    wait_for(
        lambda: len([call for call in calls if call.path.endswith("/leases/kube-unstuck")]) >= 2, "it to stand again"
    )
    assert not [call for call in calls if call.is_write] and not frozen.metric("unstuck_leader")

    assert follower.process.stop() == 0
    wait_for(lambda: holder(space).startswith(frozen.process.name), "the Lease to be handed back", 10)


def test_a_killed_leader_is_replaced(space, short_lease):
    leader, short_lease.auditor = (
        short_lease.auditor,
        short_lease.release.start("auditor", server=short_lease.relay.url),
    )
    leader.process.kill()
    wait_for(lambda: holder(space).startswith(short_lease.auditor.process.name), "the handover")
    assert fixes_a_lock(space, "afterwards")


def test_it_converges_after_an_api_server_restart(space, plant):
    plant.run(QUICK).wait_for_watches()
    space.cluster.controllers.child.send_signal(signal.SIGSTOP)  # or they back off, and slow the tests that follow
    space.cluster.api_server.kill()
    wait_for(lambda: not plant.auditor.metric("unstuck_watch_up", resource="pods"), "the outage to show")
    space.cluster.start_api_server()
    space.cluster.controllers.child.send_signal(signal.SIGCONT)
    assert fixes_a_lock(space, "restarted")
    plant.wait_for_watches()
    assert plant.auditor.process.child.poll() is None and plant.webhook.fetch("/readyz") == "ok\n"
