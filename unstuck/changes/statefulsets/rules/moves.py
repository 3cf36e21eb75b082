"""Which differences the acceptance `move-data` takes over, and what is then done about them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from unstuck.changes.deciding import mounts
from unstuck.changes.deciding.decision import Change, Difference, Effect, Misfit, Ruling
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.rules import MayMove
from unstuck.formats import stored
from unstuck.formats.annotations import Accept
from unstuck.kube.claims import ONE_POD, access_modes, class_of, is_block, requested_size
from unstuck.kube.objects import Json, name_of, quantity
from unstuck.kube.statefulset import CLAIM_TEMPLATES, fingerprint, ordinal_in, templates_by_name

_BY_CHANGE = {Change.SHRINK: Misfit.LARGER, Change.GROW: Misfit.SMALLER, Change.STORAGE_CLASS: Misfit.CLASS}
_BLOCK = "a block volume has no files for kube-unstuck to move"


def with_moves(rulings: Sequence[Ruling], old: Json, new: Json, may_move: MayMove) -> list[Ruling]:
    """A rename takes the place of the two rulings that drop one claim template and add another."""
    before, after = templates_by_name(old), templates_by_name(new)
    renames = {name: one for name, one in _renames(rulings, old, new) if may_move(name, one.difference.old)}
    gone = {one.difference.old for one in renames.values() if not one.from_plain_claim}
    misfits = {one.difference.template for one in rulings if one.effect is Effect.NEW_ONLY and _misfit(one.difference)}
    moved = []
    for ruling in rulings:
        difference, name = ruling.difference, ruling.difference.template
        if name in renames:
            ruling = renames[name]
        elif difference.change is Change.DROP_CLAIM and name in gone:
            continue
        elif name in misfits and (misfit := _misfit(difference)) and may_move(name, name):
            if not (is_block(before[name]) or is_block(after[name])):
                effect = Effect.MOVE_STOPPED if ONE_POD in access_modes(before[name]) else Effect.MOVE
                ruling = Ruling(difference, Accept.MOVE_DATA, effect, copies_for=(misfit,))
            elif ruling.why:
                ruling = replace(ruling, why=f"{ruling.why}, and {_BLOCK}")
        moved.append(ruling)
    return moved


def _misfit(difference: Difference) -> Misfit | None:
    return Misfit.MODES if difference.path == ("spec", "accessModes") else _BY_CHANGE.get(difference.change)


def _renames(rulings: Sequence[Ruling], old: Json, new: Json) -> Iterator[tuple[str, Ruling]]:
    changes = {one.difference.change for one in rulings}
    if not (Change.ADD_CLAIM in changes or (Change.DROP_CLAIM in changes and _is_way_back(old, new))):
        return
    before, after, plain = templates_by_name(old), templates_by_name(new), mounts.only_in(old, new)
    for name, source in mounts.successions(old, new).items():
        if name not in after:
            if _is_way_back(old, new):
                back = Difference(Change.RENAME, CLAIM_TEMPLATES, source, mounts.plain_claims(new)[name], source)
                yield source, Ruling(back, Accept.MOVE_DATA, Effect.HAND_BACK, copies_for=(Misfit.CLASS, Misfit.MODES))
            continue
        template = after[name]
        if source in plain:  # whose size and class only the cluster knows
            misfits = (Misfit.SMALLER, Misfit.MODES, *([Misfit.CLASS] if class_of(template) is not None else ()))
            effect = Effect.ADOPT_CLAIM
        else:
            misfits = tuple(_misfits(before[source], template))
            effect = Effect.RENAME_AND_MOVE if misfits else Effect.RENAME
        kinds = {is_block(template), is_block(before.get(source, {}))}
        if kinds == {False} or (kinds == {True} and not misfits):
            difference = Difference(Change.RENAME, CLAIM_TEMPLATES, plain.get(source, source), name, name)
            yield name, Ruling(difference, Accept.MOVE_DATA, effect, copies_for=misfits)


def _is_way_back(old: Json, new: Json) -> bool:
    """Only then is a plain claim known to be a new, empty one under an old name. Another may hold data of its own."""
    with suppress(stored.NewerFormat):
        previous = stored.previous_of(old)
        return previous is not None and bool(previous.moved) and previous.fields == fingerprint(new)
    return False


def _misfits(before: Json, after: Json) -> Iterator[Misfit]:
    has, wants = (quantity(requested_size(one)) for one in (before, after))
    if has != wants:
        yield Misfit.LARGER if has > wants else Misfit.SMALLER
    if class_of(before) != class_of(after):
        yield Misfit.CLASS
    if access_modes(before) != access_modes(after):
        yield Misfit.MODES


def would_strand_data(old: Json, new: Json, facts: Facts) -> bool:
    """Whether a template with data goes, and other storage takes its place, which would then be empty or stale."""
    before, after = templates_by_name(old), templates_by_name(new)
    if not (dropped := [*(before.keys() - after)]):
        return False
    replaced = mounts.successors(dropped, [*(after.keys() - before), *mounts.plain_claims(new)], old, new).values()
    prefixes = [f"{name}-{name_of(old)}" for name in replaced]
    return any(
        claim.bound and ordinal_in(prefix, claim.name) is not None
        for prefix in prefixes
        for claim in known(facts.claims, "claims")
    )
