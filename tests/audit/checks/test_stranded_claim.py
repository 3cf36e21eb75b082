"""The check `stranded-claim`."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.caches import findings_of
from tests.support.objects import LONG_AGO, node, on_host, pod, pvc, unscheduled, volume
from tests.support.sets import claim, db
from unstuck.audit.checks import stranded_claim
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube import topology
from unstuck.kube.objects import parse_time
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


def test_it_is_reported_while_its_node_is_cordoned_and_the_remedy_ends_that(space, stage, plant):
    stage(node("drained", labels=HOST))
    local_claim(space, on_host("rack-7"))
    space.create(WAITING)
    plant.run({"checks": {CHECK: {"after": "0s"}}}).wait_for_watches()
    assert not findings(space, CHECK)
    space.kubectl("cordon", "drained")
    found = the_finding(space, CHECK, "data", "node-cordoned", "is cordoned (drained)", "uncordon drained --kubeconfig")
    wait_for(lambda: plant.auditor.metric("unstuck_findings", check=CHECK, namespace=space.name), "the finding")
    run_remedy(space, found)
    wait_for(lambda: not plant.auditor.metric("unstuck_findings", check=CHECK, namespace=space.name), "it to go")


def host(name, zone="a", cordoned=True, ready="True"):
    return node(name, ready, labels={topology.HOSTNAME: name, topology.ZONE: zone}, spec={"unschedulable": cordoned})


def disk(name, key, *values, **spec):
    affinity = {"required": {"nodeSelectorTerms": topology.having(key, "In", values)}}
    its_claim = pvc(name, {"volumeName": name}) | {"status": {"phase": "Bound"}}
    return [volume(name, "shop", name, nodeAffinity=affinity, **spec), its_claim]


def replica(*claims):
    made = unscheduled("db-0", None)
    made["spec"]["volumes"] = [{"name": one, "persistentVolumeClaim": {"claimName": one}} for one in claims]
    return made


LOCAL, ZONAL = disk("data-db-0", topology.HOSTNAME, "n1"), disk("data-db-0", topology.ZONE, "a")
OF_A_SET = [db(claim(), claim("wal")), replica("data-db-0", "wal-db-0", "shared")]
REMEDIES = {
    "local": ([*OF_A_SET, *LOCAL, host("n1"), host("n2", cordoned=False)], "unstuck move -n shop db --off-node n1"),
    "alone-in-its-zone": ([*OF_A_SET, *ZONAL, host("n1")], "unstuck move -n shop db --off-node n1"),
    "zonal": (
        [*OF_A_SET, *ZONAL, host("n1", ready="Unknown"), host("n2")],
        "uncordon n2; or take its data elsewhere: unstuck move -n shop db --off-zone a",
    ),
    "two-zones": ([*OF_A_SET, *disk("data-db-0", topology.ZONE, "a", "b"), host("n1"), host("n2", "b")], "uncordon n1"),
    "not-ready": ([*OF_A_SET, *LOCAL, host("n1", ready="Unknown")], "back, and then: kubectl uncordon n1"),
    "gone": ([*OF_A_SET, *LOCAL, host("n2")], "delete pvc data-db-0"),
    "no-set": ([replica("data-db-0"), *LOCAL, host("n1")], "move -n shop pvc/data-db-0 --off-node n1"),
    "block": ([*OF_A_SET, *disk("data-db-0", topology.HOSTNAME, "n1", volumeMode="Block"), host("n1")], "uncordon n1"),
    "plain-claim-too": ([*OF_A_SET, *LOCAL, *disk("shared", topology.HOSTNAME, "n1"), host("n1")], "uncordon n1"),
    "other-claim-lost": ([*OF_A_SET, *LOCAL, *disk("wal-db-0", topology.HOSTNAME, "n9"), host("n1")], "uncordon n1"),
    "shared": ([*OF_A_SET, *LOCAL, unscheduled("backup", "data-db-0"), host("n1")], "uncordon n1"),
}


@pytest.mark.parametrize(("objects", "ending"), REMEDIES.values(), ids=REMEDIES)
def test_the_remedy_ends_with_a_move_only_if_that_would_let_the_pod_start(objects, ending):
    (found,) = (one for one in findings_of(stranded_claim.CHECK, *objects) if one.target.name == "data-db-0")
    assert found.remedy.endswith(ending) and not found.fix
    assert found.not_before == parse_time(LONG_AGO) + 15 * 60


def test_one_node_that_takes_pods_is_enough():
    assert not findings_of(stranded_claim.CHECK, *OF_A_SET, *ZONAL, host("n1"), host("n2", cordoned=False))
