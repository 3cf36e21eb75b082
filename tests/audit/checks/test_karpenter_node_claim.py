"""The check `karpenter-node-claim`."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.objects import condition, obj
from unstuck.kube.resources import NODE_CLAIM

CHECK, CRDS = "karpenter-node-claim", (NODE_CLAIM,)
UP = [condition(kind, "True") for kind in ("Launched", "Registered", "Initialized")]
NO_QUOTA = [condition("Launched", "Unknown", "LaunchFailed", "over quota"), condition("Registered", "Unknown")]
TAINTED = condition("Initialized", "Unknown", "StartupTaintsExist", 'StartupTaint "cni" still exists')
CASES = {
    # Its conditions, whether it is deleted, the reason, and what the finding says.
    "not-seen": ([], False, "not-launched", "has not set the condition Launched"),
    "not-launched": (NO_QUOTA, False, "not-launched", "over quota"),
    "not-registered": (
        [UP[0], condition("Registered", "Unknown", "NodeNotFound")],
        False,
        "not-registered",
        "NodeNotFound",
    ),
    "not-initialized": ([*UP[:2], TAINTED], False, "not-initialized", '"cni" still exists'),
    "deleted-before-it-launched": (NO_QUOTA, True, "deleting", "over quota"),
    "draining": ([*UP, condition("Drained", "Unknown", "Draining")], True, "deleting", "spec.nodeName=ip-1"),
    "instance-stays": (
        [*UP, condition("InstanceTerminating", "True")],
        True,
        "deleting",
        "InstanceTerminating is True",
    ),
}


def node_claim(conditions):
    spec = {"requirements": [], "nodeClassRef": {"group": "example.com", "kind": "NodeClass", "name": "default"}}
    status, metadata = {"conditions": conditions, "nodeName": "ip-1"}, {"finalizers": ["karpenter.sh/termination"]}
    return obj(NODE_CLAIM.api_version, "NodeClaim", "gpu", metadata=metadata, spec=spec, status=status)


@pytest.mark.parametrize("case", CASES)
def test_it_is_reported_with_the_condition_that_holds_it_back(space, stage, case):
    conditions, deleted, *expected = CASES[case]
    stage(node_claim(conditions))
    if deleted:
        space.api.delete(NODE_CLAIM, "", "gpu")
    run_remedy(space, the_finding(space, CHECK, "gpu", *expected, everywhere=True))


def test_one_that_works_is_left_alone_even_if_it_has_drifted(space, stage):
    stage(node_claim([*UP, condition("Drifted", "True"), condition("Consolidatable", "False")]))
    assert not findings(space, CHECK, everywhere=True)
