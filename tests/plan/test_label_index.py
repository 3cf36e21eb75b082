"""Looking only at what may select a workload's pods must give the warnings and the rivals that looking at all gives."""

import asyncio
import random

from tests.support.objects import obj
from tests.support.workloads import web
from unstuck.changes.deciding import side_effects
from unstuck.changes.deciding.decision import Decision, Verdict
from unstuck.changes.workloads.inquiry import is_rival
from unstuck.kube.objects import TEMPLATE_LABELS, name_of, with_value
from unstuck.plan import after_upgrade
from unstuck.plan.label_index import LabelIndex
from unstuck.plan.planning import Neighbours, Plan


class Replacing(Plan):
    replaces_pods = True


def labels(dice, keys="abc"):
    return {key: dice.choice("12") for key in dice.sample(keys, dice.randint(0, 3))}


def selector(dice):
    terms = [{"key": dice.choice("abc"), "operator": dice.choice(["Exists", "DoesNotExist"])}]
    return {"matchLabels": labels(dice), "matchExpressions": terms[: dice.randint(0, 1)]}


def workload(dice, name):
    return with_value(with_value(web(name=name), TEMPLATE_LABELS, labels(dice)), ("spec", "selector"), selector(dice))


def test_the_rivals_are_those_of_trying_every_workload():
    for dice in map(random.Random, range(100)):
        everyone = [workload(dice, f"web-{number}") for number in range(8)]
        old, new = everyone[0], workload(dice, "web-0")
        assert Neighbours(everyone).rivals(old, new) == tuple(name_of(o) for o in everyone if is_rival(o, old, new))


def test_the_warnings_are_those_of_trying_every_service_and_budget():
    def service(name):
        return obj("v1", "Service", name, spec={"selector": labels(dice, ["a", "b", "c", "x/pod-name"])})

    async def read(_):
        return side_effects.Surroundings(budgets=budgets)

    for dice in map(random.Random, range(100)):
        old, new = (with_value(workload(dice, "web"), ("metadata", "namespace"), None) for _ in range(2))
        pairs = [(service(f"s{number}"), service(f"s{number}")) for number in range(6)]
        budgets = [
            obj("policy/v1", "PodDisruptionBudget", name, spec={"selector": selector(dice), "maxUnavailable": 0})
            for name in "pqr"
        ]
        plan = Replacing(new, Decision(Verdict.ALLOW))
        whole = side_effects.Surroundings([now for _, now in pairs], budgets, {name_of(one): one for one, _ in pairs})
        expected = side_effects.warnings(plan.title, old, new, whole, replaces_pods=True)
        assert asyncio.run(after_upgrade.warnings([(old, plan)], pairs, read)) == expected


def test_a_label_that_all_selectors_share_does_not_make_them_all_candidates():
    selectors = [{"release": "shop", "app": str(number)} for number in range(100)]
    assert LabelIndex(selectors, lambda one: [one]).candidates(selectors[7]) == [selectors[7]]
