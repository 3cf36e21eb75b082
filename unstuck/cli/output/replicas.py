"""The progress of a move: for each replica its phase, its bytes, their rate and its estimated time down."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence

from unstuck import text
from unstuck.changes import records
from unstuck.changes.active import ActiveChange
from unstuck.cli.output.render import ShowBar, table
from unstuck.cli.suggestions import Suggestions
from unstuck.history.record import ReplicaRecord

_WINDOW_SECONDS = 30
_COPYING = ("copy", "finish-copy")


class ByteRate:
    """Of a count that is read only every few seconds, and that begins again with each round of a copy."""

    def __init__(self) -> None:
        self._changes: deque[tuple[float, int]] = deque()

    def after(self, now: float, count: int) -> float | None:
        """In bytes a second. None until the count has grown, and once it has stood still for a while."""
        seen = self._changes
        if seen and count < seen[-1][1]:
            seen.clear()
        if not seen or count > seen[-1][1]:
            seen.append((now, count))
        while len(seen) > 1 and now - seen[0][0] > _WINDOW_SECONDS:
            seen.popleft()
        (began, first), (ended, last) = seen[0], seen[-1]
        return (last - first) / (ended - began) if ended > began else None


class ReplicaBars:
    def __init__(self, show: ShowBar, suggestions: Suggestions) -> None:
        self._show, self._completed = show, suggestions.completed
        self._rates: defaultdict[str, ByteRate] = defaultdict(ByteRate)

    def update(self, change: ActiveChange) -> None:
        rows = records.replicas_of(change.journal) if change.journal else []
        why = self._completed(change.waiting) if change.told_at else ""  # it has lasted long enough to be worth telling
        turn = next((row for row in rows if row.phase not in ("done", "not-moved")), None)
        staging = not rows and change.journal and change.journal.step == "stage"
        self._show("all replicas", (why or "making and checking the new volumes") if staging else "", "", 0, 0)
        for row in rows:
            down = f", down for {row.down_seconds:.1f}s" if row.down_seconds and row.phase == "done" else ""
            estimate = f", estimated time down {text.rounded_up(row.estimate_seconds)}" if row.estimate_seconds else ""
            words = row.phase + down + estimate + (f" ({why})" if why and row is turn else "")
            self._show(row.name, words, self._figures(row), row.copied_bytes, row.total_bytes)

    def _figures(self, row: ReplicaRecord) -> str:
        if not row.total_bytes:
            return ""
        rate = self._rates[row.name].after(time.monotonic(), row.copied_bytes) if row.phase in _COPYING else None
        return f"{text.size(row.copied_bytes)} of {text.size(row.total_bytes)}" + (
            f" at {text.size(rate)}/s" if rate else ""
        )


def as_table(title: str, replicas: Sequence[ReplicaRecord]) -> list[str]:
    def cells(one: ReplicaRecord) -> tuple[str, ...]:
        copied = f"{text.size(one.copied_bytes)} of {text.size(one.total_bytes)}" if one.total_bytes else ""
        estimate = text.rounded_up(one.estimate_seconds) if one.estimate_seconds else ""
        return one.name, one.phase, copied, estimate, text.age(one.down_seconds) if one.down_seconds else ""

    return table([(title, "PHASE", "COPIED", "ESTIMATE", "DOWN"), *map(cells, replicas)])
