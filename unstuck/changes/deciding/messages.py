"""The words of refusals and warnings: the object, what is wrong, and what to do next."""

from collections.abc import Iterable, Sequence

from unstuck.changes.deciding import acceptance, contrast
from unstuck.changes.deciding.decision import STOPPING, Cause, Change, Difference, Effect, Ruling
from unstuck.changes.deciding.rules import Rules
from unstuck.formats import annotations
from unstuck.formats.annotations import Accept
from unstuck.formats.stored import Pending
from unstuck.kube import selectors
from unstuck.kube.objects import Json, is_name, name_of, namespace_of
from unstuck.kube.statefulset import ordinals
from unstuck.text import command, excerpt, kubectl, quoted, some_of

_PURPOSES = {
    Accept.RESTART_PODS: "let the pods restart",
    Accept.NEW_CLAIMS_ONLY: "change future replicas only",
    Accept.LEAVE_DATA: "restart the pods without that data (the old claims stay)",
    Accept.MOVE_DATA: "take the data along",
    Accept.RECREATE: "have it deleted and created again",
}
TEMPLATE_CHANGED = "the pending change was dropped, because the pod template changed under it; apply it again"
MOVES_ARE_OFF = "No data can be moved, because statefulsets.moveData is false in kube-unstuck's config."
ROLLED_BACK = "the pending change was cancelled"


def values_of(difference: Difference) -> tuple[str, str]:
    """The old and the new value, without what they have in common if they are lists or are long."""
    lost, gained = _lost_and_gained(difference)
    return (lost or "(none)", gained or "(none)") if lost or gained else contrast.pair(difference.old, difference.new)


def _lost_and_gained(difference: Difference) -> tuple[str, str]:
    old, new = difference.old, difference.new
    if difference.change is Change.SELECTOR:
        old, new = (selectors.split(text) if text else [] for text in (old, new))
    return contrast.lost_and_gained(old, new) if isinstance(old, list) and isinstance(new, list) else ("", "")


def describe(difference: Difference, *, refused: bool = False) -> str:
    claim = f"claim {quoted(difference.template)}"

    def tell(subject: str, verb: str = "change") -> str:
        lost, gained = _lost_and_gained(difference)
        start, ending = (f"{subject} cannot", "") if refused else (subject, "s")
        if lost and gained:
            return f"{start} lose{ending} {lost} and gain{ending} {gained}"
        if lost or gained:
            return f"{start} {'lose' if lost else 'gain'}{ending} {lost or gained}"
        old, new = contrast.pair(difference.old, difference.new)
        return f"{start} {verb}{ending} from {old} to {new}"

    if difference.whole_path:
        return tell(excerpt(difference.whole_path))
    match difference.change:
        case Change.GROW | Change.SHRINK:
            return tell(claim, difference.change)
        case Change.ADD_CLAIM:
            return f"{claim} is added"
        case Change.DROP_CLAIM:
            return f"{claim} is dropped"
        case Change.RENAME:
            return f"claim {quoted(difference.old)} is renamed to {quoted(difference.new)}"
        case Change.CLAIM_ORDER:
            return tell("the order of the claims")
        case Change.STORAGE_CLASS:
            return tell(f"the storage class of {claim}")
        case Change.ATTRIBUTES_CLASS:
            return tell(f"the attributes class of {claim}")
        case Change.CLAIM_METADATA | Change.CLAIM_SPEC:
            return tell(f"{excerpt('.'.join(difference.path))} of {claim}")
        case Change.SELECTOR:
            return tell("the selector")
        case _:
            return tell(difference.spec_field)


def objection(ruling: Ruling) -> Cause:
    """Why a difference is not made without an acceptance."""
    difference = ruling.difference
    if ruling.effect is Effect.NEW_ONLY:
        text = f"{describe(difference, refused=True)}, because {ruling.why}"
    elif ruling.effect is Effect.LEAVE:
        text = f"{describe(difference)}, and {ruling.why or 'the pods would stop seeing its data'}"
    else:
        text = f"{describe(difference)}, which means that {ruling.consequence}"
    return Cause(excerpt(difference.field), text)


def kept(differences: Sequence[Difference]) -> str:
    return some_of([f"{excerpt(one.field)} stays {values_of(one)[0]}" for one in differences])


def statement(difference: Difference) -> Cause:
    return Cause(excerpt(difference.field), describe(difference))


def _known(words: set[str]) -> set[str]:
    named = filter(is_name, annotations.templates_to_leave(words))
    return (words & _PURPOSES.keys()) | set(map(annotations.to_leave, named))


def _annotate(rules: Rules, workload: Json, missing: Iterable[Accept], given: set[str]) -> str:
    value = f"{annotations.ACCEPT}={','.join(sorted({*missing, *_known(given)}))}"
    flags = (*(["--overwrite"] if given else []), *acceptance.flags_to_last(workload))
    line = kubectl(namespace_of(workload), "annotate", rules.resource.kind.lower(), name_of(workload), value, *flags)
    return f"run this and apply again:\n  {line}"


def how_to_accept(
    rules: Rules, workload: Json, missing: Iterable[Accept], given: set[str], *, instead: bool = False
) -> str:
    """`instead` if it follows the offer of a move."""
    wanted, misspelt = sorted(missing), sorted(given - _known(given))[:3]
    unknown = "".join([f"{quoted(word)} in {annotations.ACCEPT} is no acceptance. " for word in misspelt])
    purposes = " and ".join(_PURPOSES[word] for word in wanted)
    return f"{unknown}{'Or, to' if instead else 'To'} {purposes}, {_annotate(rules, workload, wanted, given)}"


def how_to_leave_again(templates: set[str], given: set[str]) -> str:
    """A GitOps tool would undo `kubectl annotate`, since it has the annotation in git."""
    words = ",".join(sorted((_known(given) - {Accept.LEAVE_DATA}) | set(map(annotations.to_leave, templates))))
    return (
        f"The acceptance {Accept.LEAVE_DATA} in git was for an earlier change, and counts only once. To "
        f"{_PURPOSES[Accept.LEAVE_DATA]}, change that annotation in git to: {annotations.ACCEPT}={excerpt(words, 1000)}"
    )


def how_to_move(rules: Rules, workload: Json, offered: Sequence[Ruling], missing: set[Accept], given: set[str]) -> str:
    by_claim = {one.difference.template: one for one in offered}
    effects = "".join(
        f" {describe(one.difference) if one.difference.change is Change.RENAME else f'claim {quoted(name)} moves'}, "
        f"so {one.consequence}."
        for name, one in by_claim.items()
    )
    purposes = " and ".join(_PURPOSES[word] for word in sorted(missing, key=lambda word: word is not Accept.MOVE_DATA))
    return f"With {Accept.MOVE_DATA},{effects}\nTo {purposes}, {_annotate(rules, workload, missing, given)}"


def not_moved(workload: Json, why: str) -> str:
    move = command("unstuck", "move", "-n", namespace_of(workload), name_of(workload))
    return f"No data is moved, because {why}. Once the set has changed, you can move it with: {move}"


def outcome(workload: Json, ruling: Ruling) -> str:
    """A difference, and what is done about it."""
    difference, effect = ruling.difference, ruling.effect
    if effect is Effect.GROW:
        replicas = len(ordinals(workload))
        then = f"on all {replicas} replicas" if replicas > 1 else "on every replica"
    elif effect in (Effect.RELABEL, Effect.RETUNE):
        keeps = difference.new is None or (effect is Effect.RETUNE and not difference.new)
        then = "but existing claims keep it" if keeps else "on existing claims too"
    elif effect is Effect.NEW_ONLY:
        never = "volumes never shrink, so " if difference.change is Change.SHRINK else ""
        then = f"for future replicas only: {never}{effect}"
    else:
        then = f"{'and' if effect is Effect.NONE else 'so'} {ruling.consequence}"
    return f"{describe(difference)}, {then}"


def outcomes(rulings: Sequence[Ruling]) -> str:
    """Of a plain claim, a Job or a Service, to which one and the same thing is done for all its differences."""
    return f"{some_of([describe(one.difference) for one in rulings])}, so {rulings[0].consequence}"


def promise(rules: Rules, workload: Json, rulings: Sequence[Ruling], pending: Pending) -> list[str]:
    said = [outcomes(rulings)] if rulings[0].difference.whole_path else [outcome(workload, one) for one in rulings]
    lines = [f"{rules.title(workload)}: {one}." for one in said]
    if pending.template is not None:
        lines.append("The new pod template waits for the recreate, so --wait and Healthy prove nothing about it.")
    return [*lines, f"{rules.promise(rulings)} {follow(workload)}"]


def recreating_around(noun: str, kept: str, rulings: Sequence[Ruling]) -> str:
    pods = "pods will restart" if any(ruling.effect in STOPPING for ruling in rulings) else "no pod restarts for this"
    return f"kube-unstuck will recreate the {noun} around its {kept}; {pods}."


def follow(workload: Json) -> str:
    return f"Follow it with: {command('unstuck', 'status', '-n', namespace_of(workload), '--wait')}"
