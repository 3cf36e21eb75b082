"""The check `cluster-api-machine`."""

import pytest

from tests.audit.checks.expectations import judge
from tests.support.objects import capi_condition, capi_machine
from unstuck.kube.objects import name_of

REMEDIATE = {
    "metadata": {"annotations": {"cluster.x-k8s.io/remediate-machine": ""}},
    "status": {"phase": "Provisioning"},
}
CASES = {
    # The object under test comes first, and then the objects around it.
    "malformed-image": ([capi_machine()], "fixed", REMEDIATE),
    "out-of-quota": (
        [capi_machine({"conditions": [capi_condition("InfrastructureReady", "False", "quota")]})],
        "reported",
    ),
    "control-plane": ([capi_machine(labels={"cluster.x-k8s.io/control-plane": ""})], "reported"),
    "paused": ([capi_machine(annotations={"cluster.x-k8s.io/paused": ""})], "reported"),
    "skip-remediation": ([capi_machine(annotations={"cluster.x-k8s.io/skip-remediation": ""})], "reported"),
    "has-a-node": ([capi_machine({"nodeRef": {"name": "node-a"}})], "reported"),
    "running": ([capi_machine({"phase": "Running"})], "ignored"),
}


@pytest.mark.parametrize("case", CASES)
def test_only_a_worker_with_a_malformed_spec_and_no_node_is_remediated(space, case):
    objects, *expected = CASES[case]
    space.create(*objects)
    judge(space, objects[0], *expected)


def test_a_cluster_api_that_serves_only_v1beta1(space, plant):
    stuck, calls = space.create(capi_machine()), []
    plant.relay.before = lambda call: 404 if "cluster.x-k8s.io/v1beta2" in call.path else calls.append(call)
    kubeconfig = space.cluster.kubeconfig_for("relayed", server=plant.relay.url)
    (finding,) = space.audit("--after=0s", kubeconfig=kubeconfig)["findings"]
    assert (finding["name"], finding["reason"]) == (name_of(stuck), "incurable")
    assert any(
        call.path.endswith(f"v1beta1/namespaces/{space.name}/machines") and "x-k8s" in call.path for call in calls
    )
