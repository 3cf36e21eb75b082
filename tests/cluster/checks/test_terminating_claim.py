"""The check `terminating-claim`."""

import pytest

from tests.cluster.checks.expectations import judge
from tests.support.objects import pod, pvc
from unstuck_core.kube.resources import CLAIM

NAME = "data-db-3"


@pytest.mark.parametrize(
    ("phases", "expect"), [(["Succeeded", "Failed"], "fixed"), (["Succeeded", "Running"], "ignored")]
)
def test_the_pods_that_hold_a_deleted_claim_go_only_if_all_have_finished(space, phases, expect):
    space.create(*(pod(f"build-{index}", NAME, phase) for index, phase in enumerate(phases)))
    bound = space.bound(pvc())
    space.api.delete(CLAIM, space.name, NAME)
    judge(space, bound, expect)
    assert len(space.pods()) == (0 if expect == "fixed" else 2)
