"""A set whose operator has the Prometheus Operator's rights, and writes as that does: whole, and again at once."""

import pytest

from tests.support.objects import obj
from tests.support.sets import DELETING, claim, db, sized
from tests.support.space import repeatedly
from tests.support.strategies import world
from unstuck.changes.deciding.decision import Verdict
from unstuck.changes.statefulsets.rules.decide import decide
from unstuck.config.model import Config
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.claims import requested_size
from unstuck.kube.client import unless
from unstuck.kube.objects import annotations_of, dig, union
from unstuck.kube.resources import CLAIM, STATEFUL_SET
from unstuck.kube.statefulset import deletes_claims

RIGHTS = (("apps", "statefulsets", "*"), ("", "pods", "list delete"))


def owned(manifest, kind="Prometheus", api_version="monitoring.coreos.com/v1", uid="1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": "main", "uid": uid, "controller": True}
    return union(manifest, {"metadata": {"ownerReferences": [owner]}})


@pytest.mark.parametrize(
    ("owners", "after", "facts", "status"),
    [
        (None, sized("2Gi", **DELETING), {}, 200),
        (None, db(serviceName="x", **DELETING), {}, 422),  # although the config accepts that for every set
        (["Prometheus"], db(serviceName="x", **DELETING), {}, 200),
        ([], sized("2Gi", **DELETING), {}, 422),
        (["Prometheus"], sized("512Mi", **DELETING), {}, 422),
        (None, sized("2Gi", **DELETING), {"auditor_leads": False}, 422),
        (None, sized("2Gi", **DELETING), {"missing_rights": "It may not."}, 422),
    ],
)
def test_whatever_is_not_carried_out_gets_kubernetes_status(owners, after, facts, status):
    config = {"statefulsets": {"accept": ["restart-pods"]} | ({} if owners is None else {"owners": owners})}
    old = owned(db(**DELETING))
    decision = decide(old, owned(after), world(old, **facts), Config.model_validate(config), 0)
    assert decision.status == status and (decision.verdict is Verdict.REWRITE) == (status == 200)
    assert ("updates to statefulset spec" in decision.message) == (status == 422)


def test_its_claims_grow_and_no_pod_restarts_although_it_may_not_patch_them(space, plant):
    plant.run({"statefulsets": {"owners": ["ConfigMap"]}})
    uid = space.create(obj("v1", "ConfigMap", "main"))["metadata"]["uid"]
    manifests = [owned(sized(size, **DELETING), "ConfigMap", "v1", uid) for size in ("1Gi", "2Gi")]
    space.start(manifests[0])
    pods, claims, user = space.pods(), space.claims(), f"--kubeconfig={space.user('operator', *RIGHTS)}"

    def whole(manifest):
        live = space.live()
        kept = {"annotations": annotations_of(live), "resourceVersion": dig(live, "metadata", "resourceVersion")}
        return union(manifest, {"metadata": kept}) if live else None

    def reconcile():
        if (live := space.live()) and not deletes_claims(live) and (body := whole(manifests[1])):
            with unless(404, 409, 429):
                path = STATEFUL_SET.path(space.name, "db")
                space.api.call(space.api.kube.request("PUT", path, body, {"fieldManager": "operator"}))

    def replace(manifest):
        done = space.kubectl(user, "replace", "--field-manager=operator", manifest=whole(manifest), check=False)
        return "has been modified" not in done.stderr and "cannot get" not in done.stderr and done

    with repeatedly(reconcile) as results:
        assert wait_for(lambda: replace(manifests[1]), "the operator's update").returncode == 0
        assert deletes_claims(space.settle())
    assert not any(results) and (space.pods(), space.claims()) == (pods, claims)
    assert {requested_size(one) for one in space.api.select(CLAIM, space.name)} == {"2Gi"}
    renamed = owned(db(claim(size="2Gi"), serviceName="x", **DELETING), "ConfigMap", "v1", uid)
    assert "is invalid" in wait_for(lambda: replace(renamed), "the operator's update").stderr
