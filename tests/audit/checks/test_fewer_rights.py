"""An audit with fewer rights than the auditor has: it reports what it can see, and says what it cannot."""

import pytest

from tests.audit.checks.test_wedged_rollout import wedge
from tests.support.objects import helm_record, obj, pod, pod_spec, pvc
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube import resources
from unstuck.kube.resources import CLAIM, POD

CRDS = (resources.VIRTUAL_MACHINE, resources.VOLUME_SNAPSHOT, resources.NODE_CLAIM)
HELD = {"finalizers": ["backup.example.com/hold"]}
FIRST_RELEASE = (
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

    assert done.exit_code == fixing.exit_code == 2 and "8 findings from" in done.stdout
    for line in ("orphaned-claim: ran in part.", "released-volume: skipped.", "permission to list persistentvolumes"):
        assert line in done.stdout
    assert "--fix" not in done.stdout.partition("orphaned-claim:")[2].partition("\n\n")[0]
    assert (space.claims(), space.pods()) == (claims, pods)


def test_the_rights_of_the_first_release_are_still_enough_unless_a_later_check_is_named(space):
    reader = space.user("reader", ("*", FIRST_RELEASE, "get list"), cluster_wide=True)
    done = space.unstuck("audit", "-n", space.name, kubeconfig=reader)
    assert done.exit_code == 0 and "All is well" not in done.stdout
    assert "dead-webhook: skipped." in done.stdout and "permission to list virtualmachines" in done.stdout
    statuses = {
        check: space.unstuck("audit", "-n", space.name, f"--check={check}", kubeconfig=reader).exit_code
        for check in ("orphaned-claim", "terminating-claim", "dead-webhook", "karpenter-node-claim")
    }
    assert statuses == {"orphaned-claim": 0, "terminating-claim": 0, "dead-webhook": 2, "karpenter-node-claim": 2}
