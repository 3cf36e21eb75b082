"""Carrying out one set's journal, with its progress shown, until it ends or the user interrupts it."""

import asyncio
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from unstuck.changes.active import ActiveChange
from unstuck.changes.journal import Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.steps import Halt
from unstuck.cli.moving.request import MoveRequest
from unstuck.cli.output import render
from unstuck.cli.output.replicas import ReplicaBars
from unstuck.config.window import Window
from unstuck.history import writing
from unstuck.history.record import CHANGE
from unstuck.kube.client import Kube
from unstuck.kube.installation import Installation
from unstuck.kube.objects import format_time
from unstuck.moves.command import caller, permissions, running
from unstuck.moves.queue import leases
from unstuck.moves.queue.leases import Asker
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

    @property
    def _installation(self) -> Installation:
        return Installation(self.request.install_namespace, self.request.install_name)

    async def _takes_turns(self, namespace: str) -> bool:
        if self.request.now or self.request.cancel or not await self.kube.serves(CHANGE):
            return False
        if has_auditor := await leases.may_have_auditor(self.kube, self._installation):
            await permissions.check_for_queue(self.kube, namespace)
        return has_auditor

    async def drive(self, secret: JournalSecret, journal: Journal) -> tuple[Journal, bool]:
        """Gives the journal as it was last seen, and whether it has ended."""
        target, ref = self.request.target, secret.workload
        change = self._change = ActiveChange(ref, instead=caller.KINDS[ref.resource.kind])
        change.halt = Halt.CANCEL if self.request.cancel else Halt.PAUSE if self.is_interrupted else None
        assert journal.moving
        # Whoever works in the namespace can edit the journal.
        journal.moving.mover, journal.moving.max_down = self.mover, target.config.moves.max_down
        takes_turns = await self._takes_turns(ref.namespace)
        if not secret.ref.uid:
            journal.pending.requester = await writing.username(self.kube)
            journal.pending.at = format_time(time.time(), "microseconds")
        await secret.save(journal)
        config = target.config
        if self.request.now:
            config = config.model_copy(update={"moves": config.moves.model_copy(update={"window": Window()})})
        asker = Asker(self.kube, config, self._installation, secret.ref)
        with render.bars() as show:
            bars = ReplicaBars(show, target.suggestions)
            works = _keep_showing(change, bars), running.keep_holding(self.kube, ref), running.keep_asking(asker)
            beside = list(map(asyncio.create_task, works))
            try:
                ended = await running.until_paused(self.kube, config, change, asker if takes_turns else None)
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
