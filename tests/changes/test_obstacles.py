"""What a refusal says stands in the way, and what an admitted change promises."""

import pytest

from tests.changes.statefulsets.test_decide import ask
from tests.support.sets import DELETING, claim, db, sized
from tests.support.strategies import world
from unstuck.changes.deciding.decision import Effect, Verdict
from unstuck.formats.annotations import Accept
from unstuck.kube.claims import Claim
from unstuck.kube.objects import quantity, with_value

PARTITIONED = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}


def test_a_refusal_names_every_obstacle_and_ends_with_the_command():
    old = db()
    new = with_value(db(serviceName="x", **PARTITIONED), ("metadata", "finalizers"), ["example.com/keep"])
    facts = world(old, auditor_leads=False, create_error="no such policy", missing_rights="Ada may not.")
    decision = ask(old, new, facts=facts)
    for text in (decision.message, decision.causes[-1].text):
        assert all(word in text for word in ("example.com/keep", "partitioned", "Lease", "no such policy", "Ada may"))
        assert text.endswith("accept=restart-pods")


@pytest.mark.parametrize("limit_frozen", [False, True])
def test_an_operator_gets_a_422_with_kubernetes_sentence_even_where_claims_go_with_the_set(limit_frozen):
    owner = [{"kind": "Cache", "controller": True}]
    old = with_value(db(updateStrategy={"type": "OnDelete"}, **DELETING), ("metadata", "ownerReferences"), owner)
    decision = ask(old, sized("5Gi", **DELETING), facts=world(old, minor=31 if limit_frozen else 32))
    assert decision.status == 422 and decision.causes[0].field == "spec"
    assert decision.message.startswith('StatefulSet.apps "db" is invalid: spec: Forbidden: updates to statefulset spec')
    assert ("revisionHistoryLimit" in decision.message) != limit_frozen
    assert all(word in decision.message for word in ('"data"', "1Gi", "5Gi", "Cache", "statefulsets.owners"))


def test_a_strategy_that_is_not_known_is_an_obstacle_even_to_a_growth():
    decision = ask(db(), sized("2Gi", updateStrategy={"type": "Recreate"}))
    assert decision.verdict is Verdict.REFUSE and 'spec.updateStrategy is "Recreate"' in decision.message


@pytest.mark.parametrize(("most", "says"), [(None, "one"), (1, "one"), (3, "up to 3"), ("50%", "up to 50%")])
@pytest.mark.parametrize("change", [{"serviceName": "x"}, {"volumeClaimTemplates": []}])
def test_one_at_a_time_is_promised_only_where_it_is_true(most, says, change):
    new = db(updateStrategy={"rollingUpdate": {"maxUnavailable": most}}, **change)
    assert f"{says} at a time" in ask(db(), new, ["leave-data"]).warnings[0]
    assert says == "one" or "one at a time" not in ask(db(), new).message


def asking(size, has, storage_class="standard"):
    raw = claim("data-db-0", size, storageClassName=storage_class)
    return Claim.of(raw | {"status": {"phase": "Bound", "capacity": {"storage": has}}})


@pytest.mark.parametrize(
    ("claims", "error", "why"),
    [
        ([asking("200Ti", "10Gi")], "", None),
        ([asking("200Ti", "10Gi"), asking("10Gi", "10Gi")], "", None),
        ([asking("200Ti", "10Gi"), asking("10Gi", "10Gi", "fixed")], "", "does not allow volume expansion"),
        ([asking("200Ti", "10Gi"), asking("200Ti", "200Ti")], "", "volumes only grow"),
        ([asking("200Ti", "30Gi")], "", "volumes only grow"),
        ([asking("200Ti", "20Gi")], "", "only to a size above"),
        ([asking("200Ti", "10Gi")], "not on this version", "not on this version"),
        ([Claim("data-db-0", quantity("200Ti"), "standard", False, False)], "", "volumes only grow"),
        ([], "", "volumes only grow"),
    ],
)
def test_a_request_is_lowered_only_above_what_every_claim_has(claims, error, why):
    old = sized("200Ti")
    (ruling,) = ask(old, sized("20Gi"), facts=world(old, claims=tuple(claims), lowering_error=error)).rulings
    assert (ruling.needs, ruling.effect) == ((Accept.NEW_CLAIMS_ONLY, Effect.NEW_ONLY) if why else (None, Effect.LOWER))
    assert (why or "") in ruling.why


def test_no_request_is_lowered_in_an_update_that_is_for_new_claims_only():
    old, new = sized("200Ti"), db(claim(size="20Gi", volumeMode="Block"))
    facts = world(old, claims=(asking("200Ti", "10Gi"),), lowering_error="")
    assert {ruling.effect for ruling in ask(old, new, facts=facts).rulings} == {Effect.NEW_ONLY}


@pytest.mark.parametrize(
    "spec", [{"dataSource": {"name": "a"}}, {"dataSourceRef": {"name": "a"}}, {"selector": {"matchLabels": {"a": "b"}}}]
)
@pytest.mark.parametrize("bound", [False, True])
def test_what_only_fills_a_claim_changes_freely_once_all_are_bound(spec, bound):
    assert (ask(db(), db(claim(**spec)), facts=world(db(), bound)).verdict is Verdict.REWRITE) == bound
