"""How long the last pass will take: as long as the latest round did, and longer for all that it will do beyond that."""

from collections.abc import Sequence

from unstuck_mover.messages import Entry
from unstuck_mover.writer.ledger import History

_A_FILE = 64 << 10  # to open, describe and compare one takes about as long as to copy so many bytes


def work_on(entries: Sequence[Entry]) -> int:
    return sum([one.size for one in entries]) + _A_FILE * len(entries)


def _seconds_for(history: History, work: int) -> float:
    """At the mean rate of all rounds. The first had to write all that it read, so this errs on the long side."""
    return max(work, 0) * history.seconds / max(history.work, 1)


def during_round(history: History, due_work: int) -> float | None:
    """More than usual may be due, as during a bulk load."""
    return history.last_pass and history.last_pass + _seconds_for(history, due_work - history.last_work)


def note_round(history: History, *, walking: float, working: float, due_work: int, idle_work: int) -> None:
    history.work, history.seconds = history.work + due_work, history.seconds + working
    history.last_work = due_work + idle_work
    history.last_pass = walking + working + _seconds_for(history, idle_work)
