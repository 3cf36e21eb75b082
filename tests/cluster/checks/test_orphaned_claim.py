"""The check `orphaned-claim`. Setting aside and restoring are in test_set_aside.py."""

import pytest

from tests.cluster.checks.expectations import FIX_ALL, judge
from tests.support.objects import pod, pvc
from unstuck_core import annotations
from unstuck_core.objects import annotations_of

NAME = "data-db-3"


@pytest.mark.parametrize(
    ("target", "others", "expect"),
    [
        (pvc("database-2ee3af8e-katib-db-0", labels={"juju-app": "katib-db"}), [], "fixed"),
        (pvc(labels={"app.kubernetes.io/managed-by": "Helm"}), [pod("done", NAME, "Succeeded")], "reported"),
        (pvc(annotations={annotations.MODE: "report"}), [], "reported"),
    ],
    ids=["destroyed-model", "only-a-finished-pod", "mode-report"],
)
def test_a_claim_whose_statefulset_is_gone_is_an_orphan(space, target, others, expect):
    bound = space.bound(target)
    if others:
        space.create(*others)
    # A finished pod would keep the deleted claim terminating, which is the business of `terminating-claim`.
    config = {"mode": "report"} if others else FIX_ALL
    assert judge(space, bound, expect, config=config)["check"] == "orphaned-claim"
    assert (annotations.SET_ASIDE in annotations_of(space.volume(bound))) == (expect == "fixed")


def test_an_orphan_that_never_bound_is_just_deleted(space):
    assert judge(space, space.create(pvc(spec={"storageClassName": "none"})), "fixed")["reason"] == "never-bound"
