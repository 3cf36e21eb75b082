"""Changes of StatefulSets that depend on their update strategy, on what their PVCs have, or on a quota."""

import json

import pytest

from tests.support.objects import obj
from tests.support.server_version import MINOR, OWN_REFUSAL
from tests.support.sets import DELETING, claim, db, sized
from unstuck.changes.statefulsets.rules import differences
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import condition_of, controller_of, dig, labels_of, uid_of, with_value
from unstuck.kube.resources import CLAIM, NAMESPACE, POD, STATEFUL_SET

pytestmark = [pytest.mark.usefixtures("running"), pytest.mark.oldest]
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
CHART = "helm.sh/chart"
every_policy = pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])


def planned(space, manifest):
    done = space.unstuck("plan", "-f-", "-n", space.name, "-o", "json", stdin=json.dumps(manifest))
    (one,) = json.loads(done.stdout)["statefulsets"]
    return one["verdict"], [change["change"] for change in one["changes"]], one["restartsPods"]


def of_claims(space, read):
    return {read(one) for one in space.api.select(CLAIM, space.name)}


def annotate_claims(space, notes):
    for name in space.claims():
        space.api.patch(CLAIM, space.name, name, {"metadata": {"annotations": notes}})


@every_policy
def test_under_on_delete_a_new_selector_restarts_no_pod_and_needs_no_acceptance(space, policy):
    spec = {"podManagementPolicy": policy, **ON_DELETE}
    space.start(db(labels={"app": "db", CHART: "db-1.0.0"}, **spec))
    pods, after = space.pods(), db(image="db:2", **spec)
    after["spec"]["template"]["metadata"]["labels"][CHART] = "db-1.1.0"
    assert planned(space, after) == ("rewrite", ["selector"], False)
    assert "none restarts" in space.apply(after).stderr
    live = space.settle()
    assert not differences.between(live, after) and space.pods() == pods
    for pod in space.api.select(POD, space.name):
        assert controller_of(pod)["uid"] == uid_of(live) and labels_of(pod)[CHART] == "db-1.0.0"


REPLACING = {
    # the claims before, what else the new spec has, and the acceptance
    "first-claim": ([None], {}, "restart-pods"),
    "dropped-claim": ([claim(), claim("wal")], {}, "leave-data"),
    "service-name": ([claim()], {"serviceName": "headless"}, "restart-pods"),
}


@every_policy
@pytest.mark.parametrize("case", REPLACING)
def test_under_on_delete_each_pod_is_awaited_before_the_next_is_replaced(space, policy, case):
    """As for Vault, a new pod is ready only once somebody has seen to it."""
    (had, more, accept), spec = REPLACING[case], {"podManagementPolicy": policy, **ON_DELETE}
    space.start(db(*had, **spec))
    pods = space.pods()
    after = with_value(db(**spec, **more), ("spec", "template", "metadata", "annotations"), {"stand-in/unready": "yes"})
    assert accept in space.apply(after, check=False).stderr
    space.accept(accept)

    def replaced():
        return {name for name, uid in space.pods().items() if uid != pods[name]}

    with space.counting_down_pods() as down:
        space.apply(after)
        (first,) = wait_for(replaced, "a new pod")
        space.event("ChangeWaiting", f"the pod {first} is not available")
        assert replaced() == {first}
        space.set_ready(first, True)
        (second,) = wait_for(lambda: replaced() - {first}, "the other new pod")
        space.set_ready(second, True)
        live = space.settle()
    assert max(down) == 1 and not differences.between(live, after)
    for pod in space.api.select(POD, space.name):
        assert pod["spec"]["subdomain"] == after["spec"]["serviceName"]
        assert [one["name"] for one in pod["spec"]["volumes"] if "persistentVolumeClaim" in one] == ["data"]


def test_an_attributes_class_reaches_existing_claims_and_is_never_cleared(space):
    def of(name):
        return db(claim(volumeAttributesClassName=name))

    space.start(db())
    pods, claims, served = space.pods(), space.claims(), MINOR >= 34
    assert planned(space, of("quick")) == ("rewrite", ["attributes-class"], False)
    for manifest, has in ((of("quick"), "quick"), (of("quicker"), "quicker"), (db(), "quicker")):
        space.apply(manifest)
        assert not differences.between(space.settle(), manifest)
        assert of_claims(space, lambda one: one["spec"].get("volumeAttributesClassName")) == {has if served else None}
    assert served or space.event("ChangeApplied", "attributes classes switched off")
    assert (space.pods(), space.claims()) == (pods, claims)


def test_a_new_data_source_needs_no_acceptance_once_every_claim_is_bound(space):
    def restored_from(snapshot, **more):
        source = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": snapshot}
        return db(claim(dataSource=source), **more)

    space.start(restored_from("monday"))
    pods, claims = space.pods(), space.claims()
    for manifest in (restored_from("tuesday"), db()):
        space.apply(manifest)
        assert not differences.between(space.settle(), manifest)
    assert (space.pods(), space.claims()) == (pods, claims)
    space.create(obj("v1", "PersistentVolumeClaim", "data-db-2", spec=claim(storageClassName="none")["spec"]))
    refusal = space.apply(restored_from("friday"), check=False).stderr
    assert "data-db-2 is not bound yet" in refusal and "new-claims-only" in refusal


@pytest.mark.parametrize("rolled_back", [False, True])
def test_a_size_that_the_driver_refused_can_be_corrected(space, rolled_back):
    space.start(sized("10Gi"))
    pods = space.pods()
    annotate_claims(space, {"stand-in/resize": "ControllerResizeError"})
    space.apply(sized("200Ti"))
    space.event("ChangeBlocked", "200Ti", "ControllerResizeError")
    if MINOR < 32:
        refusal = space.apply(sized("20Gi"), check=False).stderr
        assert "does not let a claim ask for less" in refusal and "new-claims-only" in refusal
        return
    if rolled_back:
        assert "only to a size above" in space.apply(sized("10240Mi", serviceName="x"), check=False).stderr
        space.apply(sized("10Gi"))
        space.settle()
    space.apply(sized("20Gi"))
    wait_for(lambda: of_claims(space, requested_size) == {"20Gi"}, "the claims to ask for less")
    annotate_claims(space, {"stand-in/resize": None})
    assert not differences.between(space.settle(), sized("20Gi")) and space.pods() == pods
    assert of_claims(space, lambda one: dig(one, "status", "capacity", "storage")) == {"20Gi"}
    assert not any(of_claims(space, lambda one: bool(condition_of(one, "ControllerResizeError"))))


def test_a_full_quota_of_sets_does_not_stand_in_the_way_but_an_exceeded_one_does(space):
    def limit_to(number):
        name, hard = f"most-{number}", {"count/statefulsets.apps": str(number)}
        quota = space.create(obj("v1", "ResourceQuota", name, spec={"hard": hard}))
        wait_for(lambda: dig(space.get(quota), "status", "used"), "the quota to count")

    space.start(db())
    pods = space.pods()
    limit_to(1)
    space.apply(sized("2Gi"))
    assert not differences.between(space.settle(), sized("2Gi")) and space.pods() == pods
    limit_to(0)
    assert "exceeded quota" in space.apply(sized("3Gi"), check=False).stderr


def test_an_operator_gets_kubernetes_own_refusal_and_every_obstacle(space):
    owner = space.create(obj("v1", "ConfigMap", "db"))
    tie = {"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "uid": uid_of(owner), "controller": True}
    space.start(db(**DELETING))
    partitioned = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
    space.api.patch(STATEFUL_SET, space.name, "db", {"metadata": {"ownerReferences": [tie]}, "spec": partitioned})
    after = sized("5Gi", serviceName="x", podManagementPolicy="Parallel", minReadySeconds=-1, **DELETING)
    ours = space.apply(after, check=False).stderr
    assert 'The StatefulSet "db" is invalid' in ours
    for said in (
        "1Gi to 5Gi",
        '"ConfigMap"',
        "statefulsets.owners",
        "partitioned",
        "minReadySeconds: Inv",
        "restart-pods",
    ):
        assert said in ours
    space.api.patch(NAMESPACE, "", space.name, {"metadata": {"annotations": {annotations.MODE: "off"}}})
    plain = space.apply(sized("5Gi", **DELETING), check=False).stderr
    assert "owners" not in plain and OWN_REFUSAL in plain
    # From 1.37 on the API server has other words. Ours stay those that operators have long looked for.
    earlier = plain[plain.index("spec: Forbidden") :].strip() if MINOR < 37 else "spec: Forbidden: updates to stateful"
    assert earlier in ours
