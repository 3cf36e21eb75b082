"""The check `helm-pending`."""

import shlex

import pytest

from tests.audit.checks.expectations import judge, run_remedy
from tests.support.objects import helm_payload, helm_record, job, pod_spec
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import contains, dig

FAILED = {"metadata": {"labels": {"status": "failed"}}}
MIGRATE = [{"name": "migrate", "kind": "Job"}]
CASES = {
    # The object under test comes first, and then the objects around it.
    "install-killed": ([helm_record(1, "pending-install")], "fixed", FAILED),
    "rollback-killed-not-gzipped": ([helm_record(3, "pending-rollback", zipped=False)], "fixed", FAILED),
    "pending-but-not-newest": ([helm_record(9, "pending-upgrade"), helm_record(10, "deployed")], "ignored"),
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


def test_a_release_whose_hook_still_runs_is_left_alone(space):
    record, hook = space.create(helm_record(2, "pending-upgrade", hooks=MIGRATE)), space.create(job("migrate"))
    wait_for(lambda: dig(space.get(hook), "status", "ready"), "the hook to run")
    judge(space, record, "ignored")


@pytest.mark.parametrize(
    "spec", [{"serviceAccountName": "missing"}, {"nodeSelector": {"none": "here"}}], ids=["no-pod", "no-node"]
)
def test_a_hook_that_cannot_start_is_named_and_keeps_the_release_from_being_fixed(space, spec):
    record = space.create(helm_record(2, "pending-upgrade", hooks=MIGRATE))
    hook = space.create(job("migrate", spec={"template": {"spec": pod_spec(**spec)}}))
    wait_for(lambda: dig(space.get(hook), "status", "ready") == 0, "the Job controller")
    found = judge(space, record, "reported")
    assert found["reason"] == "hook-not-running" and "migrate" in run_remedy(space, found)
    assert not space.audit("--check=helm-pending")["findings"]
    space.kubectl("delete", "job", "migrate")
    judge(space, record, "fixed", FAILED)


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
