"""The check `helm-pending`."""

import shlex

import pytest

from tests.audit.checks.expectations import judge
from tests.support.objects import helm_payload, helm_record, job
from unstuck.kube.objects import contains

FAILED = {"metadata": {"labels": {"status": "failed"}}}
MIGRATE = [{"name": "migrate", "kind": "Job"}]
CASES = {
    # The object under test comes first, and then the objects around it.
    "install-killed": ([helm_record(1, "pending-install")], "fixed", FAILED),
    "rollback-killed-not-gzipped": ([helm_record(3, "pending-rollback", zipped=False)], "fixed", FAILED),
    "pending-but-not-newest": ([helm_record(9, "pending-upgrade"), helm_record(10, "deployed")], "ignored"),
    "hook-still-running": ([helm_record(2, "pending-upgrade", hooks=MIGRATE), job("migrate")], "ignored"),
    "another-job-running": ([helm_record(2, "pending-upgrade", hooks=MIGRATE), job("other")], "fixed", FAILED),
    "uninstalling": ([helm_record(2, "uninstalling")], "reported"),
    "by-flux": (
        [helm_record(2, "pending-upgrade", manifest="labels:\n  helm.toolkit.fluxcd.io/name: shop")],
        "reported",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_only_an_abandoned_pending_revision_is_marked_as_failed(space, case):
    objects, *expected = CASES[case]
    space.create(*objects)
    judge(space, objects[0], *expected)


def test_failing_a_release_keeps_every_other_field(space):
    record = helm_record(2, "pending-upgrade", config={"big": 2**70, "ratio": 1.5, "text": "ü"}, future=[1])
    space.create(record)
    judge(space, record, "fixed", FAILED)
    expected = helm_payload(record)
    expected["info"]["status"] = "failed"
    assert helm_payload(space.get(record)) == expected


@pytest.mark.parametrize("elsewhere", [True, False])
def test_a_release_with_a_hook_in_another_namespace_is_fixed_only_by_name(space, elsewhere):
    manifest = f"kind: Job\nmetadata:\n  name: migrate\n  namespace: '{'databases' if elsewhere else space.name}'\n"
    record = space.create(helm_record(2, "pending-upgrade", hooks=[MIGRATE[0] | {"manifest": manifest}]))
    found = judge(space, record, "reported" if elsewhere else "fixed", FAILED)
    assert space.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 0
    assert contains(space.get(record), FAILED)
