"""The check `unused-claim`."""

import pytest

from tests.audit.checks.expectations import judge
from tests.support.objects import pvc, workload
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of

CASES = {
    "operator": [pvc(labels={"app.kubernetes.io/managed-by": "some-operator"})],
    "no-number": [pvc("uploads")],
    "no-set-name": [pvc("backup-2024")],
    "template-dropped": [pvc(), workload("StatefulSet", "db", spec={"serviceName": "db"})],
}


@pytest.mark.parametrize("case", CASES)
def test_a_claim_of_unknown_origin_is_only_reported(space, case):
    target, *others = CASES[case]
    bound = space.bound(target)
    for other in others:
        space.create(other)
    assert judge(space, bound, "reported")["check"] == "unused-claim"
    assert annotations.SET_ASIDE not in annotations_of(space.volume(bound))
