"""Driving one workload's change until it ends, and saying why whenever it has to wait."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from msgspec import UNSET

from unstuck import logs
from unstuck.audit.cache import Cache
from unstuck.changes import progress
from unstuck.changes.deciding import acceptance
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.journal import Ending, Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.kind import Kind
from unstuck.changes.kinds import KINDS
from unstuck.changes.recreating import settling
from unstuck.changes.steps import Attempt, CalledOff, Halt, Run, Step
from unstuck.changes.walk import Walk, take_first
from unstuck.config.model import Config
from unstuck.errors import UnstuckError, Waiting
from unstuck.formats import annotations, stored
from unstuck.formats.stored import FINISH
from unstuck.kube import events
from unstuck.kube.client import Kube, KubeError
from unstuck.kube.installation import Installation
from unstuck.kube.objects import Json, is_deleting, uid_of, union
from unstuck.kube.resources import Ref
from unstuck.text import command

# Few at a time keeps the garbage collector's queue short, and with it the time for which each workload is missing.
_AT_ONCE = 8
_BLOCKED_SECONDS = 20 * 60  # longer than any wait that ends by itself
_REMIND_SECONDS = 1800  # Events expire after an hour
_EVENT_OF = {
    Ending.APPLIED: progress.APPLIED,
    Ending.CANCELLED: events.CHANGE_DROPPED,
    Ending.REFUSED: events.CHANGE_FAILED,
    Ending.DROPPED: events.CHANGE_DROPPED,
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
    told_blocked: bool = False
    announced: stored.Pending | None = None  # whose journal is open, once an Event has said so
    advanced_at: float = 0  # when a long piece of work was last seen to get on
    instead: Kind[Any] | None = None  # to be taken through other steps than those of its kind
    halt: Halt | None = None
    is_unsettled: bool = False  # volumes are kept for it, although it may have neither a journal nor a pending change

    @property
    def kind(self) -> Kind[Any]:
        return self.instead or KINDS[self.ref.resource.kind]


class _TakenOver(Exception):
    """A newer change has replaced the journal, or has been dropped. Either way, read everything again."""


class Procedure:
    def __init__(self, kube: Kube, installation: Installation, config: Config, cache: Cache | None) -> None:
        """With no cache it only finishes journals, and begins nothing new."""
        self._kube, self._installation, self.config, self._cache = kube, installation, config, cache
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def carry_out(self, change: ActiveChange, secret: JournalSecret | None = None) -> None:
        """Returns when the workload has neither a journal nor a pending change."""
        secret = secret or JournalSecret.of(self._kube, self._installation.namespace, change.ref)
        while True:
            change.woken.clear()
            try:
                async with self._slots:
                    if not await self._advance(change, secret) and not change.woken.is_set():
                        return
                change.waiting = ""
                continue
            except Waiting as waiting:
                pause = waiting
            except UnstuckError as error:
                pause = self._explain(error)
            except Exception as error:
                logs.bug("a step of a change failed", error, object=str(change.ref))
                pause = Waiting(f"an unexpected {type(error).__name__}; see the auditor's log", blocked=True)
            await self._wait(change, secret, pause)

    def _explain(self, error: UnstuckError) -> Waiting:
        if isinstance(error, KubeError) and error.status in (404, 409):
            return Waiting(f"something else keeps writing: {error}")
        if isinstance(error, KubeError) and error.status == 403 and self._cache:
            resume = command("unstuck", "resume", "--install-namespace", self._installation.namespace)
            return Waiting(f"{error}. If the auditor lacks the rights for an open journal, run: {resume}", blocked=True)
        return Waiting(str(error), blocked=True)

    async def _advance(self, change: ActiveChange, secret: JournalSecret) -> bool:
        """Begin a change, or take its steps until one has to wait. Gives whether there was anything to do."""
        if not (journal := await secret.load()):
            change.announced = None
            live = await self._kube.get(change.ref) if self._cache else None
            if live and change.is_unsettled and await self._take_up(change, secret, live):
                return True
            if live and await self._begin(change, secret, live, None):
                return True
            if change.is_unsettled:
                await settling.settle(self._kube, self.config, replace(change.ref, uid="", version=""))
            return False
        change.ref, change.journal, first = replace(change.ref, uid=journal.uid), journal, journal.step
        if change.announced != journal.pending and journal.step != FINISH:
            await self._tell(change, progress.STARTED, f"the change has started: {journal.summary}", journal)
            change.announced = journal.pending
        run = await self._run(change, secret, journal, Attempt(journal.pending))
        try:
            await Walk(run, partial(self._offer, change, secret, run)).through(change.kind.steps[1:], journal)
        except _TakenOver:
            return True
        finally:
            if journal.step != first:  # the same reason at a later step is a new wait
                change.ref, change.waiting = replace(change.ref, uid=journal.uid), ""
        if journal.ending is Ending.DROPPED:  # or a workload of this name that comes back could take it up again
            journal.step = FINISH
            await secret.save(journal)
        await self._finish(change, secret, journal)
        return True

    async def _run(
        self, change: ActiveChange, secret: JournalSecret, journal: Journal, attempt: Attempt
    ) -> Run[Journal]:
        inquiry, ref = Inquiry(self._kube, self._installation, self.config), replace(change.ref, uid="")
        rules, decide = change.kind.rules, partial(change.kind.decide_in_cluster, inquiry)
        save, tell = partial(secret.save, journal), partial(self._tell, change, journal=journal)
        run = Run(
            self._kube, inquiry, rules, decide, self._cache, ref, journal, save, attempt, tell, lambda: change.halt
        )
        # Read after the journal. So either this sees the hook's Secret, or the hook that follows sees the journal.
        run.winding_down = self._cache is not None and await inquiry.is_winding_down()
        return run

    async def _take_up(self, change: ActiveChange, secret: JournalSecret, live: Json) -> bool:
        inquiry, unfinished = Inquiry(self._kube, self._installation, self.config), change.kind.unfinished
        if journal := unfinished and not is_deleting(live) and await unfinished(inquiry, live):
            await secret.save(journal)
        return bool(journal)

    async def _begin(
        self, change: ActiveChange, secret: JournalSecret, live: Json, interrupted: Journal | None
    ) -> bool:
        """Take the first step of the workload's pending change, and store its journal. Gives whether there is one."""
        change.ref = Ref.to(change.kind.resource, live, unchanged=False)
        pending = stored.pending_of(live)
        if not (pending and self._cache) or self.config.excludes(change.ref.namespace):
            change.attempt = None
            return False
        if not change.attempt or change.attempt.pending != pending:
            change.attempt = Attempt(pending)
        first, *later = change.kind.steps
        journal = change.kind.journal(step=first.name, workload=live, pending=pending, uid=uid_of(live))
        run = replace(await self._run(change, secret, journal, change.attempt), live=live, interrupted=interrupted)
        try:
            await take_first(first, run)
        except CalledOff as off:
            await self._drop(change, live, pending, off)
        else:
            journal.step = next(step.name for step in later if step.applies(journal))
            await secret.save(journal)
        change.attempt = None
        return True

    async def _drop(self, change: ActiveChange, live: Json, pending: stored.Pending, off: CalledOff) -> None:
        """The Event comes first, so that whoever sees the annotation gone finds the reason."""
        ref, cancelled = Ref.to(change.kind.resource, live), off.ending is Ending.CANCELLED
        dropped = progress.of(pending, live=live, cancelled=cancelled)
        await progress.record(self._kube, ref, events.CHANGE_DROPPED, str(off), dropped)
        used_up = [annotations.ACCEPT] if cancelled and acceptance.goes_with(live, pending) else []
        await self._kube.patch(ref, union(stored.NOT_PENDING, {"metadata": {"annotations": dict.fromkeys(used_up)}}))

    async def _offer(self, change: ActiveChange, secret: JournalSecret, run: Run[Journal], step: Step[Journal]) -> None:
        """Let a newer pending change take over the journal, if it is ready to."""
        try:
            if not run.winding_down and await self._begin(change, secret, run.live, run.journal):
                raise _TakenOver
        except Waiting:
            if change.attempt and step.pauses_for(change.attempt.pending):
                raise

    async def _finish(self, change: ActiveChange, secret: JournalSecret, journal: Journal) -> None:
        kube, reason, cancelled = self._kube, _EVENT_OF[journal.ending], journal.ending is Ending.CANCELLED
        if journal.ending is Ending.APPLIED:
            message, live = f"the {change.ref.resource.kind} is now as asked: {journal.summary}", None
        elif journal.postponed:
            reason, message, live = progress.WAITING, journal.cause, None
        else:
            message, live = f"the change was not made: {journal.cause}", await kube.get(change.ref)
        ended = progress.of(journal.pending, step=FINISH, live=live, cancelled=cancelled)
        await progress.record(kube, change.ref, reason, message, ended)
        await secret.delete()
        if not journal.postponed:
            change.ended(journal)

    async def _tell(self, change: ActiveChange, reason: str, message: str, journal: Journal | None) -> None:
        about: stored.Progress | None
        if journal:
            about = progress.of(journal.pending, step=journal.step)
            about.replicas = journal.progress_of_replicas() or UNSET
        else:
            about = progress.of(change.attempt.pending) if change.attempt else None
        await progress.record(self._kube, change.ref, reason, message, about)

    async def _wait(self, change: ActiveChange, secret: JournalSecret, pause: Waiting) -> None:
        now, timings = time.monotonic(), self.config.timings
        if str(pause) != change.waiting:
            change.waiting, change.waiting_since, change.told_at = str(pause), now, None
        waited = now - change.waiting_since
        change.advanced_at = time.time() if pause.advancing else change.advanced_at
        blocked = pause.blocked or min(waited, time.time() - change.advanced_at) >= _BLOCKED_SECONDS
        is_news = change.told_at is None or blocked != change.told_blocked or now - change.told_at >= _REMIND_SECONDS
        if waited >= timings.waiting_event and is_news:
            change.told_at, change.told_blocked = now, blocked
            reason = progress.BLOCKED if blocked else progress.WAITING
            await self._tell(change, reason, str(pause), change.journal if change.announced else None)
            with suppress(UnstuckError):
                if journal := await secret.load():
                    journal.waiting = str(pause)
                    await secret.save(journal)
        left = pause.within - (time.monotonic() - now)
        with suppress(TimeoutError):
            async with asyncio.timeout(min(max(timings.first_poll, waited / 4), timings.poll, left)):
                await change.woken.wait()
