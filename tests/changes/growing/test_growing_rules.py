"""What `grow` and the webhook work out without a cluster."""

import re

import pytest

from tests.changes.test_decide_objects import OWNED, bound, decide
from tests.support.moves import MOVE
from tests.support.objects import obj
from tests.support.plain import uploads
from tests.support.sets import claim, db
from unstuck.changes.deciding.decision import Verdict
from unstuck.changes.growing import asking, edits, sizes
from unstuck.changes.growing.choosing import Origin
from unstuck.formats import stored
from unstuck.formats.annotations import GROWN_FROM
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import annotations_of, union
from unstuck.kube.resources import STATEFUL_SET


@pytest.mark.parametrize("size", ["20Gi", "1.5Ti", "500M", "2048Mi"])
def test_a_size_stays_as_it_was_typed(size):
    assert sizes.parse(size) == size


@pytest.mark.parametrize(
    ("size", "says"),
    [
        ("20", "would mean bytes; did you mean 20Gi?"),
        ("20m", "thousandths of a byte"),
        ("20GB", "did you mean 20Gi?"),
        ("2ti", "did you mean 2Ti?"),
        ("+5Gi", "the whole size"),
        ("1.1Gi", "did you mean 1127Mi?"),
        ("0Gi", "no volume can have"),
        ("9999999Pi", "no volume can have"),
        ("9" * 20 + "Pi", "is not a size"),
        ("lots", "is not a size"),
        ("", "is not a size"),
    ],
)
def test_a_doubtful_size_is_refused(size, says):
    with pytest.raises(ValueError, match=re.escape(says)):
        sizes.parse(size)


@pytest.mark.parametrize(
    ("key", "hard", "says"),
    [
        ("requests.storage", "6Gi", ""),
        ("requests.storage", "5Gi", "from 5Gi to 6Gi"),
        ("standard.storageclass.storage.k8s.io/requests.storage", "5Gi", "from 5Gi to 6Gi"),
        ("fixed.storageclass.storage.k8s.io/requests.storage", "1Gi", ""),
    ],
)
def test_a_quota_must_have_room_for_all_claims_together(key, hard, says):
    quota = obj("v1", "ResourceQuota", "disk", status={"hard": {key: hard}, "used": {key: "2Gi"}})
    why = asking.why_no_room([quota], [bound(uploads())] * 2, "3Gi")
    assert says in why and bool(why) == bool(says)


HELM = {"annotations": {"meta.helm.sh/release-name": "shop"}}
PROMETHEUS = {"ownerReferences": [{"kind": "Prometheus", "name": "k8s", "controller": True}]}
ARGO_CD = {"annotations": {"argocd.argoproj.io/tracking-id": "app:apps/StatefulSet:shop/db"}}


@pytest.mark.parametrize(
    ("metadata", "kind", "name", "field", "deployer"),
    [
        ({"labels": {"app.kubernetes.io/instance": "shop"}}, "StatefulSet", "db", "its.path", ""),
        (HELM, "StatefulSet", "db", "its.path", "the Helm release shop"),
        (union(HELM, ARGO_CD), "StatefulSet", "db", "its.path", "the Argo CD Application app"),
        (
            HELM | {"labels": {"helm.toolkit.fluxcd.io/name": "a"}},
            "StatefulSet",
            "db",
            "its.path",
            "the Flux HelmRelease a",
        ),
        (
            HELM | PROMETHEUS,
            "Prometheus",
            "k8s",
            "spec.storage.volumeClaimTemplate.spec.resources.requests.storage",
            "the Helm release shop",
        ),
        ({"labels": {"application": "spilo", "cluster-name": "acid"}}, "postgresql", "acid", "spec.volume.size", ""),
        (OWNED["metadata"], "Cluster", "db", "", ""),
    ],
)
def test_the_edit_is_for_whoever_owns_the_template(metadata, kind, name, field, deployer):
    edit = edits.of(Origin("data", STATEFUL_SET, union(db(), {"metadata": metadata}), "its.path", claim()), "2Gi")
    assert (edit.kind, edit.name, edit.field, edit.deployer) == (kind, name, field, deployer)


def grown(before="2Gi"):
    return bound(uploads("8Gi", annotations={GROWN_FROM: before}))


@pytest.mark.parametrize("notes", [{}, MOVE])
@pytest.mark.parametrize("size", ["2Gi", "2048Mi", "1Gi"])
def test_a_manifest_from_before_the_growth_leaves_the_claim_as_it_is(size, notes):
    decision = decide(grown(), bound(uploads(size, annotations=notes)))
    assert decision.verdict is Verdict.REWRITE and not stored.pending_of(decision.admitted)
    assert requested_size(decision.admitted) == "8Gi" and annotations_of(decision.admitted)[GROWN_FROM] == "2Gi"
    assert "put 8Gi into its manifest" in decision.warnings[-1]


def test_a_move_to_another_class_keeps_the_grown_size():
    decision = decide(grown(), bound(uploads("2Gi", annotations=MOVE, storageClassName="fixed")))
    assert stored.pending_of(decision.admitted).fields == {"storageClassName": "fixed"}


@pytest.mark.parametrize(("old", "size"), [(grown(), "4Gi"), (grown("junk"), "2Gi"), (bound(uploads("8Gi")), "2Gi")])
def test_a_claim_can_still_be_shrunk_on_purpose(old, size):
    assert decide(old, bound(uploads(size, annotations=MOVE))).moves_data
