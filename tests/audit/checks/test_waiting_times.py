"""`after` counts from the last thing that made an object stuck. Every object here was made long ago."""

import pytest

from tests.audit.checks.test_wedged_pods import BAD_IMAGE, replica
from tests.support.caches import findings_of
from tests.support.objects import (
    LONG_AGO,
    application,
    condition,
    ended_pod,
    helm_record,
    job,
    kured,
    kured_holder,
    machine,
    obj,
    on_host,
    pod,
    pvc,
    state_lock,
    unscheduled,
    volume,
    ztp_lock,
)
from tests.support.sets import claim, db
from unstuck.audit.checks import CHECKS
from unstuck.formats import annotations
from unstuck.kube.objects import parse_time, union

JUST_NOW = "2021-01-01T00:00:00Z"
NOW, AFTER = parse_time(JUST_NOW) + 1, 600
HOOKED = helm_record(2, "pending-upgrade", hooks=[{"name": "migrate", "kind": "Job"}])
DELETED_CLAIM = pvc("data", metadata={"deletionTimestamp": LONG_AGO})
UNUSED = {"phase": "Pending", "conditions": [condition("Unused", "True")]}
HOOK = {"group": "batch", "kind": "Job", "name": "migrate", "hookType": "PreSync", "hookPhase": "Running"}
ROLLOUT = union(
    db(updateStrategy={"rollingUpdate": {"partition": 0}}),
    {"metadata": {"generation": 2}, "status": {"observedGeneration": 2, "updateRevision": "new"}},
)
LOCKS = [
    {"kind": "ConfigMap", "name": kind.lower(), "holder": {"kind": kind, "from": "data.owner"}}
    for kind in ("Pod", "Job", "Node")
]


def held_by(kind):
    return obj("v1", "ConfigMap", kind.lower(), data={"owner": "holder"})


def ended_job(name, at):
    return job(name) | {"status": {"conditions": [condition("Complete", "True", at=at)]}}


def written(one, fields, at):
    return union(one, {"metadata": {"managedFields": [{"manager": "tool", "time": at, "fieldsV1": fields}]}})


# The check, and its objects for a given time at which they got stuck.
RECORDED = {
    "sync-failed": ("ztp-lock", lambda at: [ztp_lock(), application("shop", "Failed", finishedAt=at)]),
    "helm-began-a-hook": ("helm-pending", lambda at: [written(helm_record(2, "pending-upgrade"), {"f:data": {}}, at)]),
    "hook-finished": ("helm-pending", lambda at: [HOOKED, ended_job("migrate", at)]),
    "runner-finished": ("terraform-lock", lambda at: [state_lock("me@runner"), ended_pod("runner", at=at)]),
    "holding-pod-finished": ("custom-lock", lambda at: [held_by("Pod"), ended_pod("holder", at=at)]),
    "holding-job-finished": ("custom-lock", lambda at: [held_by("Job"), ended_job("holder", at)]),
    "last-pod-finished": (
        "terminating-claim",
        lambda at: [DELETED_CLAIM, ended_pod("a", "data"), ended_pod("b", "data", at)],
    ),
    "set-was-deleted": ("orphaned-claim", lambda at: [pvc(annotations={annotations.UNUSED_SINCE: at}, status=UNUSED)]),
    "spec-was-mistyped": ("openshift-machine", lambda at: [written(machine(), {"f:spec": {}}, at)]),
    "template-changed": (
        "wedged-rollout",
        lambda at: [written(ROLLOUT, {"f:spec": {"f:template": {}}}, at), replica(0, "old", BAD_IMAGE)],
    ),
    "small-claim-was-made": (
        "claim-drift",
        lambda at: [
            db(claim(size="2Gi")),
            pvc("data-db-0", metadata={"creationTimestamp": at}, status={"phase": "Bound"}),
        ],
    ),
}
UNRECORDED = {
    "rebooting-node-is-gone": ("kured-lock", [kured(kured_holder())]),
    "hook-was-deleted": ("helm-pending", [HOOKED]),
    "runner-was-lost": ("terraform-lock", [state_lock("me@runner"), pod("runner", phase="Failed")]),
    **{f"holding-{kind}-is-gone": ("custom-lock", [held_by(kind)]) for kind in ("Pod", "Job", "Node")},
    "hook-is-gone": (
        "argocd-hook",
        [application("shop", "Running", syncResult={"resources": [HOOK]}) | {"operation": {"sync": {}}}],
    ),
    "last-pod-was-lost": ("terminating-claim", [DELETED_CLAIM, pod("a", "data", "Failed")]),
    "set-of-a-scaled-down-replica-is-gone": ("orphaned-claim", [pvc(status=UNUSED)]),
    "node-of-a-local-volume-is-gone": (
        "stranded-claim",
        [
            volume("disk", "shop", "data", nodeAffinity=on_host("rack-7")),
            pvc("data", {"volumeName": "disk"}, status={"phase": "Bound"}),
            unscheduled("db-0", "data"),
        ],
    ),
}


def the_finding(check_id, objects):
    (check,) = (one for one in CHECKS if one.id == check_id)
    more = {"locks": LOCKS} if check_id == "custom-lock" else {}
    (finding,) = findings_of(check, *objects, now=NOW, after=f"{AFTER}s", **more)
    return finding


@pytest.mark.parametrize("case", RECORDED)
def test_an_old_object_is_due_only_if_it_also_got_stuck_long_ago(case):
    check, objects = RECORDED[case]
    old, new = (the_finding(check, objects(at)) for at in (LONG_AGO, JUST_NOW))
    assert old.is_due(old.since, AFTER, NOW) and not new.is_due(new.since, AFTER, NOW)


@pytest.mark.parametrize("case", UNRECORDED)
def test_what_leaves_no_time_behind_is_due_only_once_it_has_been_watched(case):
    finding = the_finding(*UNRECORDED[case])
    assert finding.since is None and finding.is_due(NOW - AFTER, AFTER, NOW)


def test_syncs_that_keep_failing_on_a_lock_do_not_put_off_its_release():
    first, second = (
        the_finding("ztp-lock", [ztp_lock(), application("shop", phase, JUST_NOW, **more)])
        for phase, more in (("Running", {}), ("Failed", {"finishedAt": JUST_NOW}))
    )
    assert first.key == second.key and first.since is second.since is None


def test_the_wait_starts_again_when_the_same_node_has_taken_the_lock_anew():
    first, second = (the_finding("kured-lock", [kured(kured_holder(created=at))]) for at in (LONG_AGO, JUST_NOW))
    assert first.key != second.key
