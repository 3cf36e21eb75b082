"""Putting a refusal together: its status, what differs, every obstacle, and the remedy.

The status and the words matter to more than people. `kubectl apply --force`, Flux's `force` and many operators answer
Kubernetes' own refusal by deleting the workload and creating it again.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from unstuck.changes.deciding import messages
from unstuck.changes.deciding.decision import Cause, Decision, Difference, Ruling, Verdict
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.rules import Rules
from unstuck.formats import annotations, stored
from unstuck.formats.stored import NewerFormat
from unstuck.kube.objects import Json, annotations_of, finalizers_of, name_of
from unstuck.text import excerpt, quoted

# Flux deletes and recreates an object if the error says this, whatever its status. Values could say it too.
_FLUX_TRIGGER = re.compile("immutable", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ImmutableUpdate:
    """An update that touches immutable fields, and what is known about it."""

    rules: Rules
    old: Json
    wanted: Json
    found: list[Difference]
    facts: Facts


def evident_obstacles(update: ImmutableUpdate, rulings: Sequence[Ruling]) -> list[str]:
    """Why the change could not be carried out even if it were accepted, as far as the objects show."""
    rules, found = update.rules, []
    try:
        stored.pending_of(update.old)
        stored.previous_of(update.old)
    except NewerFormat as error:
        found.append(f"It cannot be made, because {error}. Upgrade kube-unstuck, or remove the annotation.")
    for finalizer in (one for one in finalizers_of(update.wanted) if not rules.lets_go(one, update.old)):
        found.append(
            f"The {rules.noun} must be recreated for this, and its finalizer {quoted(finalizer)} would keep the "
            "name taken. Have the finalizer removed first."
        )
    return [*found, *rules.obstacles(update.old, update.wanted, rulings, update.facts)]


def obstacles_in_the_cluster(update: ImmutableUpdate, admitted: Json) -> list[str]:
    """Those that only a change in mode fix can meet. `admitted` is the object that would be stored."""
    noun, facts, found = update.rules.noun, update.facts, []
    if not annotations.fit(annotations_of(admitted)):
        found.append(
            f"With {annotations.PENDING}, the {noun}'s annotations would pass Kubernetes' limit of 256 KiB. "
            "Shorten them or the pod template; server-side apply needs no last-applied annotation."
        )
    if not known(facts.auditor_leads, "auditor_leads"):
        found.append(
            "No kube-unstuck auditor holds the Lease, so nobody would carry this out. Check its pods and apply again."
        )
    if error_text := known(facts.create_error, "create_error", update.wanted):
        found.append(f"The {noun} could not be created as asked: {excerpt(error_text, 1000)}")
    return found


def refuse(
    update: ImmutableUpdate,
    rulings: Sequence[Ruling],
    advice: Sequence[str],
    *,
    objecting: bool = False,
    operator: bool = False,
) -> Decision:
    """Helm prints the message and kubectl the causes, so each says it all."""
    rules, old, said = update.rules, update.old, "\n".join(advice)
    if objecting:
        # Where the table has found the differences, all have the same consequence, and the last one says it.
        says_why = rulings[-1:] if rulings[0].difference.whole_path else [one for one in rulings if one.needs]
        causes = [messages.objection(one) if one in says_why else messages.statement(one.difference) for one in rulings]
    else:
        causes = [messages.statement(difference) for difference in update.found]
    listed = [one.text + ("." if one.text.startswith(f"{one.field} ") else f" ({one.field}).") for one in causes]
    body = f" {listed[0]}" if len(listed) == 1 else "".join(f"\n- {line}" for line in listed)
    message = f"{rules.title(old)}:{body}\n{said}"
    causes[-1] = Cause(causes[-1].field, f"{causes[-1].text}.\n{said}")
    if not rules.may_be_forced and "immutable" in message.lower():
        message = _defused(message)
        causes = [Cause(_defused(cause.field), _defused(cause.text)) for cause in causes]
    if rules.may_be_forced or operator:
        own = rules.kubernetes_says(update.wanted, update.facts)
        kind = f"{rules.resource.kind}.{rules.resource.group}".rstrip(".")
        opening = f"{kind} {quoted(name_of(old))} is invalid"
        message, causes = f"{opening}: {own.field}: {own.text}\n{message}", [own, *causes]
    # A forced delete would take the claims with it. An operator gets the 422 that it would get without us.
    status = 403 if not operator and (rules.deletes_claims(old) or rules.deletes_claims(update.wanted)) else 422
    return Decision(Verdict.REFUSE, update.found, rulings, message, tuple(causes), status, silent=operator)


def _defused(text: str) -> str:
    return _FLUX_TRIGGER.sub("unchangeable", text)


def try_again(update: ImmutableUpdate, status: int) -> Decision:
    """For a workload that is terminating. Nothing in it may invite a client to force the update."""
    advice = f"The {update.rules.noun} is being deleted or recreated. Try again in a moment."
    unforced = replace(update, rules=replace(update.rules, may_be_forced=False))
    return replace(refuse(unforced, (), [advice]), status=status)


def left_to_kubernetes(update: ImmutableUpdate, why: str) -> Decision:
    message = f"{update.rules.title(update.old)}: Kubernetes will refuse this itself, because {why}."
    return Decision(Verdict.REFUSE, update.found, message=message, silent=True)
