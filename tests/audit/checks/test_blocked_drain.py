"""The check `blocked-drain`, beside what the API server answers to an eviction."""

import shlex

import pytest

from tests.audit.checks.expectations import findings, run_remedy
from tests.support import nodes
from tests.support.caches import due_findings
from tests.support.moves import signing
from tests.support.objects import (
    LONG_AGO,
    budget,
    capi_machine,
    condition,
    machine,
    node,
    obj,
    pod_spec,
    soon,
)
from tests.support.sets import claim
from unstuck.audit.checks import (
    blocked_drain,
    cluster_api_machine,
    gardener_machine,
    karpenter_node_claim,
    openshift_machine,
)
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube import topology
from unstuck.kube.client import KubeError
from unstuck.kube.objects import condition_of, dig, format_time, is_observed, parse_time, union
from unstuck.kube.resources import DISRUPTION_BUDGET, GARDENER_MACHINE, NODE, NODE_CLAIM, POD, Ref

CHECK, HERE, ELSEWHERE = "blocked-drain", "drained", "other"
CRASHING = {"name": "main", "image": "main:1", "imageID": "", "ready": False, "restartCount": 5}
CRASHING["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
NOW = parse_time("2021-01-01T00:00:00Z")


def member(name="db-0", on=HERE, ready=True, phase="Running", at=LONG_AGO, labels=None, status=None, **meta):
    status = {"phase": phase, "conditions": [condition("Ready", str(ready), at=at)], **(status or {})}
    return obj("v1", "Pod", name, labels or {"app": "db"}, spec=pod_spec(nodeName=on), status=status, **meta)


def crashing(name, on):
    return member(name, on, ready=False, status={"containerStatuses": [CRASHING]})


def cordoned(at=LONG_AGO, **spec):
    taint = {"key": topology.CORDON, "effect": "NoSchedule", "timeAdded": at}
    return node(HERE, spec={"unschedulable": True, "taints": [taint], **spec})


def can_be_evicted(space, name="db-0"):
    try:
        space.api.call(space.api.kube.evict(Ref(POD, space.name, name), dry_run=True))
    except KubeError as error:
        assert error.status in (429, 500), error
        return False
    return True


def wait_for_budgets(space):
    """Until each has counted the pods as they are. The budgets are made last, and their controller's cache may lag."""
    pods = space.api.select(POD, space.name)
    healthy = sum(condition_of(one, "Ready").get("status") == "True" for one in pods)

    def has_counted(one):
        is_for_all = one["spec"].get("selector") in ({}, {"matchLabels": {"app": "db"}})
        return is_observed(one) and (not is_for_all or dig(one, "status", "currentHealthy") == healthy)

    wait_for(lambda: all(map(has_counted, space.api.select(DISRUPTION_BUDGET, space.name))), "the budgets to count")


BLOCKED = {
    # The pods and budgets, the reason, what the finding says, and whether its last command lets the pod go.
    "one-replica": ([member(), budget(minAvailable=1)], "never-allows", ("keep-db", "db-0", "1 ready pod of 1"), True),
    "all-replicas": ([member(), member("db-1", ELSEWHERE), budget(minAvailable=2)], "never-allows", ("of 2",), True),
    "every-pod-of-the-namespace": ([member(), budget(selector={}, minAvailable=1)], "never-allows", (), True),
    "pod-without-a-controller": ([member(), budget(maxUnavailable=1)], "never-allows", ("cannot count",), True),
    "two-budgets": (
        [member(), budget(minAvailable=0), budget("keep-all", {}, minAvailable=0)],
        "several-budgets",
        ("db-0", "keep-all, keep-db"),
        True,
    ),
    "crash-loop": (
        [crashing("db-0", HERE), budget(minAvailable=1)],
        "unready-pod",
        ("CrashLoopBackOff", "AlwaysAllow"),
        True,
    ),
    "other-replica-crashes": (
        [member(), crashing("db-1", ELSEWHERE), budget(minAvailable=1)],
        "replica-down",
        ("db-1", "CrashLoopBackOff"),
        False,
    ),
}
FREE = {
    "no-budget": [member()],
    "budget-with-room": [member(), member("db-1", ELSEWHERE), budget(minAvailable=1)],
    "budget-of-others": [member(), budget(selector={"matchLabels": {"app": "web"}}, minAvailable=1)],
    "budget-without-a-selector": [member(), obj("policy/v1", "PodDisruptionBudget", "none", spec={"minAvailable": 1})],
    "unready-beside-enough-others": [member(ready=False), member("db-1", ELSEWHERE), budget(minAvailable=1)],
    "unready-and-always-allowed": [
        member(ready=False),
        budget(minAvailable=1, unhealthyPodEvictionPolicy="AlwaysAllow"),
    ],
    "pending-pod": [member(ready=False, phase="Pending"), budget(minAvailable=1)],
}


@pytest.fixture
def closed(stage):
    stage(node(ELSEWHERE))  # or its pods would be collected
    return stage(cordoned(soon(-60), providerID="cloud://1"))


def drain_findings(space, **more):
    return [one for one in findings(space, CHECK, **more) if one["name"] == HERE]


@pytest.mark.oldest
@pytest.mark.parametrize("case", BLOCKED)
def test_what_the_api_server_will_not_evict_is_explained_and_the_advice_lets_it_go(space, closed, case):
    objects, reason, says, cures = BLOCKED[case]
    space.create(*objects)
    wait_for_budgets(space)
    (found,) = wait_for(lambda: drain_findings(space), "a finding")
    assert not can_be_evicted(space) and (found["kind"], found["reason"]) == ("Node", reason)
    assert [words for words in says if words not in found["evidence"] + found["remedy"]] == [], found
    run_remedy(space, found)
    if cures:
        wait_for(lambda: can_be_evicted(space) and not drain_findings(space), "the pod to be free to go")


@pytest.mark.oldest
@pytest.mark.parametrize("case", FREE)
def test_what_the_api_server_would_evict_is_no_finding(space, closed, case):
    space.create(*FREE[case])
    wait_for_budgets(space)
    assert can_be_evicted(space)
    wait_for(lambda: not drain_findings(space, everywhere=True), "the API server's cache to have the budget's status")


def test_a_tight_budget_counts_only_while_the_node_is_cordoned_and_the_auditor_follows_it(space, closed, plant):
    space.create(member(), budget(minAvailable=1))
    plant.run({"checks": {CHECK: {"after": "0s"}}, "timings": {"lookAgain": "300ms"}})

    def wait_for_findings(count):
        found = lambda: plant.auditor.metric("unstuck_findings", check=CHECK, reason="never-allows")  # noqa: E731
        wait_for(lambda: found() == count, f"{count} findings")

    wait_for_findings(1)
    wait_for(lambda: "keep-db" in space.cluster.run("kubectl", "events", "--for", f"node/{HERE}").stdout, "an Event")
    for resource, namespace, name, spec, count in (
        (DISRUPTION_BUDGET, space.name, "keep-db", {"minAvailable": 0}, 0),
        (DISRUPTION_BUDGET, space.name, "keep-db", {"minAvailable": 1}, 1),
        (NODE, "", HERE, {"unschedulable": None}, 0),
    ):
        space.api.patch(resource, namespace, name, {"spec": spec})
        wait_for_findings(count)
    assert not drain_findings(space, everywhere=True)


def test_an_audit_of_another_namespace_does_not_show_it_and_one_without_rights_says_so(space, closed):
    space.create(member(), budget(minAvailable=1))
    wait_for(lambda: drain_findings(space), "a finding")
    assert space.unstuck("audit", "-n", "default", f"--check={CHECK}", "--after=0s").exit_code == 0
    assert space.unstuck("audit", "--object", f"node/{HERE}", "--after=0s").exit_code == 1
    reader = space.user("reader", ("*", "namespaces nodes pods", "list"), cluster_wide=True)
    done = space.unstuck("audit", f"--check={CHECK}", "--after=0s", kubeconfig=reader)
    assert done.exit_code == 2 and "poddisruptionbudgets" in done.stderr and "All is well" not in done.stdout


@pytest.mark.parametrize("evicted", ["db-0", "db-1"])
def test_a_replica_that_its_volume_ties_to_the_node_is_moved_by_the_printed_command(space, evicted):
    (other,) = {"db-0", "db-1"} - {evicted}
    with nodes.three_nodes(space.api):
        space.start(signing(claim(storageClassName="by-node"), replicas=2))
        space.create(budget(maxUnavailable=1))
        with nodes.cordoned(space.api, nodes.OLD):
            wait_for(lambda: can_be_evicted(space, evicted), "the budget to have room")
            space.api.call(space.api.kube.evict(Ref(POD, space.name, evicted)))
            (found,) = wait_for(
                lambda: [one for one in findings(space, CHECK) if one["reason"] == "tied-to-node"], "a finding"
            )
            assert not can_be_evicted(space, other)
            assert f"{other} in namespace" in found["evidence"] and f"data-{evicted}" in found["evidence"]
            moved = space.unstuck(*shlex.split(found["remedy"].rpartition("unstuck ")[2]))
            assert moved.exit_code == 0, moved.output
            space.settle()
            assert nodes.OLD not in nodes.nodes_of(space).values() and not findings(space, CHECK)


def exhausted(at=LONG_AGO, expected=2, reason="InsufficientPods", **meta):
    counts = {"expectedPods": expected, "desiredHealthy": 1, "currentHealthy": 1, "disruptionsAllowed": 0}
    status = {**counts, "conditions": [condition("DisruptionAllowed", "False", reason, "no scale", at)]}
    return union(budget(minAvailable=1), {"metadata": meta, "status": status})


def ago(minutes):
    return format_time(NOW - minutes * 60)


AGENT = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}
OF_AN_OPERATOR = {"ownerReferences": [{"kind": "Cluster", "name": "pg", "controller": True}]}
IN_TIME = {
    # The objects, and the reason and words of the finding that is due after 15 minutes, if there is one.
    "replacement-starts": ([cordoned(), member(), member("db-1", ELSEWHERE, False, at=ago(50)), exhausted()], None),
    "replacement-never-gets-ready": (
        [cordoned(), member(), member("db-1", ELSEWHERE, False, at=ago(70)), exhausted()],
        ("replica-down", "db-1"),
    ),
    "replacement-is-not-made": ([cordoned(), member(), exhausted(ago(70))], ("replica-down", "FailedCreate")),
    "budget-has-just-let-one-go": ([cordoned(), member(), crashing("db-1", ELSEWHERE), exhausted(ago(1))], None),
    "budget-has-missed-a-pod": (
        [cordoned(), member(), member("db-1", ELSEWHERE), exhausted()],
        ("stale-budget", "annotate"),
    ),
    "just-cordoned": ([cordoned(ago(1)), member(), exhausted(expected=1)], None),
    "budget-of-an-operator": (
        [cordoned(), member(), exhausted(expected=1, **OF_AN_OPERATOR)],
        ("never-allows", "Cluster pg"),
    ),
    "controller-without-a-scale": (
        [cordoned(), member(), exhausted(reason="SyncFailed", generation=1)],
        ("never-allows", "no scale"),
    ),
    "deleted-by-karpenter": (
        [node(HERE, metadata={"deletionTimestamp": LONG_AGO}), member(), exhausted(expected=1)],
        ("never-allows", "being deleted"),
    ),
    "long-grace-period": ([cordoned(), member(metadata={"deletionTimestamp": ago(-60)})], None),
    "pod-outstays-its-grace": (
        [cordoned(), member(metadata={"deletionTimestamp": ago(20)})],
        ("pod-stays", "Pod/db-0"),
    ),
    "empty-for-hours": ([cordoned(ago(23 * 60))], None),
    "empty-for-a-day": (
        [cordoned(ago(25 * 60)), member(metadata=AGENT), member("job", phase="Succeeded"), exhausted(expected=1)],
        ("left-cordoned", "uncordon"),
    ),
    "cordoned-with-pods-that-could-go": ([cordoned(), member()], None),
}


@pytest.mark.parametrize("case", IN_TIME)
def test_a_drain_that_is_just_slow_is_left_alone(case):
    objects, expected = IN_TIME[case]
    found = due_findings(blocked_drain.CHECK, *objects, now=NOW, after="15m")
    assert [one.reason for one in found] == ([expected[0]] if expected else [])
    assert all(expected[1] in one.evidence + one.remedy for one in found)


DELETED, ITS_ID = {"deletionTimestamp": LONG_AGO}, {"providerID": "cloud://1"}
DRAINING = {
    openshift_machine: machine(spec=ITS_ID, status={"phase": "Deleting", "nodeRef": {"name": HERE}}, metadata=DELETED),
    cluster_api_machine: union(
        capi_machine({"nodeRef": {"name": HERE}, "conditions": [condition("Deleting", "True", "DrainingNode")]}),
        {"metadata": DELETED, "spec": ITS_ID},
    ),
    karpenter_node_claim: obj(
        NODE_CLAIM.api_version,
        NODE_CLAIM.kind,
        "gpu",
        metadata=DELETED,
        status={"nodeName": HERE, "conditions": [condition("Drained", "Unknown")], **ITS_ID},
    ),
    gardener_machine: obj(
        GARDENER_MACHINE.api_version,
        GARDENER_MACHINE.kind,
        "worker",
        {"node": HERE},
        metadata=DELETED,
        spec=ITS_ID,
        status={"lastOperation": {"description": "Drain failed. Initiate node drain"}},
    ),
}


@pytest.mark.parametrize("module", DRAINING, ids=lambda module: module.CHECK.id)
@pytest.mark.parametrize(("provider_id", "is_its_node"), [("cloud://1", True), ("cloud://of-another-cluster", False)])
def test_a_machine_that_waits_for_the_drain_gives_its_cause(module, provider_id, is_its_node):
    around = cordoned(providerID=provider_id), member(), exhausted(expected=1)
    (found,) = due_findings(module.CHECK, DRAINING[module], *around, now=NOW)
    assert ("keep-db" in found.evidence, "patch pdb" in found.remedy) == (is_its_node, is_its_node)


def test_a_machine_is_reported_without_that_cause_to_whoever_may_not_read_it(space, closed, stage):
    space.create(member(), budget(minAvailable=1))
    made = stage(
        union(DRAINING[openshift_machine], {"metadata": {"finalizers": ["machine.openshift.io/drain"]}}), space.name
    )
    space.kubectl("delete", "--wait=false", manifest=made)
    wait_for(lambda: "keep-db" in findings(space, "openshift-machine")[0]["evidence"], "the cause")
    reader = space.user("reader", ("*", "namespaces nodes machines", "get list"), cluster_wide=True)
    (found,) = findings(space, "openshift-machine", kubeconfig=reader)
    assert found["reason"] == "deleting" and "keep-db" not in found["evidence"]


def test_all_is_well_while_the_drain_waits_for_a_replacement_that_has_just_started(space, closed):
    space.create(member(), member("db-1", ELSEWHERE, ready=False, at=soon(0)), budget(minAvailable=1))
    wait_for_budgets(space)
    assert not can_be_evicted(space)
    assert space.unstuck("audit", f"--check={CHECK}", "--after=0s").stdout.startswith("All is well")
