"""The check `terraform-lock`."""

import pytest

from tests.audit.checks.expectations import judge
from tests.support.objects import LOCK_INFO, ended_pod, obj, pod, state_lock

UNLOCKED = {"metadata": {"annotations": {LOCK_INFO: None}}, "spec": {"holderIdentity": None}}
LEADER = obj(
    "coordination.k8s.io/v1",
    "Lease",
    "operator-lock",
    spec={"holderIdentity": "gone-pod", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"},
)
CASES = {
    # The object under test comes first, and then the objects around it.
    "leader-election-lease": ([LEADER], "ignored"),
    "pod-finished": ([state_lock("me@runner"), pod("runner", phase="Failed")], "fixed", UNLOCKED),
    "namesake-ended-earlier": (
        [state_lock("me@runner", created="2021-01-01T00:00:00Z"), ended_pod("runner")],
        "reported",
    ),
    "pod-running": ([state_lock("me@runner"), pod("runner", phase="Running")], "reported"),
    "on-a-laptop": ([state_lock("me@laptop")], "reported"),
    "not-held": ([state_lock("me@laptop", holder=None)], "ignored"),
}


@pytest.mark.parametrize("case", CASES)
def test_only_the_lock_of_a_finished_pod_is_released(space, case):
    objects, *expected = CASES[case]
    space.create(*objects)
    judge(space, objects[0], *expected)
