"""The check `terminating-pod`."""

from contextlib import contextmanager

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.objects import job, node, obj, pod_spec
from unstuck.demo.cluster.processes import wait_for
from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.kube.client import KubeError
from unstuck.kube.resources import POD

CHECK = "terminating-pod"


@pytest.fixture
def delete_pod(space, stage):
    def delete_pod(on, *finalizers, grace=1):
        spec, metadata = pod_spec(nodeName=on), {"finalizers": list(finalizers)}
        stage(obj("v1", "Pod", "db-0", metadata=metadata, spec=spec), space.name)
        space.api.delete(POD, space.name, "db-0", gracePeriodSeconds=grace)

    return delete_pod


def once_overdue(space, reason, *says):
    wait_for(lambda: [one for one in findings(space, CHECK) if one["reason"] == reason], "the grace period to end")
    return the_finding(space, CHECK, "db-0", reason, *says)


def test_on_a_silent_node_it_is_reported_with_the_taint_that_frees_it(space, stage, delete_pod):
    stage(node("silent", ready="Unknown"))
    delete_pod("silent")
    run_remedy(space, once_overdue(space, "node-silent", "Node silent is not ready", "out-of-service", "powered off"))
    wait_for(lambda: not space.pods(), "kube-controller-manager to remove the pod")


def test_a_finalizer_is_named(space, delete_pod):
    delete_pod("node-a", "backup.example.com/hold")
    assert "db-0" in run_remedy(space, once_overdue(space, "finalizer", "backup.example.com/hold"))


@contextmanager
def refusing_updates_of_pods(space):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": space.name}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false"}],
    }
    binding = {"policyName": "frozen-pods", "validationActions": ["Deny"]}
    items = [
        obj("admissionregistration.k8s.io/v1", kind, "frozen-pods", spec=spec)
        for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding))
    ]
    both = {"apiVersion": "v1", "kind": "List", "items": items}
    space.kubectl("create", manifest=both)
    try:
        wait_for(lambda: is_refused(space), "the policy to take effect")
        yield
    finally:
        space.kubectl("delete", manifest=both)


def is_refused(space):
    try:
        space.api.patch(POD, space.name, next(iter(space.pods())), {"metadata": {"annotations": {"seen": "yes"}}})
    except KubeError as error:
        return "frozen-pods" in str(error)
    return False


def test_the_pod_of_a_job_gets_a_dry_run_that_shows_what_keeps_its_finalizer(space):
    space.create(job("mail"))
    (name,) = wait_for(space.pods, "the pod")
    with refusing_updates_of_pods(space):
        space.kubectl("delete", "job", "mail", "--wait=false")
        wait_for(lambda: findings(space, CHECK), "the pod to be deleted")
        with pytest.raises(UnstuckError, match="frozen-pods"):
            run_remedy(space, the_finding(space, CHECK, name, "job-tracking", "webhook"))
    wait_for(lambda: not space.pods(), "the Job controller to let the pod go")


def test_a_kubelet_that_is_ready_and_does_not_stop_it_is_named(space, stage, delete_pod):
    stage(node("slow"))
    delete_pod("slow")
    assert "taint" not in once_overdue(space, "not-stopped", "kubelet of the Node slow")["remedy"]


def test_within_its_grace_period_it_is_not_even_a_young_finding(space, stage, delete_pod):
    stage(node("silent", ready="Unknown"))
    delete_pod("silent", grace=3600)
    report = space.audit("--after=0s")
    assert (report["findings"], report["tooYoung"]) == ([], 0)


def test_a_pod_that_a_move_holds_is_left_alone(space, delete_pod):
    delete_pod("node-a", annotations.MOVE, grace=0)
    assert space.pods() and not findings(space, CHECK)


def test_the_auditor_reports_it_when_the_grace_period_ends_with_no_further_event(space, stage, delete_pod, plant):
    stage(node("silent", ready="Unknown"))
    plant.run({"checks": {CHECK: {"after": "0s"}}}).wait_for_watches()
    delete_pod("silent", grace=3)
    space.event("Stuck", CHECK, "out-of-service")
