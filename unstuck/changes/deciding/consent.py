"""What has been accepted for one update: by its annotation, by the config, or because it is a rollback."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from unstuck.changes.deciding import acceptance
from unstuck.changes.deciding.decision import ADDING_OR_DROPPING, Request, Ruling
from unstuck.changes.deciding.refusals import ImmutableUpdate
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Accept, accept_words, with_implied
from unstuck.formats.stored import NewerFormat, Pending, Previous
from unstuck.kube.objects import Json, annotations_of, parse_time
from unstuck.kube.shapes import Malformed


def anything(_template: str, _source: str) -> bool:
    return True


@dataclass(frozen=True)
class Consent:
    words: set[str]
    only: frozenset[str] | None = None  # the claim templates that `move-data` is for, if not for all
    moves_back: frozenset[str] = frozenset()  # those of the move that this update rolls back
    withheld: str = ""  # why `move-data` does not count in full, although it was given
    spent: bool = False  # `leave-data` is there, but was used by an earlier change
    waived: frozenset[str] = frozenset()  # the words that count only because this is a rollback

    def may_move(self, template: str, source: str) -> bool:
        return Accept.MOVE_DATA in self.words and (self.only is None or not self.only.isdisjoint((template, source)))

    def lacking(self, rulings: Sequence[Ruling]) -> set[Accept]:
        missing = {ruling.needs for ruling in rulings if ruling.needs} - self.words
        missing -= set() if self.not_to_leave(rulings) else {Accept.LEAVE_DATA}
        return missing - {Accept.RESTART_PODS} if Accept.LEAVE_DATA in missing else missing

    def not_to_leave(self, rulings: Sequence[Ruling]) -> set[str]:
        """The claim templates that need `leave-data`, and are not named in an acceptance."""
        needing = {ruling.difference.template for ruling in rulings if ruling.needs is Accept.LEAVE_DATA}
        return needing - annotations.templates_to_leave(self.words)

    def record(self, pending: Pending, rulings: Sequence[Ruling]) -> None:
        """A move that is rolled back may get one replica further before it stops, so its way back is always open."""
        moves = {one.difference.template for one in rulings if one.needs is Accept.MOVE_DATA} | self.moves_back
        needed = {ruling.needs for ruling in rulings if ruling.needs} | ({Accept.MOVE_DATA} if moves else set())
        pending.accepted = sorted(map(str, needed))
        pending.changes = list(dict.fromkeys(str(ruling.difference.change) for ruling in rulings))
        if moves:
            pending.moves = sorted(moves)


def is_recent(previous: Previous | None, config: Config, now: float) -> bool:
    return previous is not None and now - (parse_time(previous.at) or 0) < config.statefulsets.rollback_window


def _rolled_back(update: ImmutableUpdate, config: Config, now: float) -> Previous | None:
    """The record of the last change, if this update takes that change back."""
    if annotations.PREVIOUS in annotations_of(update.old):
        with suppress(NewerFormat):
            if (previous := stored.previous_of(update.old)) and is_recent(previous, config, now):
                return previous if update.rules.is_way_back(previous, update.wanted) else None
    return None


def given(
    update: ImmutableUpdate, earlier: Pending | None, config: Config, now: float, request: Request, *, at_no_cost: bool
) -> Consent:
    """With `at_no_cost`, no acceptance counts, but a rollback is still one."""
    if request.granted is not None:
        consent = Consent(with_implied(set(request.granted)), request.granted_moves)
    elif previous := _rolled_back(update, config, now):
        consent = _for_rollback(update, previous, request)
    elif at_no_cost:
        consent = Consent(set())
    else:
        words = acceptance.on_live(update.old, update.wanted, request.field_manager)
        words |= accept_words(update.wanted)
        spent = Accept.LEAVE_DATA in words and acceptance.is_spent(update.old)
        if spent:
            words = (words - {Accept.LEAVE_DATA}) | {Accept.RESTART_PODS}
        words |= {*update.rules.standing_acceptances(config)}
        only = None if Accept.MOVE_DATA in words else frozenset((earlier and earlier.moves) or ())
        consent = Consent(with_implied(words | _inherited(update, earlier)), only, spent=spent)
    if not config.statefulsets.move_data:
        why = "statefulsets.moveData is false in kube-unstuck's config" if Accept.MOVE_DATA in consent.words else ""
        consent = replace(
            consent, words=consent.words - {Accept.MOVE_DATA}, only=None, moves_back=frozenset(), withheld=why
        )
    return consent


def _inherited(update: ImmutableUpdate, earlier: Pending | None) -> set[str]:
    """What was accepted for the pending change that this one replaces. It leaves no more data behind than that did."""
    words = set(earlier.accepted if earlier else ())
    if earlier and Accept.LEAVE_DATA in words:
        words.remove(Accept.LEAVE_DATA)
        with suppress(Malformed):
            asked = update.rules.join(update.old, earlier)
            update.rules.check_shape(asked)
            found = update.rules.between(update.old, asked)
            words |= {annotations.to_leave(one.template) for one in found if one.change in ADDING_OR_DROPPING}
    return words


def _for_leaving(old: Json, wanted: Json) -> set[str]:
    """The words by which the manifest accepts that data is left behind."""
    named = set(map(annotations.to_leave, annotations.templates_to_leave(accept_words(wanted))))
    return named if acceptance.is_spent(old) else named | (accept_words(wanted) & {Accept.LEAVE_DATA})


def _for_rollback(update: ImmutableUpdate, previous: Previous, request: Request) -> Consent:
    """It may do all that it needs, but it moves only data that was moved, and it never leaves that data behind.

    An old manifest may still carry `move-data` from an earlier change, and the config may accept it for every set.
    Neither is meant to turn the rollback of a growth into a move.
    """
    old, wanted, moved = update.old, update.wanted, frozenset(previous.moved or ())
    by_hand = acceptance.by_hand(old, request.field_manager)
    words: set[str] = set(Accept)
    if moved and Accept.LEAVE_DATA not in by_hand and update.rules.would_strand_data(old, wanted, update.facts):
        words = (words - {Accept.LEAVE_DATA}) | _for_leaving(old, wanted)
    waived = frozenset(words - by_hand - _for_leaving(old, wanted))
    if Accept.MOVE_DATA in by_hand:
        return Consent(words, None, moved, waived=waived)
    why = "this is a rollback" if Accept.MOVE_DATA in accept_words(wanted) else ""
    return Consent(words, moved, moved, why, waived=waived)
