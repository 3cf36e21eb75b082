"""The table of changes: which acceptance each difference needs, and what is then done about it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from unstuck.changes.deciding import mounts
from unstuck.changes.deciding.decision import Change, Difference, Effect, Ruling
from unstuck.changes.deciding.facts import Facts, known
from unstuck.formats.annotations import Accept
from unstuck.kube.claims import Claim
from unstuck.kube.objects import Json, dig, name_of, quantity
from unstuck.kube.statefulset import is_on_delete, ordinal_in
from unstuck.text import excerpt, quoted


@dataclass(frozen=True, slots=True)
class Case:
    """One difference, and all that a row may ask about it."""

    difference: Difference
    old: Json
    new: Json
    facts: Facts
    remade: set[str] = field(default_factory=set)  # the templates whose PVCs are deleted and created again

    def claims(self) -> list[Claim]:
        prefix = f"{self.difference.template}-{name_of(self.old)}"
        return [claim for claim in known(self.facts.claims, "claims") if ordinal_in(prefix, claim.name) is not None]

    def wanted_class(self) -> str | None:
        wanted: str | None = self.difference.new
        return known(self.facts.classes, "classes").default if wanted is None else wanted


# A condition gives None if it holds, else the reason why it does not.
Condition = Callable[[Case], str | None]
_ONLY_GROW = "volumes only grow"


def _all_can_grow(case: Case) -> str | None:
    if case.difference.template in case.remade:
        return None
    for claim in case.claims():
        if claim.size >= quantity(case.difference.new):
            continue
        if not claim.bound:
            return f"{claim.name} is not bound"
        if not claim.storage_class:
            return f"{claim.name} has no storage class"
        if claim.storage_class not in known(case.facts.classes, "classes").expanding:
            return f"the storage class {quoted(claim.storage_class)} does not allow volume expansion"
    return None


def _never_grew_that_far(case: Case) -> str | None:
    """Whether the old size was only ever asked for, as when the storage driver has refused a mistyped one."""
    size = quantity(case.difference.new)
    larger = [claim for claim in case.claims() if claim.size > size]
    if not larger or any(claim.capacity is None or claim.capacity > size for claim in larger):
        return _ONLY_GROW
    if full := next((claim for claim in larger if claim.capacity == size), None):
        return f"Kubernetes lowers the request of {full.name} only to a size above the one that it has"
    lowered = {
        "metadata": {"name": larger[0].name},
        "spec": {"resources": {"requests": {"storage": case.difference.new}}},
    }
    if error := known(case.facts.lowering_error, "lowering_error", lowered):
        return f"this API server does not let a claim ask for less than it did ({excerpt(error)})"
    return _all_can_grow(case)


def _only_fills_new_claims(case: Case) -> str | None:
    """Kubernetes reads these fields only until a claim is bound."""
    if case.difference.path[1:2] not in (("dataSource",), ("dataSourceRef",), ("selector",)):
        return "an existing claim cannot change there"
    return next((f"{claim.name} is not bound yet" for claim in case.claims() if not claim.bound), None)


def _pods_are_left_alone(case: Case) -> str | None:
    return None if is_on_delete(case.new) else "the controller rolls its pods"


def _all_have_the_class(case: Case) -> str | None:
    other = next((claim for claim in case.claims() if (claim.storage_class or "") != (case.wanted_class() or "")), None)
    return f"{other.name} has the class {quoted(other.storage_class or '')}" if other else None


def _none_holds_data(case: Case) -> str | None:
    full = next((claim for claim in case.claims() if claim.may_hold_data), None)
    return f"{full.name} may hold data in the class {quoted(full.storage_class or '')}" if full else None


def _hides_no_data(case: Case) -> str | None:
    return mounts.hidden_by(case.difference.template, case.old, case.new)


@dataclass(frozen=True, slots=True)
class Row:
    change: Change
    when: Condition | None
    needs: Accept | None
    effect: Effect


# For each difference, the first row that matches counts.
ROWS = (
    Row(Change.GROW, _all_can_grow, None, Effect.GROW),
    Row(Change.SHRINK, _never_grew_that_far, None, Effect.LOWER),
    Row(Change.ATTRIBUTES_CLASS, None, None, Effect.RETUNE),
    Row(Change.CLAIM_SPEC, _only_fills_new_claims, None, Effect.NONE),
    Row(Change.SELECTOR, _pods_are_left_alone, None, Effect.ADOPT),
    Row(Change.CLAIM_METADATA, None, None, Effect.RELABEL),
    Row(Change.CLAIM_ORDER, None, None, Effect.NONE),
    Row(Change.POD_MANAGEMENT, None, None, Effect.NONE),
    Row(Change.HISTORY_LIMIT, None, None, Effect.NONE),
    Row(Change.STORAGE_CLASS, _all_have_the_class, None, Effect.NONE),
    Row(Change.STORAGE_CLASS, _none_holds_data, Accept.RESTART_PODS, Effect.REMAKE),
    Row(Change.SELECTOR, None, Accept.RESTART_PODS, Effect.ROLL),
    Row(Change.SERVICE_NAME, None, Accept.RESTART_PODS, Effect.ROLL),
    Row(Change.ADD_CLAIM, _hides_no_data, Accept.RESTART_PODS, Effect.REPLACE),
    Row(Change.SHRINK, None, Accept.NEW_CLAIMS_ONLY, Effect.NEW_ONLY),
    Row(Change.GROW, None, Accept.NEW_CLAIMS_ONLY, Effect.NEW_ONLY),
    Row(Change.STORAGE_CLASS, None, Accept.NEW_CLAIMS_ONLY, Effect.NEW_ONLY),
    Row(Change.CLAIM_SPEC, None, Accept.NEW_CLAIMS_ONLY, Effect.NEW_ONLY),
    Row(Change.DROP_CLAIM, None, Accept.LEAVE_DATA, Effect.LEAVE),
    Row(Change.ADD_CLAIM, None, Accept.LEAVE_DATA, Effect.LEAVE),
)
_ROWS_OF = {change: [row for row in ROWS if row.change is change] for change in Change}


def rule(differences: list[Difference], old: Json, new: Json, facts: Facts) -> list[Ruling]:
    remade: set[str] = set()
    rulings = {}
    # Classes first: a PVC that is created again need not be able to grow.
    for index, difference in sorted(
        enumerate(differences), key=lambda pair: pair[1].change is not Change.STORAGE_CLASS
    ):
        rulings[index] = ruling = _first_match(Case(difference, old, new, facts, remade))
        if ruling.effect is Effect.REMAKE:
            remade.add(difference.template)
    ordered = [rulings[index] for index in range(len(differences))]
    effects = {ruling.effect for ruling in ordered}
    if {Effect.LOWER, Effect.NEW_ONLY} <= effects:  # with `new-claims-only`, the auditor lowers no request
        why = "another part of this update is for new claims only"
        return [
            Ruling(one.difference, Accept.NEW_CLAIMS_ONLY, Effect.NEW_ONLY, why) if one.effect is Effect.LOWER else one
            for one in ordered
        ]
    return ordered


def _first_match(case: Case) -> Ruling:
    why = ""
    *conditional, row = _ROWS_OF[case.difference.change]
    for candidate in conditional:
        if not (candidate.when and (reason := candidate.when(case))):
            row = candidate
            break
        why = reason
    wrong: set[str | None] = set()
    if row.effect is Effect.REMAKE:
        wrong = {claim.storage_class for claim in case.claims()} - {case.wanted_class()}
    return Ruling(case.difference, row.needs, row.effect, why, tuple(sorted(wrong, key=str)), _at_once(case.new))


def _at_once(statefulset: Json) -> str:
    most = dig(statefulset, "spec", "updateStrategy", "rollingUpdate", "maxUnavailable")
    return "" if most in (None, 1) else excerpt(str(most), 20)
