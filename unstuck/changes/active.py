"""One object's change between two tries: what this process knows of it, and saying why it waits."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from unstuck.changes import giving_way, progress
from unstuck.changes.journal import Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.kind import Kind
from unstuck.changes.kinds import KINDS
from unstuck.changes.recorder import Recorder
from unstuck.changes.steps import Attempt, Halt, Parked
from unstuck.config.timings import Timings
from unstuck.errors import UnstuckError, Waiting
from unstuck.formats import stored
from unstuck.formats.annotations import By
from unstuck.history.record import Phase, Status
from unstuck.kube.client import Kube
from unstuck.kube.resources import Ref
from unstuck.moves.queue.interface import Turns
from unstuck.moves.state import TicketState

_BLOCKED_SECONDS = 20 * 60  # longer than any wait that ends by itself
_REMIND_SECONDS = 1800  # Events expire after an hour
_POLLS_IF_PARKED = 6  # a whole fleet can be, and a watch or the queue ends the wait


@dataclass
class ActiveChange:
    """What this process knows of one workload's change between two tries. A crash loses nothing that matters."""

    ref: Ref
    ended: Callable[[Journal], None] = lambda _: None
    journal: Journal | None = None  # as last seen
    woken: asyncio.Event = field(default_factory=asyncio.Event)  # set it to end a wait early
    attempt: Attempt | None = None
    waiting: str = ""
    waiting_since: float = 0
    told_at: float | None = None
    phase: Phase | None = None  # if it is parked or blocked
    announced: stored.Pending | None = None  # whose journal is open, once an Event has said so
    advanced_at: float = 0  # when a long piece of work was last seen to get on
    instead: Kind[Any] | None = None  # to be taken through other steps than those of its kind
    halt: Halt | None = None
    is_unsettled: bool = False  # volumes are kept for it, although it may have neither a journal nor a pending change

    @property
    def kind(self) -> Kind[Any]:
        return self.instead or KINDS[self.ref.resource.kind]


@dataclass
class Pursuit:
    """All that goes with the change for as long as it is being carried out."""

    change: ActiveChange
    secret: JournalSecret
    kube: Kube
    timings: Timings
    queue: Turns | None
    is_watched: bool  # whatever could end a wait sets `change.woken`
    had_change: bool = False

    def __post_init__(self) -> None:
        self.ref = replace(self.change.ref, uid="")  # by name alone
        by = By.COMMAND if self.change.instead else By.AUDITOR
        self.recorder = Recorder(self.kube, self.ref, by, self.timings.poll, self._describe)

    async def tell(self, reason: str, message: str) -> None:
        await progress.tell(self.kube, self.change.ref, reason, message)

    def _describe(self, status: Status) -> None:
        change = self.change
        status.phase, status.message = change.phase or status.phase, change.waiting if change.told_at else ""
        status.position = self.queue.position(self.ref) if self.queue else None

    async def wait(self, pause: Waiting) -> None:
        change, now, timings = self.change, time.monotonic(), self.timings
        if str(pause) != change.waiting:
            change.waiting, change.waiting_since, change.told_at, change.phase = str(pause), now, None, None
        waited, parked = now - change.waiting_since, pause.phase if isinstance(pause, Parked) else None
        if pause.advancing or (parked and not pause.blocked):
            change.advanced_at = time.time()
        blocked = pause.blocked or min(waited, time.time() - change.advanced_at) >= _BLOCKED_SECONDS
        phase = Phase.BLOCKED if blocked else parked
        is_news = change.told_at is None or phase is not change.phase or now - change.told_at >= _REMIND_SECONDS
        if is_news := is_news and (waited >= timings.waiting_event or parked is Phase.PAUSED):
            change.told_at, change.phase = now, phase
            await self.tell(progress.BLOCKED if blocked else progress.WAITING, str(pause))
        with suppress(UnstuckError):
            await self._note_in_journal(pause, waited, is_news=is_news)
        if is_news:
            await self.recorder.flush()
        longest = min(max(timings.first_poll, waited / 4), timings.poll)
        if parked and change.told_at and self.is_watched:
            longest = timings.poll * _POLLS_IF_PARKED
        with suppress(TimeoutError):
            async with asyncio.timeout(min(longest, pause.within - (time.monotonic() - now))):
                await change.woken.wait()

    async def _note_in_journal(self, pause: Waiting, waited: float, *, is_news: bool) -> None:
        """The step may have changed the journal without saving it, so any note goes onto the stored one."""
        change, queue = self.change, self.queue

        def note(journal: Journal) -> None:
            if is_news or (change.told_at and change.phase):  # a turn that starts over clears it at each try
                journal.waiting, journal.phase = str(pause), change.phase or ""
            elif journal.phase not in ("", Phase.BLOCKED) and journal.waiting != str(pause):
                journal.waiting, journal.phase = "", ""
            if queue and journal.ticket:
                is_in_the_way = partial(queue.is_in_the_way, self.ref)
                giving_way.revise(journal, pause, waited, self.timings, is_in_the_way)

        if not (seen := change.announced and change.journal):
            return
        before = seen.waiting, seen.phase, copy(seen.ticket)
        note(seen)
        if (is_news or before != (seen.waiting, seen.phase, seen.ticket)) and (journal := await self.secret.load()):
            note(journal)
            await self.secret.save(journal)
            if queue and journal.ticket and journal.ticket.state is TicketState.OUT:
                await queue.leave(self.ref)
