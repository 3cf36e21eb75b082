"""A pod that is merely starting holds a replacement up without blocking it."""

import pytest

from tests.support.objects import soon
from unstuck.kube.set_pods import is_starting


def pod(age, ready=None, since=None, **metadata):
    """The times are in seconds ago."""
    status = {"startTime": soon(-age), "conditions": [{"type": "Ready", "status": ready}]} if ready else {}
    if ready:
        status["conditions"][0]["lastTransitionTime"] = soon(-since) if since else status["startTime"]
    return {"metadata": {"creationTimestamp": soon(-age), **metadata}, "status": status}


@pytest.mark.parametrize(
    ("state", "starting"),
    [
        ({"age": 5}, True),
        ({"age": 60, "ready": "False"}, True),
        ({"age": 60, "ready": "True", "since": 3}, True),
        ({"age": 60, "ready": "False", "since": 3}, False),
        ({"age": 3600, "ready": "False"}, False),
        ({"age": 5, "deletionTimestamp": "2020-01-01T00:00:00Z"}, False),
    ],
    ids=["unscheduled", "not-ready-yet", "within-min-ready-seconds", "was-ready", "never-ready-for-long", "leaving"],
)
def test_only_a_young_pod_that_has_not_failed_is_starting(state, starting):
    assert is_starting(pod(**state)) == starting
