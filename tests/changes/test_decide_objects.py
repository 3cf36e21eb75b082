"""The decision on an update of a plain claim, a Job or a Service. No cluster is needed."""

from dataclasses import replace

import pytest

from tests.support.moves import MOVE
from tests.support.plain import RECREATE, job, service, smaller, uploads
from unstuck.changes.deciding.decision import Request
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.kinds import KINDS
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Mode
from unstuck.kube.claims import CLASS_ANNOTATION, StorageClasses
from unstuck.kube.objects import canonical, union, with_value

WORLD = Facts(
    namespace_mode=Mode.FIX,
    minor=34,
    classes=StorageClasses(frozenset({"standard"}), "standard"),
    auditor_leads=True,
    create_error="",
    expands=True,
    hindrances=(),
)
STORED = {"metadata": {"namespace": "shop", "uid": "1"}}
BOUND = {"spec": {"volumeName": "pv", "storageClassName": "standard"}, "status": {"phase": "Bound"}}
PENDING = {"status": {"phase": "Pending"}}
SNAPSHOT = {"kind": "VolumeSnapshot", "name": "monday"}
OWNED = {"metadata": {"ownerReferences": [{"kind": "Cluster", "name": "db", "uid": "2", "controller": True}]}}


def bound(claim):
    return union(BOUND, claim)


def decide(old, new, config=None, **facts):
    old, new = (union(one, STORED) for one in (old, new))
    kind = KINDS[old["kind"]]
    return kind.decide(old, new, replace(WORLD, **facts), Config.model_validate(config or {}), 0, Request("kubectl"))


OLD, BY_ANNOTATION = (
    bound(uploads()),
    with_value(bound(uploads(annotations={CLASS_ANNOTATION: "a"})), ("spec", "storageClassName"), None),
)
NAMED = {"kubectl.kubernetes.io/last-applied-configuration": canonical({"spec": {"volumeName": "pv"}})}
CLAIMS = {
    "it grows": (OLD, bound(uploads("2Gi")), {}, "allow", ""),
    "it cannot grow": (OLD, bound(uploads("2Gi")), {"expands": False}, "403", "move-data"),
    "no class is a change": (OLD, bound(uploads(storageClassName="")), {}, "403", 'standard to ""'),
    "an empty volume name": (OLD, bound(uploads(volumeName="")), {}, "kept", "volumeName stays pv"),
    "its data source is left out": (bound(uploads(dataSource=SNAPSHOT)), OLD, {}, "kept", "dataSource"),
    "its class is spelt the old way": (
        OLD,
        bound(uploads(annotations={CLASS_ANNOTATION: "standard"})),
        {},
        "kept",
        "stays",
    ),
    "the old way names another class": (
        BY_ANNOTATION,
        union(BY_ANNOTATION, {"metadata": {"annotations": MOVE | {CLASS_ANNOTATION: "b"}}}),
        {},
        "pending",
        "copied",
    ),
    "other access modes": (
        OLD,
        with_value(bound(uploads(annotations=MOVE)), ("spec", "accessModes"), ["ReadWriteMany"]),
        {},
        "pending",
        "copied",
    ),
    "another data source": (OLD, bound(uploads(annotations=MOVE, dataSource=SNAPSHOT)), {}, "403", "new name"),
    "another volume": (OLD, bound(uploads(annotations=MOVE, volumeName="other")), {}, "403", "new name"),
    "a block volume": (
        bound(uploads(volumeMode="Block")),
        bound(smaller(annotations=MOVE, volumeMode="Block")),
        {},
        "403",
        "block volume",
    ),
    "its manifest names its volume": (OLD, bound(smaller(annotations=MOVE | NAMED)), {}, "403", "names its volume"),
    "no auditor leads": (OLD, bound(smaller(annotations=MOVE)), {"auditor_leads": False}, "403", "Lease"),
    "it never bound": (uploads() | PENDING, smaller() | PENDING, {}, "pending", "never bound"),
    "it waits for its first pod": (
        uploads(storageClassName="standard") | PENDING,
        uploads() | PENDING,
        {},
        "kept",
        "stays standard",
    ),
    "it is being restored": (
        uploads(dataSource=SNAPSHOT) | PENDING,
        smaller(annotations=MOVE, dataSource=SNAPSHOT) | PENDING,
        {},
        "403",
        "may hold data",
    ),
    "an operator owns it": (union(OLD, OWNED), union(bound(smaller()), OWNED), {}, "kubernetes", "Cluster"),
    "an operator's is annotated": (
        union(bound(uploads(annotations=MOVE)), OWNED),
        union(bound(smaller(annotations=MOVE)), OWNED),
        {},
        "pending",
        "copied",
    ),
}


def outcome(decision):
    if decision.silent:
        return "kubernetes"
    if decision.verdict == "rewrite":
        return "pending" if stored.pending_of(decision.admitted) else "kept"
    return "allow" if decision.verdict == "allow" else str(decision.status)


@pytest.mark.parametrize("case", CLAIMS)
def test_each_update_of_a_claim_gets_its_verdict_and_what_is_stored_is_legal(case):
    old, new, facts, expected, says = CLAIMS[case]
    decision = decide(old, new, **facts)
    assert outcome(decision) == expected and says in decision.message
    assert not decision.admitted or decision.admitted["spec"] == old["spec"]
    assert expected != "403" or "immutable" not in decision.message


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (OLD, bound(smaller(annotations=MOVE))),
        (OLD, bound(uploads(volumeName=""))),
        (job(), job("main:2", annotations=RECREATE)),
        (service(clusterIP="10.0.0.1"), service(clusterIP="None", annotations=RECREATE)),
    ],
)
def test_nothing_is_rewritten_in_a_lower_mode_or_for_a_kind_that_is_not_listed(old, new):
    assert decide(old, new).verdict == "rewrite"
    for config in ({"objects": []}, {"statefulsets": {"mode": "off"}}, {"excludeNamespaces": ["sh*"]}):
        assert outcome(decide(old, new, config)) == "kubernetes"
    assert "mode report" in decide(old, new, {"mode": "report"}).message
    assert "mode report" in decide(old, union(new, {"metadata": {"annotations": {annotations.MODE: "report"}}})).message


def test_no_claim_moves_by_an_acceptance_for_sets_or_with_moves_switched_off():
    assert outcome(decide(OLD, bound(smaller()), {"statefulsets": {"accept": ["move-data"]}})) == "403"
    refusal = decide(OLD, bound(smaller(annotations=MOVE)), {"statefulsets": {"moveData": False}})
    assert "moveData is false" in refusal.message and "annotate" not in refusal.message
