"""An audit with fewer rights than the auditor has: it reports what it can see, and says what it cannot."""

import pytest

from tests.audit.checks.test_wedged_rollout import wedge
from tests.support.objects import helm_record, obj, pod, pod_spec, pvc
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube import resources
from unstuck.kube.resources import CLAIM, POD

CRDS = (resources.VIRTUAL_MACHINE, resources.VOLUME_SNAPSHOT, resources.NODE_CLAIM)
HELD = {"finalizers": ["backup.example.com/hold"]}
SOME_RESOURCES = (
    "namespaces nodes pods persistentvolumeclaims persistentvolumes secrets configmaps leases jobs cronjobs"
    " statefulsets deployments replicasets daemonsets applications machines"
)


@pytest.fixture
def troubled(space, stage):
    """Gives what an administrator of the cluster finds there."""
    space.bound(pvc("data-db-0", {"resources": {"requests": {"storage": "512Mi"}}}))
    wedge(space)
    for name in ("data-old-0", "uploads"):
        space.bound(pvc(name, labels={"app": "old"}))
    space.bound(pvc("reports"))
    space.create(
        pvc("misspelt", {"storageClassName": "missing"}), pod("web", "misspelt"), pod("done", "reports", "Succeeded")
    )
    space.create(helm_record(1, "pending-install"))
    stage(obj("v1", "Pod", "held", metadata=HELD, spec=pod_spec()), space.name)
    space.api.delete(POD, space.name, "held", gracePeriodSeconds=0)
    space.api.delete(CLAIM, space.name, "reports")
    expected = {
        *(("wedged-rollout", "db-1"), ("claim-drift", "db"), ("terminating-pod", "held")),
        *(("orphaned-claim", "data-old-0"), ("unused-claim", "uploads"), ("terminating-claim", "reports")),
        *(("pending-claim", "misspelt"), ("helm-pending", "sh.helm.release.v1.shop.v1")),
    }
    wait_for(lambda: found_by(space, None) == expected, "every state to be staged")
    return expected


def found_by(space, kubeconfig):
    return {(one["check"], one["name"]) for one in space.audit("--after=0s", kubeconfig=kubeconfig)["findings"]}


def test_the_admin_of_a_namespace_gets_every_finding_there_and_what_was_not_checked(space, troubled):
    admin = space.admin()
    wait_for(lambda: found_by(space, admin) == troubled, "the controller's warning about the missing class")
    claims, pods = space.claims(), space.pods()

    named = ("--check=orphaned-claim", "--check=wedged-rollout", "--fix")
    done, fixing = (
        space.unstuck("audit", "-n", space.name, "--after=0s", *flags, kubeconfig=admin) for flags in ((), named)
    )

    assert (done.exit_code, fixing.exit_code) == (1, 2) and "8 findings from" in done.stdout
    (line,) = done.stderr.splitlines()
    assert all(words in line for words in ("orphaned-claim (ran in part)", "released-volume", "persistentvolumes"))
    assert "--fix" not in done.stdout.partition("orphaned-claim:")[2].partition("\n\n")[0]
    assert (space.claims(), space.pods()) == (claims, pods)


@pytest.mark.parametrize("output", ["table", "json"])
def test_checks_that_lack_rights_are_named_in_one_line_and_fail_unless_one_namespace_did_not_name_them(space, output):
    reader = space.user("reader", ("*", SOME_RESOURCES, "get list"), cluster_wide=True)
    for flags, status in (
        (("-n", space.name), 0),
        (("-n", space.name, "--check=dead-webhook"), 2),
        (("-n", space.name, "--check=dead-webhook", "--check=orphaned-claim"), 2),
        (("--check=dead-webhook",), 2),
        ((), 2),
    ):
        done = space.unstuck("audit", "-o", output, *flags, kubeconfig=reader)
        (line,) = done.stderr.splitlines()
        assert done.exit_code == status and "All is well" not in done.stdout
        assert "lack rights" in line and "dead-webhook" in line and "validatingwebhookconfigurations" in line


def test_a_named_check_fails_on_rights_that_it_can_partly_do_without_but_not_on_those_of_others(space):
    reader = space.user("reader", ("*", SOME_RESOURCES, "get list"), cluster_wide=True)
    in_part, whole = (
        space.unstuck("audit", "-n", space.name, f"--check={check}", kubeconfig=reader)
        for check in ("orphaned-claim", "helm-pending")
    )
    assert in_part.exit_code == 2 and "orphaned-claim (ran in part)" in in_part.stderr
    assert (whole.exit_code, whole.stderr) == (0, "")
