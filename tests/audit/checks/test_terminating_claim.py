"""The check `terminating-claim`."""

import pytest

from tests.audit.checks.expectations import findings, judge, the_finding
from tests.support.objects import obj, pod, pvc, unscheduled
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.resources import CLAIM, POD, VOLUME_SNAPSHOT

CHECK, NAME, CRDS = "terminating-claim", "data-db-3", (VOLUME_SNAPSHOT,)
AS_SOURCE = "snapshot.storage.kubernetes.io/pvc-as-source-protection"


@pytest.mark.parametrize(
    ("phases", "expect"), [(["Succeeded", "Failed"], "fixed"), (["Succeeded", "Running"], "ignored")]
)
def test_the_pods_that_hold_a_deleted_claim_go_only_if_all_have_finished(space, phases, expect):
    space.create(*(pod(f"build-{index}", NAME, phase) for index, phase in enumerate(phases)))
    bound = space.bound(pvc())
    space.api.delete(CLAIM, space.name, NAME)
    judge(space, bound, expect)
    assert len(space.pods()) == (0 if expect == "fixed" else 2)


@pytest.fixture
def delete_claim(space, stage):
    def delete_claim(*finalizers):
        stage(pvc(metadata={"finalizers": list(finalizers)}), space.name)
        space.api.delete(CLAIM, space.name, NAME)

    return delete_claim


def snapshot(name, claim, **status):
    spec = {"volumeSnapshotClassName": "missing", "source": {"persistentVolumeClaimName": claim}}
    return obj(VOLUME_SNAPSHOT.api_version, "VolumeSnapshot", name, spec=spec, status=status)


def test_a_snapshot_that_never_finishes_is_named(space, delete_claim):
    failing = snapshot("nightly", NAME, readyToUse=False, error={"message": "no such class"})
    space.create(failing, snapshot("weekly", NAME, readyToUse=True), snapshot("monthly", "other", readyToUse=False))
    delete_claim(AS_SOURCE)
    found = the_finding(space, CHECK, NAME, "held-by-snapshot", "nightly", "no such class")
    assert "weekly" not in found["evidence"] and "monthly" not in found["evidence"]


@pytest.mark.parametrize("finalizer", ["backup.example.com/hold", AS_SOURCE])
def test_any_other_finalizer_is_named(space, delete_claim, finalizer):
    space.create(unscheduled("cannot-hold-it", NAME))
    delete_claim(finalizer)
    the_finding(space, CHECK, NAME, "held-by-finalizer", finalizer)


@pytest.mark.parametrize("grace", [1, 3600])
def test_a_deleted_pod_is_named_once_its_grace_period_is_over(space, delete_claim, grace):
    space.create(pod("db-3", NAME, "Running"))
    delete_claim()
    space.api.delete(POD, space.name, "db-3", gracePeriodSeconds=grace)
    if grace > 1:
        assert not findings(space, CHECK)
        return
    wait_for(lambda: findings(space, CHECK), "the grace period to end")
    found = the_finding(space, CHECK, NAME, "held-by-deleted-pod", "db-3")
    assert "terminating-pod: 1 finding" in space.unstuck(*found["remedy"].split()[1:]).stdout


def test_finished_pods_are_not_deleted_while_another_waits_for_the_claim(space, delete_claim):
    space.create(pod("done", NAME, "Succeeded"), unscheduled("next", NAME))
    delete_claim()
    the_finding(space, CHECK, NAME, "held-by-finished-pods", "also named by next", "delete pod done")


def test_a_claim_that_a_move_holds_is_left_alone(space, delete_claim):
    delete_claim(annotations.MOVE)
    assert not findings(space, CHECK)
