"""Driving one workload's change until it ends, and saying why whenever it has to wait."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from unstuck import logs
from unstuck.audit.cache import Cache
from unstuck.changes import giving_way, orders, progress, records
from unstuck.changes.deciding import acceptance
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.journal import Ending, Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.kind import Kind
from unstuck.changes.kinds import KINDS
from unstuck.changes.recorder import Recorder
from unstuck.changes.recreating import settling
from unstuck.changes.steps import Attempt, CalledOff, Halt, Parked, Run, Step
from unstuck.changes.walk import Walk, take_first
from unstuck.config.model import Config
from unstuck.errors import UnstuckError, Waiting
from unstuck.formats import stored
from unstuck.formats.annotations import By
from unstuck.formats.stored import FINISH
from unstuck.history.record import Phase, Status
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.installation import Installation
from unstuck.kube.objects import Json, contains, is_deleting, uid_of
from unstuck.kube.resources import Ref
from unstuck.moves.queue.interface import Turns
from unstuck.moves.state import TicketState
from unstuck.text import command

# Few at a time keeps the garbage collector's queue short, and with it the time for which each workload is missing.
_AT_ONCE = 8
_BLOCKED_SECONDS = 20 * 60  # longer than any wait that ends by itself
_REMIND_SECONDS = 1800  # Events expire after an hour
_POLLS_IF_PARKED = 6  # a whole fleet can be, and a watch or the queue ends the wait
_ENDS = {
    Ending.APPLIED: (progress.APPLIED, Phase.SUCCEEDED),
    Ending.CANCELLED: (progress.DROPPED, Phase.CANCELLED),
    Ending.REFUSED: (progress.FAILED, Phase.FAILED),
    Ending.DROPPED: (progress.DROPPED, Phase.DROPPED),
}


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
class _Work:
    change: ActiveChange
    secret: JournalSecret
    recorder: Recorder
    ref: Ref  # by name alone
    had_change: bool = False


class _TakenOver(Exception):
    """A newer change has replaced the journal, or has been dropped. Either way, read everything again."""


class Procedure:
    def __init__(
        self, kube: Kube, installation: Installation, config: Config, cache: Cache | None, queue: Turns | None = None
    ) -> None:
        """With no cache it only finishes journals, and begins nothing new."""
        self._kube, self._installation, self.config, self._cache = kube, installation, config, cache
        self._queue = queue
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def carry_out(self, change: ActiveChange, secret: JournalSecret | None = None) -> None:
        """Returns when the workload has neither a journal nor a pending change."""
        secret = secret or JournalSecret.of(self._kube, self._installation.namespace, change.ref)
        by, ref = By.COMMAND if change.instead else By.AUDITOR, replace(change.ref, uid="")
        recorder = Recorder(self._kube, ref, by, self.config.timings.poll, partial(self._describe, change, ref))
        async with recorder.keeping_current():
            await self._keep_trying(_Work(change, secret, recorder, ref))
        if self._queue:
            await self._queue.leave(ref)

    async def _keep_trying(self, work: _Work) -> None:
        change = work.change
        while True:
            change.woken.clear()
            try:
                async with self._slots:
                    if not await self._advance(work) and not change.woken.is_set():
                        return
                change.waiting, change.phase = "", None
                continue
            except Waiting as waiting:
                pause = waiting
            except UnstuckError as error:
                pause = self._explain(error)
            except Exception as error:
                logs.bug("a step of a change failed", error, object=str(change.ref))
                pause = Waiting(f"an unexpected {type(error).__name__}; see the auditor's log", blocked=True)
            await self._wait(work, pause)

    def _explain(self, error: UnstuckError) -> Waiting:
        if isinstance(error, KubeError) and error.status in (404, 409):
            return Waiting(f"something else keeps writing: {error}")
        if isinstance(error, KubeError) and error.status == 403 and self._cache:
            resume = command("unstuck", "resume", "--install-namespace", self._installation.namespace)
            return Waiting(f"{error}. If the auditor lacks the rights for an open journal, run: {resume}", blocked=True)
        return Waiting(str(error), blocked=True)

    async def _advance(self, work: _Work) -> bool:
        """Begin a change, or take its steps until one has to wait. Gives whether there was anything to do."""
        change, secret = work.change, work.secret
        if not (journal := await secret.load()):
            return await self._without_journal(work)
        change.ref, change.journal, first = replace(change.ref, uid=journal.uid), journal, journal.step
        work.had_change = True
        if journal.step != FINISH:
            await work.recorder.follow_journal(journal)
            if change.announced != journal.pending:
                await self._tell(change, progress.STARTED, f"the change has started: {journal.summary}")
                change.announced = journal.pending
        run = await self._run(work, journal, Attempt(journal.pending))
        try:
            await Walk(run, partial(self._offer, work, run)).through(change.kind.steps[1:], journal)
        except _TakenOver:
            return True
        finally:
            if journal.step != first:  # the same reason at a later step is a new wait
                change.ref, change.waiting = replace(change.ref, uid=journal.uid), ""
        if journal.ending is Ending.DROPPED:  # or a workload of this name that comes back could take it up again
            journal.step = FINISH
            await secret.save(journal)
        await self._finish(work, journal)
        return True

    async def _without_journal(self, work: _Work) -> bool:
        change = work.change
        change.announced = None
        if self._queue:
            await self._queue.leave(work.ref)
        live = await self._kube.get(change.ref)
        if live and self._cache and change.is_unsettled and await self._take_up(work, live):
            return True
        if live and self._cache and await self._begin(work, live, None):
            return True
        await work.recorder.follow_pending(None, None, exists=bool(live))
        if live and work.had_change and not (contains(live, orders.NONE) or stored.pending_of(live)):
            with unless(403, 404):  # a pause would hold up the next change
                await self._kube.patch(Ref.to(change.kind.resource, live), orders.NONE)
        if change.is_unsettled:
            await settling.settle(self._kube, self.config, work.ref)
        return False

    async def _run(self, work: _Work, journal: Journal, attempt: Attempt) -> Run[Journal]:
        change, inquiry = work.change, Inquiry(self._kube, self._installation, self.config)
        rules, decide = change.kind.rules, partial(change.kind.decide_in_cluster, inquiry)
        save, tell = partial(work.secret.save, journal), partial(self._tell, change)
        run = Run(
            self._kube, inquiry, rules, decide, self._cache, work.ref, journal, save, attempt, tell, lambda: change.halt
        )
        run.queue = self._queue
        # Read after the journal. So either this sees the hook's Secret, or the hook that follows sees the journal.
        run.winding_down = self._cache is not None and await inquiry.is_winding_down()
        return run

    async def _take_up(self, work: _Work, live: Json) -> bool:
        inquiry, unfinished = Inquiry(self._kube, self._installation, self.config), work.change.kind.unfinished
        if journal := unfinished and not is_deleting(live) and await unfinished(inquiry, live):
            await work.secret.save(journal)
        return bool(journal)

    async def _begin(self, work: _Work, live: Json, interrupted: Journal | None) -> bool:
        """Take the first step of the workload's pending change, and store its journal. Gives whether there is one."""
        change = work.change
        change.ref = Ref.to(change.kind.resource, live, unchanged=False)
        pending = stored.pending_of(live) if self._cache and not self.config.excludes(change.ref.namespace) else None
        await work.recorder.follow_pending(pending, interrupted)
        if not pending:
            change.attempt = None
            return False
        if not change.attempt or change.attempt.pending != pending:
            change.attempt, work.had_change = Attempt(pending), True
        first, *later = change.kind.steps
        journal = change.kind.journal(step=first.name, workload=live, pending=pending, uid=uid_of(live))
        run = replace(await self._run(work, journal, change.attempt), live=live, interrupted=interrupted)
        try:
            await take_first(first, run)
        except CalledOff as off:
            await self._drop(work, live, pending, off)
        else:
            journal.step = next(step.name for step in later if step.applies(journal))
            await work.secret.save(journal)
            if interrupted:
                older = records.of_journal(work.ref, interrupted)
                await work.recorder.end(records.ended(older, Phase.REPLACED, "a newer change took over what was left"))
        change.attempt = None
        return True

    async def _drop(self, work: _Work, live: Json, pending: stored.Pending, off: CalledOff) -> None:
        """The record comes first, so that whoever sees the annotation gone finds the reason."""
        ref, (reason, phase) = Ref.to(work.ref.resource, live), _ENDS[off.ending]
        await progress.tell(self._kube, ref, reason, str(off))
        await work.recorder.end(records.ended(records.of_pending(ref, pending), phase, str(off), live))
        is_cancelled = off.ending is Ending.CANCELLED
        await self._kube.patch(ref, acceptance.taking_back(live, pending) if is_cancelled else stored.NOT_PENDING)

    async def _offer(self, work: _Work, run: Run[Journal], step: Step[Journal]) -> None:
        """Let a newer pending change take over the journal, if it is ready to."""
        try:
            if not run.winding_down and await self._begin(work, run.live, run.journal):
                raise _TakenOver
        except Waiting:
            if work.change.attempt and step.pauses_for(work.change.attempt.pending):
                raise

    async def _finish(self, work: _Work, journal: Journal) -> None:
        change, record, (reason, phase) = work.change, records.of_journal(work.ref, journal), _ENDS[journal.ending]
        if journal.ending is Ending.APPLIED:
            await self._tell(change, reason, f"the {work.ref.resource.kind} is now as asked: {journal.summary}")
            await work.recorder.end(records.ended(record, phase))
        elif journal.postponed:
            await self._tell(change, progress.WAITING, journal.cause)
            work.recorder.leave_journal(journal)
        else:
            message = f"the change was not made: {journal.cause}"
            await self._tell(change, reason, message)
            live = await self._kube.get(work.ref) or {}
            await work.recorder.end(
                records.ended(record, phase, message, live if uid_of(live) == journal.uid else None)
            )
        await work.secret.delete()
        if not journal.postponed:
            change.ended(journal)

    async def _tell(self, change: ActiveChange, reason: str, message: str) -> None:
        await progress.tell(self._kube, change.ref, reason, message)

    def _describe(self, change: ActiveChange, ref: Ref, status: Status) -> None:
        status.phase, status.message = change.phase or status.phase, change.waiting if change.told_at else ""
        status.position = self._queue.position(ref) if self._queue else None

    async def _wait(self, work: _Work, pause: Waiting) -> None:
        change, now, timings = work.change, time.monotonic(), self.config.timings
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
        with suppress(UnstuckError):
            await self._note_in_journal(work, pause, waited, is_news=is_news)
        if is_news:
            await work.recorder.flush()
            await self._tell(change, progress.BLOCKED if blocked else progress.WAITING, str(pause))
        longest = min(max(timings.first_poll, waited / 4), timings.poll)
        if parked and change.told_at and self._cache:
            longest = timings.poll * _POLLS_IF_PARKED
        with suppress(TimeoutError):
            async with asyncio.timeout(min(longest, pause.within - (time.monotonic() - now))):
                await change.woken.wait()

    async def _note_in_journal(self, work: _Work, pause: Waiting, waited: float, *, is_news: bool) -> None:
        """The step may have changed the journal without saving it, so any note goes onto the stored one."""
        change, queue = work.change, self._queue

        def note(journal: Journal) -> None:
            if is_news:
                journal.waiting, journal.phase = str(pause), change.phase or ""
            elif journal.phase not in ("", Phase.BLOCKED) and journal.waiting != str(pause):
                journal.waiting, journal.phase = "", ""
            if queue and journal.ticket:
                is_in_the_way = partial(queue.is_in_the_way, work.ref)
                giving_way.revise(journal, pause, waited, self.config.timings, is_in_the_way)

        if not (seen := change.announced and change.journal):
            return
        before = seen.waiting, seen.phase, copy(seen.ticket)
        note(seen)
        if (is_news or before != (seen.waiting, seen.phase, seen.ticket)) and (journal := await work.secret.load()):
            note(journal)
            await work.secret.save(journal)
            if queue and journal.ticket and journal.ticket.state is TicketState.OUT:
                await queue.leave(work.ref)
