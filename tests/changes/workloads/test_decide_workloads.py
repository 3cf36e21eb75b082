"""`decide` on a Deployment or a DaemonSet, and the warnings of what a change does to its surroundings."""

import pytest

from tests.support.objects import obj
from tests.support.workloads import ACCEPTED, SORTS, web
from unstuck.changes.deciding import rewrite, side_effects
from unstuck.changes.deciding.decision import Request, Verdict
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.deciding.side_effects import Surroundings
from unstuck.changes.kinds import KINDS
from unstuck.changes.workloads.inquiry import is_rival
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Mode
from unstuck.kube.objects import TEMPLATE, TEMPLATE_LABELS, union, with_annotation

OTHER = {"name": "web"}
KNOWN = {"namespace_mode": Mode.FIX, "auditor_leads": True, "create_error": "", "rivals": ()}


def ask(old, new, config=None, **facts):
    old, new = (union(one, {"metadata": {"uid": "uid-1", "namespace": "shop"}}) for one in (old, new))
    return KINDS[old["kind"]].decide(
        old, new, Facts(**KNOWN | facts), Config.model_validate(config or {}), 0, Request()
    )


@pytest.mark.parametrize(("sort", "held"), [("rolling", TEMPLATE_LABELS), ("recreate", TEMPLATE), ("daemon", TEMPLATE)])
def test_the_stored_workload_keeps_its_selector_and_its_pending_change_is_the_manifest(sort, held):
    old, new = web(sort), web(sort, OTHER, image="web:2", annotations=ACCEPTED)
    admitted = ask(old, new).admitted
    pending = stored.pending_of(admitted)
    assert admitted["spec"]["selector"] == old["spec"]["selector"] and rewrite.deferred_path(pending) == held
    assert admitted["spec"]["template"]["metadata"]["labels"]["app"] == "web"
    assert pending.applied_to(admitted, ["selector"])["spec"] == new["spec"]


@pytest.mark.parametrize("sort", SORTS)
def test_a_legal_update_passes_untouched(sort):
    new = union(web(sort, image="web:2", revisionHistoryLimit=1), {"spec": {"selector": {"matchExpressions": []}}})
    decision = ask(web(sort), new, namespace_mode=None)
    assert (decision.verdict, decision.admitted) == (Verdict.ALLOW, None)


@pytest.mark.parametrize(
    ("config", "verdict", "says"),
    [
        ({}, Verdict.REFUSE, "annotate deployment web"),
        ({"statefulsets": {"accept": ["restart-pods", "leave-data"]}}, Verdict.REFUSE, "annotate deployment web"),
        ({"workloads": {"accept": ["restart-pods"]}}, Verdict.REWRITE, "pods will restart"),
        (
            {"workloads": {"accept": ["restart-pods"]}, "statefulsets": {"mode": "report"}},
            Verdict.REFUSE,
            "mode report",
        ),
        (
            {"workloads": {"accept": ["restart-pods"], "mode": "fix"}, "statefulsets": {"mode": False}},
            Verdict.REWRITE,
            "",
        ),
        ({"workloads": {"accept": ["restart-pods"], "mode": "fix"}, "mode": "report"}, Verdict.REFUSE, "mode report"),
        ({"workloads": {"mode": False}}, Verdict.REFUSE, "Kubernetes will refuse this itself"),
    ],
)
def test_only_an_acceptance_for_workloads_counts_and_the_mode_follows_that_of_statefulsets(config, verdict, says):
    decision = ask(web(), web(selector=OTHER), config)
    assert decision.verdict is verdict and says in decision.message


@pytest.mark.parametrize(
    ("both", "facts", "says"),
    [
        ({"spec": {"paused": True}}, {}, "paused"),
        ({"spec": {"strategy": {"type": "Canary"}}}, {}, '"Canary"'),
        ({"metadata": {"finalizers": ["example.com/keep"]}}, {}, "example.com/keep"),
        ({"metadata": {"ownerReferences": [{"kind": "Shop", "controller": True}]}}, {}, '"Shop"'),
        ({}, {"rivals": ("worker",)}, '"worker"'),
        ({}, {"auditor_leads": False}, "Lease"),
    ],
)
def test_an_obstacle_is_named_after_kubernetes_own_words(both, facts, says):
    decision = ask(union(web(), both), union(web(selector=OTHER, annotations=ACCEPTED), both), **facts)
    assert decision.status == 422 and says in decision.message
    assert decision.message.startswith('Deployment.apps "web" is invalid: spec.selector: Invalid value: {')
    assert decision.causes[0].text.endswith("field is immutable") and decision.causes[0].reason == "FieldValueInvalid"


def test_a_workload_that_is_being_recreated_is_not_offered_up_to_a_forced_apply():
    pending = ask(web(), web(selector=OTHER, annotations=ACCEPTED)).admitted
    decision = ask(
        union(pending, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), web(selector={"a": "b"})
    )
    assert decision.status == 429 and "immutable" not in decision.message


@pytest.mark.parametrize(
    ("theirs", "pending", "rivals"),
    [
        ({"matchLabels": {"app": "web"}}, None, True),
        ({"matchLabels": {"name": "web"}}, None, True),
        ({"matchLabels": {"app": "web", "role": "worker"}}, None, False),
        ({"matchExpressions": [{"key": "role", "operator": "DoesNotExist"}]}, None, True),
        ({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]}, None, False),
        ({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "db"]}]}, None, True),
        ({"matchLabels": {"app": "db"}}, {"matchLabels": {"name": "web"}}, True),
    ],
)
def test_a_rival_is_one_whose_selector_matches_the_pods_before_or_after(theirs, pending, rivals):
    other = {"metadata": {"name": "other", "uid": "uid-2"}, "spec": {"selector": theirs}}
    asked = pending and stored.encode(stored.Pending(uid="uid-2", fields={"selector": pending}))
    assert is_rival(with_annotation(other, annotations.PENDING, asked), web(), web(selector=OTHER)) == rivals


def test_a_rival_is_also_one_that_matches_the_old_version_with_the_new_selectors_labels():
    other = web(name="canary", selector=OTHER | {"version": "1"})
    assert is_rival(other, web(labels={"version": "1"}), web(selector=OTHER, labels={"version": "2"}))


def service(selector):
    return obj("v1", "Service", "web", spec={"selector": selector})


@pytest.mark.parametrize(
    ("earlier", "selector", "says"),
    [
        (None, {"tier": "front"}, None),
        (None, None, None),
        (None, {"app": "db"}, None),
        (None, {"app": "web", "active": "true"}, None),  # a label that the pods give themselves, as Vault's do
        (None, OTHER, "selects on name=web, so it has no endpoints"),
        (None, OTHER | {"statefulset.kubernetes.io/pod-name": "web-0"}, "selects on name=web, so it has no endpoints"),
        (None, {"app": "web"}, "selects on app=web, which the new pod template lacks"),
        ({"app": "web"}, {"name": "typo"}, "selects on name=typo, which the new pod template lacks"),
    ],
)
def test_a_service_is_warned_of_only_if_the_change_takes_its_endpoints(earlier, selector, says):
    around = Surroundings([service(selector)], [], {"web": service(earlier)} if earlier else {})
    old, new = (web(selector=one, labels={"tier": "front"}) for one in (None, OTHER))
    found = side_effects.warnings("it", old, new, around, replaces_pods=True)
    assert len(found) == bool(says) and all(says in text for text in found)


@pytest.mark.parametrize(
    ("sort", "selector", "selects", "until"),
    [
        ("rolling", OTHER, OTHER, "the recreate"),
        ("rolling", OTHER, {"version": "2"}, "a new pod is ready"),
        ("daemon", OTHER, {"version": "2"}, "a new pod is ready"),
        ("rolling", {"version": "2"}, {"version": "2"}, "a new pod is ready"),
        ("daemon", {"version": "2"}, {"version": "2"}, "the recreate. It then reaches the old pods too"),
    ],
)
def test_the_warning_says_whether_a_service_will_reach_the_old_pods(sort, selector, selects, until):
    old, new = web(sort, labels={"version": "1"}), web(sort, selector, {"version": "2"})
    (found,) = side_effects.warnings("it", old, new, Surroundings([service(selects)]), replaces_pods=True)
    assert f"no endpoints here until {until}" in found


@pytest.mark.parametrize(
    ("spec", "status", "warned"),
    [
        ({"maxUnavailable": 0}, {}, True),
        ({"maxUnavailable": "0%"}, {}, True),
        ({"maxUnavailable": "1%"}, {}, False),
        ({"minAvailable": 2}, {}, True),
        ({"minAvailable": 1}, {}, False),
        ({"minAvailable": "51%"}, {}, True),
        ({"minAvailable": "50%"}, {}, False),
        ({"maxUnavailable": 1}, {"expectedPods": 2, "disruptionsAllowed": 0}, True),
        ({"minAvailable": 2}, {"expectedPods": 3, "disruptionsAllowed": 1}, False),
        ({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}}, {}, False),
        ({"maxUnavailable": 0, "selector": None}, {}, False),
    ],
)
def test_a_budget_is_warned_of_if_it_covers_the_pods_and_allows_no_disruption(spec, status, warned):
    budget = obj("policy/v1", "PodDisruptionBudget", "web", spec={"selector": {}} | spec, status=status)
    for replaces in (False, True):
        found = side_effects.warnings(
            "it", web(), web(selector=OTHER), Surroundings([], [budget]), replaces_pods=replaces
        )
        assert len(found) == (warned and replaces)
