"""The check `openshift-machine`."""

import pytest

from tests.audit.checks.expectations import judge
from tests.support.objects import BAD_AMI, capi_condition, machine

MACHINE_FAILED = {
    "metadata": {"annotations": {"machine.openshift.io/instance-state": "Unknown"}},
    "status": {"phase": "Failed", "errorReason": "InvalidConfiguration", "errorMessage": BAD_AMI},
}
IN_A_CONDITION = {
    "errorMessage": None,
    "providerStatus": {"conditions": [{"type": "MachineCreation", "status": "False", "message": BAD_AMI}]},
}
PAUSED = [capi_condition("Paused", "True")]
CASES = {
    # The object under test comes first, and then the objects around it.
    "malformed-image": ([machine()], "fixed", MACHINE_FAILED),
    "malformed-image-in-a-provider-condition": ([machine(status=IN_A_CONDITION)], "fixed", MACHINE_FAILED),
    "waiting-for-a-free-host": (
        [machine(status={"errorReason": "InsufficientResources", "errorMessage": "no host is free"})],
        "reported",
    ),
    "missing-image": (
        [machine(status={"errorMessage": "InvalidAMIID.NotFound: the image does not exist"})],
        "reported",
    ),
    "control-plane": ([machine(labels={"machine.openshift.io/cluster-api-machine-role": "master"})], "reported"),
    "paused": ([machine(annotations={"cluster.x-k8s.io/paused": ""})], "reported"),
    "paused-by-condition": ([machine(status={"conditions": PAUSED})], "reported"),
    "skip-remediation": ([machine(annotations={"cluster.x-k8s.io/skip-remediation": ""})], "reported"),
    "has-a-provider-id": ([machine(spec={"providerID": "aws:///i-1"})], "reported"),
    "has-a-node": ([machine(status={"nodeRef": {"name": "node-a"}})], "reported"),
    "has-an-address": ([machine(status={"addresses": [{"type": "InternalDNS", "address": "a"}]})], "reported"),
    **{
        f"has-a-{key}": ([machine(status={"providerStatus": {key: "1"}})], "reported")
        for key in ("instanceId", "taskRef", "vmId")
    },
    "provisioned-with-no-node": ([machine(status={"phase": "Provisioned"})], "reported"),
    "running": ([machine(status={"phase": "Running", "nodeRef": {"name": "node-a"}})], "ignored"),
    "running-with-its-node-gone": (
        [machine(status={"phase": "Running", "nodeRef": {"name": "node-gone"}})],
        "reported",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_only_a_worker_with_a_malformed_spec_and_no_instance_is_failed(space, case):
    objects, *expected = CASES[case]
    space.create(*objects)
    judge(space, objects[0], *expected)


def test_a_deleting_machine_names_the_hook_it_waits_for(space):
    hooks = {"lifecycleHooks": {"preTerminate": [{"name": "BackUp", "owner": "backup-operator"}]}}
    stuck = space.create(machine(spec=hooks, status={"phase": "Deleting"}))
    assert "BackUp (owner backup-operator)" in judge(space, stuck, "reported")["evidence"]
