"""Which pod a rollout waits for, and whether it may be deleted, by the statuses that a kubelet writes."""

import pytest

from tests.support.caches import findings_of
from tests.support.objects import condition, obj
from tests.support.sets import db
from unstuck.audit.checks.wedged_rollout import CHECK
from unstuck.formats import annotations
from unstuck.kube.objects import union


def waiting(reason, **more):
    return {"name": "db", "ready": False, "state": {"waiting": {"reason": reason}}, **more}


def running(ready):
    return {"name": "other", "ready": ready, "state": {"running": {}}}


def ended(status, restarts):
    return {"name": "db", "restartCount": restarts, "state": {"terminated": {"exitCode": status}}}


BAD_IMAGE, CRASHING = waiting("ImagePullBackOff"), waiting("CrashLoopBackOff")


def replica(ordinal, revision, *containers, init=(), **metadata):
    phase = "Running" if any("running" in one["state"] for one in containers) else "Pending"
    status = {"phase": phase, "conditions": [condition("Ready", "False")]}
    status |= {"containerStatuses": list(containers), "initContainerStatuses": list(init)}
    metadata["ownerReferences"] = [{"kind": "StatefulSet", "uid": "db", "controller": True}]
    labels = {"controller-revision-hash": revision}
    return obj("v1", "Pod", f"db-{ordinal}", labels, metadata=metadata, spec={"nodeName": "a"}, status=status)


def verdict(*pods, of_the_set=None):
    state = {"metadata": {"generation": 2}, "status": {"observedGeneration": 2, "updateRevision": "new"}}
    live = union(db(replicas=3, updateStrategy={"rollingUpdate": {"partition": 0}}), state)
    found = findings_of(CHECK, union(live, of_the_set or {}), *pods, mode="fix")
    return [(one.target.name, one.reason, one.will_fix) for one in found]


@pytest.mark.parametrize(
    ("containers", "init", "reason", "fixed"),
    [
        ([BAD_IMAGE], [], "image", True),
        ([waiting("InvalidImageName")], [], "image", True),
        ([waiting("CreateContainerConfigError")], [], "config", True),
        ([CRASHING], [], "crash-loop", True),
        ([ended(1, 3)], [], "crash-loop", True),
        ([waiting("PodInitializing")], [CRASHING], "crash-loop", True),
        ([BAD_IMAGE, running(True)], [], "image", True),
        ([CRASHING, running(False)], [], "not-ready", False),
        ([running(False)], [ended(0, 2)], "not-ready", False),
        ([waiting("PodInitializing")], [running(False)], "not-ready", False),
        ([waiting("ContainerCreating")], [], "starting", False),
        ([ended(1, 0)], [], "starting", False),
    ],
)
def test_only_a_pod_that_cannot_start_is_deleted(containers, init, reason, fixed):
    assert verdict(replica(2, "bad", *containers, init=init)) == [("db-2", reason, fixed)]


@pytest.mark.parametrize(
    "of_the_set",
    [
        {"status": {"updateRevision": "bad"}},
        {"status": {"observedGeneration": 1}},
        {"spec": {"updateStrategy": {"type": "OnDelete"}}},
        {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 3}}}},
        {"spec": {"ordinals": {"start": 2}, "updateStrategy": {"rollingUpdate": {"partition": 1}}}},
        {"spec": {"replicas": 2}},
        {"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}},
        {"metadata": {"uid": "another"}},
        {"metadata": {"annotations": {annotations.MODE: "off"}}},
    ],
    ids=str,
)
def test_a_pod_that_the_set_would_not_replace_is_left_alone(of_the_set):
    assert verdict(replica(2, "bad", BAD_IMAGE), of_the_set=of_the_set) == []


def test_one_pod_at_a_time_in_the_order_of_the_controller():
    pods = [replica(ordinal, "bad", BAD_IMAGE) for ordinal in range(3)]
    assert verdict(*pods) == [("db-0", "image", True)]
    assert verdict(*pods, of_the_set={"spec": {"podManagementPolicy": "Parallel"}}) == [("db-2", "image", True)]
    assert verdict(replica(0, "new", waiting("ContainerCreating")), *pods[1:]) == []
    assert verdict(replica(0, "bad", BAD_IMAGE, deletionTimestamp="2020-01-01T00:00:00Z"), *pods[1:]) == []


def test_a_peer_that_has_lost_its_quorum_does_not_hide_the_wedged_pod():
    assert verdict(replica(0, "new", running(False)), replica(1, "bad", BAD_IMAGE)) == [("db-1", "image", True)]


def test_no_pod_is_moved_to_a_newest_revision_that_fails_too():
    assert verdict(replica(0, "old", CRASHING), replica(2, "new", BAD_IMAGE)) == [("db-0", "crash-loop", False)]
