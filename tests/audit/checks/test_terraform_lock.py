"""The check `terraform-lock`."""

import pytest

from tests.audit.checks.expectations import judge, the_finding
from tests.support.objects import LOCK_INFO, ended_pod, obj, pod, state_lock

UNLOCKED = {"metadata": {"annotations": {LOCK_INFO: None}}, "spec": {"holderIdentity": None}}
LEADER = obj(
    "coordination.k8s.io/v1",
    "Lease",
    "operator-lock",
    spec={"holderIdentity": "gone-pod", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"},
)
LATER = "2100-01-01T00:00:00Z"  # than the pods are created
CASES = {
    # The object under test comes first, and then the objects around it.
    "leader-election-lease": ([LEADER], "ignored"),
    "pod-finished": ([state_lock("me@runner", created=LATER), pod("runner", phase="Failed")], "fixed", UNLOCKED),
    "namesake-ended-earlier": ([state_lock("me@runner", created=LATER), ended_pod("runner")], "reported"),
    "pod-running": ([state_lock("me@runner", created=LATER), pod("runner", phase="Running")], "reported"),
    "on-a-laptop": ([state_lock("me@laptop")], "reported"),
    "not-held": ([state_lock("me@laptop", holder=None)], "ignored"),
}


@pytest.mark.parametrize("case", CASES)
def test_only_the_lock_of_a_finished_pod_is_released(space, case):
    objects, *expected = CASES[case]
    space.create(*objects)
    judge(space, objects[0], *expected)


@pytest.mark.parametrize("phase", ["Running", "Failed"])
def test_a_pod_that_was_created_after_the_lock_was_taken_is_not_its_holder(space, phase):
    space.create(state_lock("me@runner"), pod("runner", phase=phase))
    found = the_finding(space, "terraform-lock", "lock-tfstate-default-app", "holder-replaced", "force-unlock")
    assert "may still be running" not in found["evidence"]
