"""What the rules of plain claims, Jobs and Services share. Their immutable fields are the rows in `unstuck.frozen`."""

from unstuck.changes.deciding import decide as any_kind
from unstuck.changes.deciding import messages, refusals
from unstuck.changes.deciding.decision import Cause, Change, Decision, Difference, Effect, Request, Ruling, Verdict
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.refusals import ImmutableUpdate
from unstuck.changes.deciding.rules import Rules
from unstuck.config.model import Config
from unstuck.formats.annotations import Mode
from unstuck.frozen import validity
from unstuck.frozen.comparing import refused_in
from unstuck.frozen.stored import stored
from unstuck.frozen.table import KINDS
from unstuck.frozen.update import Update
from unstuck.kube.objects import Json
from unstuck.kube.resources import Resource
from unstuck.kube.shapes import Malformed

_OLDEST_MINOR, _ANY_LATER_MINOR = 30, 999


def check_shape(resource: Resource, obj: Json) -> None:
    validity.check_types(KINDS[resource.kind], obj)
    if not isinstance(obj.get("spec"), dict):
        raise Malformed(("spec",), "must be a mapping")


def _differences(resource: Resource, old: Json, new: Json, minor: int, expands: bool = False) -> list[Difference]:
    update = Update(stored(resource.kind, old), stored(resource.kind, new), True, minor, expands)
    found = refused_in(KINDS[resource.kind], update)
    return [Difference(Change(one.change), row.path[1], one.old, one.new, whole_path=one.field) for row, one in found]


def refused_anywhere(resource: Resource, old: Json, new: Json) -> list[Difference]:
    each = (one for minor in (_OLDEST_MINOR, _ANY_LATER_MINOR) for one in _differences(resource, old, new, minor))
    return list({one.field: one for one in each}.values())


def refused_here(resource: Resource, old: Json, new: Json, facts: Facts, *, expands: bool = False) -> list[Difference]:
    """It asks for Kubernetes' version only if that matters."""
    oldest, latest = (_differences(resource, old, new, minor, expands) for minor in (_OLDEST_MINOR, _ANY_LATER_MINOR))
    return oldest if oldest == latest else _differences(resource, old, new, known(facts.minor, "minor"), expands)


def kubernetes_says(wanted: Json, facts: Facts) -> Cause:
    return Cause("spec", "Invalid value: field is immutable", "FieldValueInvalid")


def decide(
    rules: Rules,
    old: Json,
    new: Json,
    kept: list[Difference],
    facts: Facts,
    config: Config,
    now: float,
    request: Request,
) -> Decision:
    """`new` has been given the live values of what the update leaves to the cluster, and `kept` says which."""
    decision = any_kind.decide(rules, old, new, facts, config, now, request)
    if decision.verdict is Verdict.ALLOW and kept:
        decision = _keeping(ImmutableUpdate(rules, old, new, kept, facts), decision, config)
    if decision.silent and decision.causes:  # an operator gets Kubernetes' own answer, and ours only as a warning
        said = " ".join(decision.message.split("\n", 1)[1].split())
        return Decision(Verdict.REFUSE, decision.differences, message=said, warnings=[said], silent=True)
    return decision


def _keeping(update: ImmutableUpdate, allowed: Decision, config: Config) -> Decision:
    """No auditor and no right is needed for this, since nothing changes."""
    rules, rulings = update.rules, [Ruling(one, None, Effect.KEEP) for one in update.found]
    (mode, scope), operator = any_kind.mode_for(update, config), rules.operator_of(update.old, config)
    if mode is Mode.OFF:
        return refusals.left_to_kubernetes(update, f"kube-unstuck is off for this {scope}")
    if mode is Mode.REPORT or operator:
        advice = operator.has_all if operator else any_kind.report_advice(rulings, set())
        return refusals.refuse(update, rulings, [advice], operator=bool(operator))
    warnings = [*allowed.warnings, f"{rules.title(update.old)}: {messages.kept(update.found)}."]
    admitted = allowed.admitted or update.wanted
    return Decision(Verdict.REWRITE, update.found, rulings, "\n".join(warnings), warnings=warnings, admitted=admitted)
