"""The words of refusals and warnings: the object, what is wrong, and what to do next."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from unstuck_core import annotations
from unstuck_core.annotations import Accept
from unstuck_core.decisions.decision import RESTARTING, Cause, Change, Difference, Effect, Ruling
from unstuck_core.objects import Json, canonical, name_of, namespace_of
from unstuck_core.stored import Pending
from unstuck_core.text import command, excerpt, kubectl, printable, quoted

# Flux deletes and recreates an object if the error says this, whatever its status. Values could say it too.
_FLUX_TRIGGER = re.compile("immutable", re.IGNORECASE)
_PURPOSES = {
    Accept.RESTART_PODS: "let the pods restart",
    Accept.NEW_CLAIMS_ONLY: "change future replicas only",
    Accept.LEAVE_DATA: "restart the pods without that data (the old claims stay)",
}
TEMPLATE_CHANGED = "the pending change was dropped, because the pod template changed under it; apply it again"
ROLLED_BACK = "the pending change was cancelled"


def title(statefulset: Json) -> str:
    return printable(f"StatefulSet {namespace_of(statefulset)}/{name_of(statefulset)}")


def shown(value: Any) -> str:
    return "(none)" if value is None else excerpt(value if value and isinstance(value, str) else canonical(value), 120)


def describe(difference: Difference, verb: str = "changes") -> str:
    claim = f"claim {quoted(difference.template)}"
    values = f"from {shown(difference.old)} to {shown(difference.new)}"
    match difference.change:
        case Change.GROW | Change.SHRINK:
            return f"{claim} {difference.change + 's' if verb == 'changes' else 'cannot ' + difference.change} {values}"
        case Change.ADD_CLAIM:
            return f"{claim} is added"
        case Change.DROP_CLAIM:
            return f"{claim} is dropped"
        case Change.CLAIM_ORDER:
            return f"the order of the claims {verb} {values}"
        case Change.STORAGE_CLASS:
            return f"the storage class of {claim} {verb} {values}"
        case Change.CLAIM_METADATA | Change.CLAIM_SPEC:
            return f"{excerpt('.'.join(difference.path))} of {claim} {verb} {values}"
        case _:
            return f"{difference.spec_field} {verb} {values}"


def objection(ruling: Ruling) -> Cause:
    """Why a difference is not made without an acceptance."""
    difference = ruling.difference
    if ruling.effect is Effect.NEW_ONLY:
        fixed = "volumes only grow" if difference.change is Change.SHRINK else "an existing claim cannot change there"
        text = f"{describe(difference, 'cannot change')}, because {ruling.why or fixed}"
    elif ruling.effect is Effect.LEAVE:
        text = f"{describe(difference)}, and {ruling.why or 'the pods would stop seeing its data'}"
    else:
        text = f"{describe(difference)}, which means that {ruling.effect}"
    return Cause(excerpt(difference.field), text)


def statement(difference: Difference) -> Cause:
    return Cause(excerpt(difference.field), describe(difference))


def how_to_accept(statefulset: Json, missing: Iterable[Accept], given: set[str]) -> str:
    valid = given & _PURPOSES.keys()
    wanted = sorted(missing)
    words = [
        "annotate",
        "statefulset",
        name_of(statefulset),
        f"{annotations.ACCEPT}={','.join(sorted({*wanted, *valid}))}",
    ]
    line = kubectl(namespace_of(statefulset), *words, *(["--overwrite"] if given else []))
    unknown = "".join(
        f"{quoted(word)} in {annotations.ACCEPT} is no acceptance. " for word in sorted(given - valid)[:3]
    )
    return f"{unknown}To {' and '.join(_PURPOSES[word] for word in wanted)}, run this and apply again:\n  {line}"


def refusal(statefulset: Json, causes: Sequence[Cause], advice: str) -> tuple[str, tuple[Cause, ...]]:
    """Helm prints the message and kubectl the causes, so each says it all."""
    listed = [f"{cause.text} ({cause.field})." for cause in causes]
    body = f" {listed[0]}" if len(listed) == 1 else "".join(f"\n- {line}" for line in listed)
    spoken = [*causes[:-1], Cause(causes[-1].field, f"{causes[-1].text}.\n{advice}")]
    return (
        _harmless(f"{title(statefulset)}:{body}\n{advice}"),
        tuple(Cause(_harmless(cause.field), _harmless(cause.text)) for cause in spoken),
    )


def _harmless(text: str) -> str:
    return _FLUX_TRIGGER.sub("unchangeable", text) if "immutable" in text.lower() else text


def outcome(ruling: Ruling) -> str:
    never = "volumes never shrink, so " if ruling.difference.change is Change.SHRINK else ""
    return f"{describe(ruling.difference)}: {never}{ruling.effect}"


def promise(statefulset: Json, rulings: Sequence[Ruling], pending: Pending) -> list[str]:
    restarts = any(ruling.effect in RESTARTING for ruling in rulings)
    lines = [f"{title(statefulset)}: {outcome(ruling)}." for ruling in rulings]
    if pending.template is not None:
        lines.append("The new pod template is held until then, so --wait and Healthy prove nothing about it.")
    pods = "pods will restart" if restarts else "no pod restarts for this"
    return [*lines, f"kube-unstuck will recreate the set around its pods and claims; {pods}. {follow(statefulset)}"]


def follow(statefulset: Json) -> str:
    return f"Follow it with: {command('unstuck', 'status', '-n', namespace_of(statefulset), '--wait')}"
