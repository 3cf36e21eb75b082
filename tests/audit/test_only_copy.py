"""Which volumes may be the only copy of their data, and what the expiry does about the others."""

import json

import pytest

from tests.support.chart import rendered
from tests.support.objects import LONG_AGO, obj
from tests.support.old_volumes import MADE, MOVED, NAME, claim, old, volume
from unstuck.audit import evaluation
from unstuck.audit.cache import Cache
from unstuck.audit.checks import CHECKS, orphaned_claim
from unstuck.audit.feeds import feeds_of
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES
from unstuck.audit.only_copy import Evidence, judge
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import By, mark_for
from unstuck.kube.objects import annotations_of, name_of, namespace_of, union, with_annotation, with_value

COPY, MOVE = volume("pvc-b"), [old(), volume("pvc-b"), claim()]
GOING = {"deletionTimestamp": LONG_AGO}
PRUNED = {"kept": stored.Kept("StatefulSet", "db", stored.Keeping.LEFT)}
TWICE = [old(), old("pvc-b", "pvc-c"), volume("pvc-c", created=MOVED + 9), claim(on="pvc-c")]


def assessed(first, *others, journals=()):
    volumes = {name_of(one): VOLUMES.compact(one) for one in (first, *others) if not namespace_of(one)}
    claims = {name_of(one): CLAIMS.compact(one) for one in others if namespace_of(one)}
    naming, marks = {one.volume: one.name for one in claims.values()}, {one.move for one in claims.values()}
    return judge(volumes[name_of(first)], Evidence(volumes.get, claims.get, naming, marks, journals))


HAS_A_COPY = {
    "moved once": MOVE,
    "moved twice": TWICE,
    "renamed since": [old(), volume("pvc-b", "store-db-0"), claim("store-db-0")],
    "onto an older local disk": [old(to="disk-1"), volume("disk-1", created=MADE - 1), claim(on="disk-1")],
    "beside another set's move": [*MOVE, claim("x-new", "", labels={annotations.MOVE: mark_for("web")})],
}
IN_DOUBT = {
    "orphaned, and nothing was copied": [old(to=""), COPY, claim()],
    "pruned or deleted": [old(to="", record=PRUNED)],
    "its copy pvc-b is gone": [old(), claim()],
    "its copy pvc-c is gone": [old(), old("pvc-b", "pvc-c")],
    "its copy pvc-a is gone": [old(), old("pvc-b", "pvc-a")],
    "its copy pvc-b is being deleted": [old(), volume("pvc-b", metadata=GOING), claim()],
    "the claim of its copy pvc-b is gone": [old(), volume("pvc-b", phase="Released")],
    "of its copy pvc-b is gone": [old(), volume("pvc-b", phase="Released", uid="earlier"), claim(on="pvc-empty")],
    "claim of its copy pvc-b": [old(), old("pvc-b", "")],
    "the claim of its copy": [old(), volume("pvc-b", spec={"claimRef": {"namespace": "other"}}), claim()],
    f"the claim {NAME} is being deleted": [old(), COPY, claim(**GOING)],
    "is not bound to it": [old(), COPY, claim(phase="Lost")],
    "may have been written to": [old(uid="restored"), COPY, claim()],
    "has been restored": [old(phase="Bound", claim="look", uid="look-uid"), claim("look", "pvc-a"), COPY, claim()],
    "the claim look names it": [*MOVE, claim("look", "pvc-a", "Pending")],
    "was made after that": [old(to="disk-1"), volume("disk-1", created=MOVED + 1), claim(on="disk-1")],
    "may not have its data": [old(record={"name_reused": True}), COPY, claim()],
    "has taken its place": [old(), volume("pvc-b", created=MADE - 1), claim()],
    "format version 2": [with_annotation(old(), annotations.SET_ASIDE, '{"version":2}'), COPY, claim()],
}
STAGING = {"labels": {annotations.MOVE: mark_for("db", By.COMMAND)}}
UNDER_WAY = {
    "before the swap": [old(phase="Bound"), volume("pvc-b", "x-new"), claim("x-new", **STAGING)],
    "with the copy still staged": [old(), volume("pvc-b", "x-new"), claim("x-new", **STAGING)],
    "being handed back": [with_annotation(old(), annotations.RECLAIM_POLICY, "Delete"), COPY, claim()],
    "with the copy changing hands": [old(), with_annotation(COPY, annotations.RECLAIM_POLICY, "Delete"), claim()],
    "with its claim held": [old(), COPY, claim(finalizers=[annotations.MOVE])],
    "with other replicas to go": [*MOVE, claim("x-new", "", **STAGING)],
}


@pytest.mark.parametrize("case", HAS_A_COPY)
def test_a_volume_is_spare_while_a_claim_is_bound_to_its_copy(case):
    assert not assessed(*HAS_A_COPY[case]).may_be_only_copy


@pytest.mark.parametrize("why", IN_DOUBT)
def test_any_other_may_be_the_only_copy(why):
    assessment = assessed(*IN_DOUBT[why])
    assert assessment.may_be_only_copy and not assessment.passing and why in assessment.why


@pytest.mark.parametrize("case", UNDER_WAY)
def test_so_may_one_whose_move_has_not_ended(case):
    assessment = assessed(*UNDER_WAY[case])
    assert assessment.may_be_only_copy and assessment.passing


@pytest.mark.parametrize(
    ("journals", "in_doubt"),
    [
        ({("StatefulSet", "db")}, True),
        ({("PersistentVolumeClaim", NAME)}, True),
        (None, True),
        ({("StatefulSet", "web"), ("Deployment", "db")}, False),
    ],
)
def test_an_open_journal_shows_that_a_move_has_not_ended(journals, in_doubt):
    assert assessed(*MOVE, journals=journals).may_be_only_copy == in_doubt


def findings(objects, config):
    check, config = orphaned_claim.CHECK, Config.model_validate(config)
    cache = Cache(evaluation.inputs_of(check, config))
    for feed in feeds_of(cache):
        for one in (one for one in objects if one["kind"] == feed.selection.resource.kind):
            feed.put((namespace_of(one), name_of(one)), one)
    return evaluation.run(check, cache, "shop", config, MOVED)[0]


def on_volumes(objects, config):
    return [one for one in findings(objects, config) if one.target.resource.kind == "PersistentVolume"]


WEEK = {"moves": {"keepOldFor": "7d"}}


def own(**settings):
    return {"checks": {"orphaned-claim": settings}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, []),
        (WEEK, [(7, True)]),
        (WEEK | own(mode="off", keepFor="1d", namespaces=["other"]), [(7, True)]),
        (WEEK | {"mode": "report"}, [(7, False)]),
        (WEEK | {"mode": "off"}, []),
        (WEEK | {"excludeNamespaces": ["sh*"]}, []),
        (own(keepFor="1d"), [(1, False)]),
        (own(keepFor="1d", mode="fix"), [(1, True)]),
        (own(keepFor="1d", mode="fix", namespaces=["other"]), [(1, False)]),
        (own(keepFor="1d", mode="fix") | {"moves": {"keepOldFor": None}}, [(1, True)]),
        (own(keepFor="1d", mode="fix") | {"moves": {"keepOldFor": "forever"}}, []),
    ],
)
def test_keep_old_for_needs_no_mode_of_the_check_but_keep_for_does(config, expected):
    assert [((one.since - MOVED) / 86400, one.will_fix) for one in on_volumes(MOVE, config)] == expected


def test_keep_old_for_has_nothing_else_fixed():
    orphan = [claim("data-old-0", "pvc-o", labels={"app": "old"}), volume("pvc-o", "data-old-0"), old("pvc-x", "")]
    found = findings(orphan, WEEK | own(keepFor="0s"))
    assert {(one.reason, one.will_fix) for one in found} == {("creator-gone", False), ("expired", False)}
    assert findings(orphan, WEEK | own(mode="off", keepFor="0s")) == []


@pytest.mark.parametrize("annotated", range(4), ids=["volume", "copy", "claim", "namespace"])
def test_an_annotation_holds_the_expiry_back(annotated):
    objects = [*MOVE, union(obj("v1", "Namespace", "shop"), {"metadata": COPY["metadata"] | {"name": "shop"}})]
    objects[annotated] = with_annotation(objects[annotated], annotations.MODE, "report")
    assert [one.will_fix for one in on_volumes(objects, WEEK)] == [annotated == 1]


@pytest.mark.parametrize("case", [*IN_DOUBT.values(), *UNDER_WAY.values()], ids=[*IN_DOUBT, *UNDER_WAY])
def test_no_old_volume_expires_that_may_be_the_only_copy(case):
    assert not [one for one in on_volumes(case, WEEK) if one.will_fix]


@pytest.mark.parametrize(
    ("objects", "reason", "remedy"),
    [
        ([old()], "only-copy", "unstuck free pv/pvc-a"),
        ([old(record={"reclaim_policy": "Retain"}), COPY, claim()], "retained", "unstuck free pv/pvc-a"),
        ([old(metadata=GOING), COPY, claim()], "cannot-free", "leaves the disk"),
        ([with_value(old(), ("spec", stored.POLICY), "Delete"), COPY, claim()], "not-freed", "describe pv pvc-a"),
    ],
)
def test_a_volume_that_stays_past_its_time_is_reported_with_why(objects, reason, remedy):
    (found,) = on_volumes(objects, WEEK | own(mode="fix"))
    assert (found.reason, found.fix) == (reason, None) and remedy in found.remedy


@pytest.mark.parametrize(("record", "passed_on"), [({}, ["pvc-c"]), ({"name_reused": True}, [])])
def test_a_volume_in_the_middle_of_a_chain_passes_its_copy_on_before_it_goes(record, passed_on):
    (middle,) = (one for one in on_volumes([old(record=record), *TWICE[1:]], WEEK) if one.target.name == "pvc-b")
    *earlier, last = middle.fix.writes
    assert [json.loads(annotations_of(one.patch)[annotations.SET_ASIDE])["movedTo"] for one in earlier] == passed_on
    assert last.ref == middle.target and last.ref.version


@pytest.mark.parametrize(
    ("config", "verbs"),
    [
        (WEEK, {"get", "list", "watch", "patch"}),
        ({"moves": {"keepOldFor": 0}}, {"get", "list", "watch", "patch"}),
        (WEEK | {"mode": "report"}, {"list", "watch"}),
        ({"moves": {"keepOldFor": "forever"}}, set()),
    ],
)
def test_the_chart_grants_what_keep_old_for_needs_and_no_write_to_claims(config, verbs):
    all_off = {"statefulsets": {"mode": "off"}, "checks": {check.id: {"mode": "off"} for check in CHECKS}}
    rules = rendered("ClusterRole", {"config": all_off | config})["rules"]
    on_volumes, on_claims = (
        {verb for rule in rules if resource in rule["resources"] for verb in rule["verbs"]}
        for resource in ("persistentvolumes", "persistentvolumeclaims")
    )
    assert (on_volumes, on_claims) == (verbs, verbs & {"list", "watch"})
