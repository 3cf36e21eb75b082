"""How long the last pass will take: as long as the latest round did, and longer for all that it will do beyond that."""

from collections.abc import Sequence

from unstuck_mover.messages import Entry
from unstuck_mover.writer.ledger import History

_A_FILE = 64 << 10  # to open, describe and compare one takes about as long as to copy so many bytes
_TELLING = 64 << 20  # the time of a round with less work is mostly that of its flushes


def work_on(entries: Sequence[Entry]) -> int:
    return sum([one.size for one in entries]) + _A_FILE * len(entries)


def during_round(history: History, due_work: int) -> float | None:
    """More than usual may be due, as during a bulk load."""
    return history.last_pass and history.last_pass + max(due_work - history.last_work, 0) * history.pace


def note_round(history: History, *, walking: float, working: float, due_work: int, idle_work: int) -> None:
    if due_work >= _TELLING or (due_work and not history.pace):
        history.pace = working / due_work
    history.last_work = due_work + idle_work
    history.last_pass = walking + working + idle_work * history.pace
