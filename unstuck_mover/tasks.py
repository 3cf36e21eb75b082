"""The two tasks that copy, each a series of rounds over all of a replica's volumes."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from unstuck_mover.link import Link
from unstuck_mover.protocol import MoverReport
from unstuck_mover.writer import ledger
from unstuck_mover.writer.pace import POLL_SECONDS, Pace
from unstuck_mover.writer.rounds import Copy
from unstuck_mover.writer.volume import NewVolume

_CATCH_UP_SECONDS = 30.0
_MOST_ROUNDS = 5
_LITTLE_BYTES = 16 << 20


class Mover:
    def __init__(
        self, volumes: Sequence[NewVolume], link: Link, bandwidth: int, tell: Callable[[MoverReport], None]
    ) -> None:
        self._copies = [Copy(volume, link, self._changed) for volume in volumes]
        self._link, self._bandwidth, self._tell, self._told_at = link, bandwidth, tell, 0.0

    def _report(self) -> MoverReport:
        standings = [one.standing for one in self._copies]
        estimates = [one.last_pass for one in standings if one.last_pass is not None]
        not_kept = ", ".join(f"{what}, as of {file}" for one in standings for what, file in one.not_kept.items())
        return MoverReport(
            sum(one.copied for one in standings),
            sum(one.total for one in standings),
            last_pass=round(sum(estimates), 2) if len(estimates) == len(standings) else None,
            not_kept=not_kept and f"The new volume could not keep {not_kept[:500]}.",
        )

    def copy(self) -> MoverReport:
        """Each round copies what was written during the last, so they get shorter until the writes keep pace."""
        pace = Pace(self._bandwidth)
        earlier = self._round(pace, live=True)
        for _ in range(_MOST_ROUNDS - 1):
            written = self._round(pace, live=True)
            if written < _LITTLE_BYTES or written > earlier / 2:
                break
            earlier = written
        return self._report()

    def finish(self, has_stopped: Callable[[], bool]) -> MoverReport:
        """The replica may run on for hours, as when a disruption budget protects it. The copy keeps up meanwhile."""
        pace, due_at = Pace(self._bandwidth, has_stopped), time.monotonic() + _CATCH_UP_SECONDS
        while not has_stopped():
            self._link.idle(POLL_SECONDS)
            if time.monotonic() > due_at:
                began = pace.clock()
                self._round(pace, live=True)
                due_at = time.monotonic() + max(_CATCH_UP_SECONDS, 4 * (pace.clock() - began))
        self._round(Pace(), live=False)
        for one in self._copies:
            ledger.remove(one.volume)
        return replace(self._report(), is_whole=True)

    def _round(self, pace: Pace, *, live: bool) -> int:
        written = self._link.with_one_reader(
            lambda: sum(one.round(pace, live=live) for one in self._copies if not pace.is_over())
        )
        if not pace.is_over():
            self._tell(self._report())
        return written

    def _changed(self) -> None:
        if time.monotonic() - self._told_at >= 1:
            self._told_at = time.monotonic()
            self._tell(self._report())
