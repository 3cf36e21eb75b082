"""`decide`, held to its promises."""

import base64
import itertools
import json
from collections import Counter

import jsonpatch
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.sets import claim, db, sized
from tests.support.strategies import pairs, world
from unstuck.changes.deciding import rewrite
from unstuck.changes.deciding.decision import MOVING, RENAMING, RESTARTING, STOPPING, Effect, Verdict
from unstuck.changes.deciding.facts import FactNeeded, Facts
from unstuck.changes.statefulsets.rules import differences
from unstuck.changes.statefulsets.rules.decide import decide
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Accept, Mode
from unstuck.kube import statefulset
from unstuck.kube.claims import CLASS_ANNOTATION, Claim
from unstuck.kube.objects import TEMPLATE, TEMPLATE_LABELS, format_time, with_annotation, with_value
from unstuck.kube.statefulset import FROZEN
from webhook import review

NOW = 1_800_000_000
acceptances = st.sets(st.sampled_from(list(Accept)))


def ask(old, new, accept=(), facts=None, config=None, now=NOW):
    old = with_value(old, ("metadata", "uid"), "uid-1")
    new = with_value(with_annotation(new, annotations.ACCEPT, ", ".join(accept) or None), ("metadata", "uid"), "uid-1")
    return decide(old, new, facts or world(old), Config.model_validate(config or {}), now)


def assert_reached(reached, *cases):
    """A property that is asserted under a condition proves nothing unless some example met that condition."""
    missed = [case for case in cases if not reached[case]]
    assert not missed, f"no example reached {missed}, only {reached}"


@given(pairs())
def test_what_kubernetes_accepts_passes_untouched_and_needs_no_facts(pair):
    old, new = pair
    for key in statefulset.FROZEN:
        new = with_value(new, ("spec", key), old["spec"].get(key))
    new = json.loads(json.dumps(new).replace('"1Gi"', '"1024Mi"'))
    decision = ask(old, new, facts=Facts())
    assert (decision.verdict, decision.admitted, decision.warnings) == (Verdict.ALLOW, None, ())


def test_a_rewrite_is_legal_and_its_pending_change_is_the_manifest():
    reached = Counter()

    @given(pairs(), acceptances)
    def check(pair, accept):
        old, new = pair
        decision = ask(old, new, accept)
        if decision.verdict is not Verdict.REWRITE:
            return
        admitted = decision.admitted
        pending = stored.pending_of(admitted)
        reached[rewrite.deferred_path(pending)] += 1
        assert not differences.between(old, admitted)
        assert pending.applied_to(admitted, FROZEN)["spec"] == new["spec"]
        patch = json.loads(base64.b64decode(review.rewrite(new, admitted, ())["patch"]))
        assert jsonpatch.apply_patch(new, patch) == admitted
        assert ask(admitted, new, accept, Facts(namespace_mode=Mode.FIX, minor=31)).admitted == admitted

    check()
    assert_reached(reached, None, TEMPLATE, TEMPLATE_LABELS)


def test_no_data_goes_and_no_pod_restarts_unaccepted():
    reached = Counter()

    # Few generated pairs change a class and nothing else that needs an acceptance.
    @example((db(), db(claim(storageClassName="fixed"))), {Accept.RESTART_PODS}, False)
    @example((db(), db(claim(storageClassName="fixed"))), set(Accept), True)
    @given(pairs(), acceptances, st.booleans())
    def check(pair, accept, bound):
        old, new = pair
        decision = ask(old, new, accept, world(old, bound))
        effects = {ruling.effect for ruling in decision.rulings}
        drops = not statefulset.templates_by_name(old).keys() <= statefulset.templates_by_name(new).keys()
        if effects & RESTARTING:
            reached["restart", decision.verdict] += 1
        if drops:
            reached["drop", decision.verdict] += 1
        if decision.verdict is not Verdict.REWRITE:
            return
        if any(ruling.difference.change is differences.Change.STORAGE_CLASS for ruling in decision.rulings) and bound:
            reached["another class for bound claims"] += 1
        if Effect.REMAKE in effects:
            reached["remake"] += 1
            assert not bound
        if effects & MOVING:
            assert Accept.MOVE_DATA in accept
        if drops and not effects & RENAMING:
            assert Accept.LEAVE_DATA in accept
        if effects & STOPPING:
            assert accept & {Accept.RESTART_PODS, Accept.LEAVE_DATA, Accept.MOVE_DATA}
        else:
            reached["no restart"] += 1
            assert decision.admitted["spec"]["template"] == new["spec"]["template"]

    check()
    assert_reached(reached, "remake", "another class for bound claims", "no restart")
    assert_reached(reached, *itertools.product(("restart", "drop"), (Verdict.REWRITE, Verdict.REFUSE)))


def test_what_was_admitted_can_be_rolled_back_within_the_window():
    reached = Counter()

    @given(pairs())
    def check(pair):
        old, new = pair
        previous = stored.Previous(fields=statefulset.fingerprint(old), at=format_time(NOW))
        live = with_annotation(new, annotations.PREVIOUS, stored.encode(previous))
        without_window = ask(new, old).verdict
        reached[without_window] += 1
        assert ask(live, old, now=NOW + 86399).verdict is not Verdict.REFUSE
        assert ask(live, old, now=NOW + 86400).verdict is without_window

    check()
    assert_reached(reached, Verdict.REFUSE)


def test_a_refusal_lists_every_difference_and_never_invites_a_forced_delete():
    reached = Counter()

    @given(pairs())
    def check(pair):
        old, new = pair
        decision = ask(old, new)
        if decision.verdict is not Verdict.REFUSE:
            return
        found = differences.between(old, new)
        reached[decision.status] += 1
        reached["several differences"] += len(found) > 1
        reached["a value that says immutable"] += any("immutable" in f"{one.old}{one.new}" for one in found)
        assert found and all(difference.field in decision.message for difference in found)
        assert len(decision.causes) == len(decision.differences)
        assert "immutable" not in decision.message + str(decision.causes)
        assert decision.status == (403 if any(map(statefulset.deletes_claims, pair)) else 422)
        accept = decision.message.rpartition("accept=")[2].split(",")
        assert ask(old, new, accept).verdict is Verdict.REWRITE

    check()
    assert_reached(reached, 403, 422, "several differences", "a value that says immutable")


SHARED = {"volumes": [{"name": "old", "persistentVolumeClaim": {"claimName": "shared"}}], "mounts": {"old": "/data/"}}
BETA = CLASS_ANNOTATION


@pytest.mark.parametrize(
    ("old", "new", "change", "needs"),
    [
        (db(None, **SHARED), db(), "add-claim", Accept.LEAVE_DATA),
        (db(None, **SHARED), db(claim("old"), mounts={}), "add-claim", Accept.LEAVE_DATA),
        (db(), db(claim(), claim("wal"), mounts={"data": "/data", "wal": "/data/wal"}), "add-claim", Accept.LEAVE_DATA),
        (
            db(),
            db(claim(), claim("wal"), mounts={"data": "/data", "wal": "/data-wal"}),
            "add-claim",
            Accept.RESTART_PODS,
        ),
        (db(), db(claim(annotations={BETA: "fixed"})), "storage-class", Accept.NEW_CLAIMS_ONLY),
        (db(), db(claim(storageClassName="")), "storage-class", Accept.NEW_CLAIMS_ONLY),
        (db(), db(claim(volumeMode="Block")), "claim-spec", Accept.NEW_CLAIMS_ONLY),
        (db(), sized("1G"), "shrink", Accept.NEW_CLAIMS_ONLY),
        (db(), sized("1.5Gi"), "grow", None),
    ],
)
def test_the_row_that_counts(old, new, change, needs):
    (ruling,) = ask(old, new).rulings
    assert (ruling.difference.change, ruling.needs) == (change, needs)


def test_a_claim_that_is_large_enough_needs_no_class_that_expands():
    old, new = db(claim(storageClassName="fixed")), db(claim(size="2Gi", storageClassName="fixed"))
    large, other_set = Claim("data-db-7", 1000 << 31, "fixed", True, True), Claim("data-db-x-0", 1, "fixed", True, True)
    assert ask(old, new, facts=world(old, claims=(large, other_set))).verdict is Verdict.REWRITE


@pytest.mark.parametrize("spec", [{"volumeName": "pv"}, {"dataSource": {"name": "snapshot"}}])
def test_an_unbound_claim_with_a_source_is_never_made_anew(spec):
    unbound = Claim.of(claim("data-db-0", storageClassName="typo", **spec) | {"status": {"phase": "Pending"}})
    decision = ask(db(claim(storageClassName="typo")), db(), ["restart-pods"], world(db(), claims=(unbound,)))
    assert decision.verdict is Verdict.REFUSE and "new-claims-only" in decision.message


def test_facts_are_asked_for_only_when_the_change_needs_them():
    known = Facts(namespace_mode=Mode.FIX, auditor_leads=True, create_error="")
    assert ask(db(), db(podManagementPolicy="Parallel"), facts=known).verdict is Verdict.REWRITE
    with pytest.raises(FactNeeded) as needed:
        ask(db(), sized("2Gi"), facts=known)
    assert needed.value.name == "claims"


def test_zalandos_sets_are_known_by_label():
    old = with_value(db(), ("metadata", "labels"), {"application": "spilo"})
    assert ask(old, sized("2Gi")).silent
    assert ask(old, sized("2Gi"), config={"statefulsets": {"owners": ["postgresql"]}}).verdict is Verdict.REWRITE


def test_users_text_stays_text_in_a_refusal():
    old = with_value(db(name="db; rm -rf ~"), ("metadata", "namespace"), "shop")
    message = ask(old, db(serviceName="a\n\x1b[2J"), ["restart-pod"]).message
    assert "statefulset 'db; rm -rf ~' " in message and r"a\n\x1b[2J" in message and '"restart-pod" in' in message
