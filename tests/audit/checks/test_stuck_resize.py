"""The check `stuck-resize`."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.caches import due_findings
from tests.support.objects import LONG_AGO, condition, obj, pod, pvc
from tests.support.server_version import MINOR
from tests.support.staging import frozen
from unstuck.audit.checks.stuck_resize import CHECK
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import format_time, parse_time
from unstuck.kube.resources import CLAIM

NOW = parse_time("2021-01-01T00:00:00Z")
AN_HOUR_AGO, JUST_NOW = format_time(NOW - 3600), format_time(NOW - 10)
FIVE = {"resources": {"requests": {"storage": "5Gi"}}}
WEB, RESIZING = pod("web", "files", "Running"), condition("Resizing", "True", at=AN_HOUR_AGO)
ON_THE_NODE = condition("FileSystemResizePending", "True")
TOO_LARGE = condition("ControllerResizeError", "True", message="at most 2Gi")


def short(*conditions, has="1Gi", asked=LONG_AGO, metadata=None, **status):
    request = {"time": asked, "fieldsV1": {"f:spec": {"f:resources": {"f:requests": {"f:storage": {}}}}}}
    metadata = {"managedFields": [request] if asked else []} | (metadata or {})
    status = {"phase": "Bound", "capacity": {"storage": has}, "conditions": list(conditions), **status}
    return pvc("files", FIVE, metadata=metadata, status=status)


def event(reason, message="", at=AN_HOUR_AGO):
    return obj("v1", "Event", reason, involvedObject={"uid": "files"}, reason=reason, message=message, lastTimestamp=at)


OF_AN_OPERATOR = {"ownerReferences": [{"kind": "Cluster", "name": "pg", "controller": True}]}
CASES = {
    # The objects, and the reason and words of the finding that is due after 15 minutes, if there is one.
    "no-resizer": ([short(), WEB], ("not-begun", "mounted by web")),
    "refused": ([short(RESIZING, TOO_LARGE)], ("refused", "at most 2Gi")),
    "refused-in-an-event": ([short(RESIZING), event("VolumeResizeFailed", "no room")], ("refused", "no room")),
    "given-up": ([short(allocatedResourceStatuses={"storage": "ControllerResizeInfeasible"})], ("refused", "SIZE")),
    "only-offline": (
        [short(RESIZING), WEB, event("VolumeResizeFailed", "rpc error: code = FailedPrecondition desc = attached")],
        ("in-use", "stop those pods"),
    ),
    "pod-must-restart": ([short(ON_THE_NODE), WEB], ("restart-needed", "delete pod web")),
    "file-system-fails": (
        [short(ON_THE_NODE, condition("NodeResizeError", "True", message="bad superblock")), WEB],
        ("node-failed", "bad superblock"),
    ),
    "operator-waits-for-it": ([short(ON_THE_NODE, metadata=OF_AN_OPERATOR)], ("no-pod", "Cluster pg starts none")),
    "resizing-for-a-year": ([short(condition("Resizing", "True"))], ("not-finishing", "resizer's log")),
    "just-asked": ([short(asked=JUST_NOW), WEB], None),
    "nothing-says-when-it-asked": ([short(asked=None), WEB], None),
    "slow-disk": ([short(RESIZING), WEB], None),
    "failure-is-over": (
        [short(RESIZING), event("VolumeResizeFailed", "busy"), event("VolumeResizeSuccessful", at=JUST_NOW)],
        None,
    ),
    "kubelet-has-just-been-told": ([short(ON_THE_NODE | {"lastTransitionTime": JUST_NOW}), WEB], None),
    "grows-at-its-next-mount": ([short(ON_THE_NODE), pod("job", "files", "Succeeded")], None),
    "has-more": ([short(has="8Gi"), WEB], None),
    "has-as-much-in-other-units": ([short(has="5120Mi"), WEB], None),
    "not-bound": ([pvc("files", FIVE, status={"phase": "Pending"})], None),
    "deleted": ([short(metadata={"deletionTimestamp": LONG_AGO})], None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_resize_is_reported_with_its_cause_unless_it_is_under_way(case):
    objects, expected = CASES[case]
    found = due_findings(CHECK, *objects, now=NOW, after="15m")
    assert [one.reason for one in found] == ([expected[0]] if expected else [])
    assert all(expected[1] in one.evidence + one.remedy for one in found)


def test_a_growth_that_the_driver_never_starts_is_reported_until_it_does(space):
    space.bound(pvc("files"))
    space.create(WEB)
    with frozen(space.cluster.stand_in):
        space.api.patch(CLAIM, space.name, "files", {"spec": FIVE})
        run_remedy(space, the_finding(space, CHECK.id, "files", "not-begun", "5Gi", "1Gi", "web", "stand-in"))
        assert space.audit(f"--check={CHECK.id}")["findings"] == []
    wait_for(lambda: not findings(space, CHECK.id), "the claim to grow")


def test_a_refused_request_can_be_lowered_as_the_finding_says(space):
    claim = space.bound(pvc("files"))
    with frozen(space.cluster.stand_in):
        space.api.patch(CLAIM, space.name, "files", {"spec": FIVE})
        space.api.patch(CLAIM, space.name, "files", {"status": {"conditions": [TOO_LARGE]}}, "status")
        found = the_finding(space, CHECK.id, "files", "refused", "at most 2Gi", "above 1Gi")
        if MINOR >= 32:
            run_remedy(space, {"remedy": found["remedy"].replace("SIZE", "2Gi")})
            assert requested_size(space.get(claim)) == "2Gi"
