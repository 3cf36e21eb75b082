"""Carrying out one set's journal, with its progress shown, until it ends or the user interrupts it."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from unstuck.changes.journal import Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.procedure import ActiveChange
from unstuck.changes.steps import Halt
from unstuck.cli.moving.request import MoveRequest
from unstuck.cli.output import render
from unstuck.cli.output.replicas import ReplicaBars
from unstuck.kube.client import Kube
from unstuck.moves.command import caller, running
from unstuck.moves.state import MoverSpec

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_REFRESH_SECONDS = 0.2
INTERRUPTED = 130  # the exit status


@dataclass
class MoveDriver:
    request: MoveRequest
    kube: Kube
    mover: MoverSpec
    is_interrupted: bool = False
    _change: ActiveChange | None = None

    @contextmanager
    def pausing_on_signals(self) -> Iterator[None]:
        """A held replica would stay down, so the first signal only asks for a pause. A second one ends the command."""
        loop = asyncio.get_running_loop()

        def pause(_number: int, _frame: object) -> None:
            restore()
            self.is_interrupted = True
            if change := self._change:
                change.halt = change.halt or Halt.PAUSE
                loop.call_soon_threadsafe(change.woken.set)
            render.line("Stopping as soon as no replica is held. Interrupting again may leave one held.", err=True)

        def restore() -> None:
            for number, handler in before.items():
                signal.signal(number, handler)

        before = {number: signal.signal(number, pause) for number in _SIGNALS}
        try:
            yield
        finally:
            restore()

    async def drive(self, secret: JournalSecret, journal: Journal) -> tuple[Journal, bool]:
        """Gives the journal as it was last seen, and whether it has ended."""
        target, ref = self.request.target, secret.workload
        change = self._change = ActiveChange(ref, instead=caller.KINDS[ref.resource.kind])
        change.halt = Halt.CANCEL if self.request.cancel else Halt.PAUSE if self.is_interrupted else None
        assert journal.moving
        # Whoever works in the namespace can edit the journal.
        journal.moving.mover, journal.moving.max_down = self.mover, target.config.moves.max_down
        await secret.save(journal)
        with render.bars() as show:
            bars = ReplicaBars(show, target.suggestions)
            beside = [
                asyncio.create_task(one) for one in (_keep_showing(change, bars), running.keep_holding(self.kube, ref))
            ]
            try:
                ended = await running.until_paused(self.kube, target.config, change)
            finally:
                for task in beside:
                    task.cancel()
                bars.update(change)
        journal = change.journal or journal
        for replica, turn in journal.replicas.items():
            if turn.so_far.done and turn.not_kept:
                render.line(f"{replica}: {turn.not_kept}", "yellow")
        return journal, ended


async def _keep_showing(change: ActiveChange, bars: ReplicaBars) -> None:
    while True:
        bars.update(change)
        await asyncio.sleep(_REFRESH_SECONDS)
