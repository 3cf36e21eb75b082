"""The check `stranded-claim`."""

import pytest

from tests.audit.checks.expectations import findings, the_finding
from tests.support.objects import node, on_host, pod, pvc, unscheduled, volume
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.resources import NODE

CHECK = "stranded-claim"
HOST = {"kubernetes.io/hostname": "rack-7"}
WAITING = unscheduled("db-0", "data")


def local_claim(space, affinity):
    space.api.create(volume(space.name, space.name, "data", nodeAffinity=affinity))
    space.bound(pvc("data", {"storageClassName": ""}))


def test_it_is_reported_once_its_node_is_gone(space, stage, plant):
    stage(node("replaced", ready="Unknown", labels=HOST))
    local_claim(space, on_host("rack-7"))
    space.create(WAITING)
    plant.run({"checks": {CHECK: {"after": "0s"}}}).wait_for_watches()
    assert not findings(space, CHECK)
    space.api.delete(NODE, "", "replaced")
    the_finding(space, CHECK, "data", "node-gone", "kubernetes.io/hostname in (rack-7)", "db-0", "delete pvc data")
    wait_for(lambda: plant.auditor.metric("unstuck_findings", check=CHECK, namespace=space.name), "the finding")
    stage(node("successor", labels=HOST))
    wait_for(lambda: not plant.auditor.metric("unstuck_findings", check=CHECK, namespace=space.name), "it to go")


@pytest.mark.parametrize(
    "pods",
    [[], [pod("db-0", "data", "Running")], [unscheduled("db-0", "data", schedulingGates=[{"name": "example.com/a"}])]],
    ids=["no-pod", "pod-has-a-node", "pod-is-gated"],
)
def test_it_is_left_alone_unless_a_pod_waits_for_it(space, pods):
    local_claim(space, on_host("rack-7"))
    for one in pods:
        space.create(one)
    assert not findings(space, CHECK)


def test_a_volume_that_some_node_can_reach_is_not_why_a_pod_waits(space):
    linux = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}
    local_claim(
        space, {"required": {"nodeSelectorTerms": [*on_host("rack-7")["required"]["nodeSelectorTerms"], linux]}}
    )
    space.bound(pvc("anywhere"))
    space.create(WAITING, unscheduled("web", "anywhere"))
    assert not findings(space, CHECK)
