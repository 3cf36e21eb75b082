"""Driving one workload's change until it ends."""

import asyncio
from dataclasses import replace
from functools import partial

from unstuck import logs
from unstuck.audit.cache import Cache
from unstuck.changes import orders, progress, records
from unstuck.changes.active import ActiveChange, Pursuit
from unstuck.changes.deciding import acceptance
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.journal import Ending, Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.recreating import settling
from unstuck.changes.steps import Attempt, CalledOff, Run, Step
from unstuck.changes.walk import Walk, take_first
from unstuck.config.model import Config
from unstuck.errors import UnstuckError, Waiting
from unstuck.formats import stored
from unstuck.formats.stored import FINISH
from unstuck.history.record import Phase
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.installation import Installation
from unstuck.kube.objects import Json, contains, is_deleting, uid_of
from unstuck.kube.resources import Ref
from unstuck.moves.queue.interface import Turns
from unstuck.text import command

# Few at a time keeps the garbage collector's queue short, and with it the time for which each workload is missing.
_AT_ONCE = 8
_ENDS = {
    Ending.APPLIED: (progress.APPLIED, Phase.SUCCEEDED),
    Ending.CANCELLED: (progress.DROPPED, Phase.CANCELLED),
    Ending.REFUSED: (progress.FAILED, Phase.FAILED),
    Ending.DROPPED: (progress.DROPPED, Phase.DROPPED),
}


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
        work = Pursuit(change, secret, self._kube, self.config.timings, self._queue, self._cache is not None)
        async with work.recorder.keeping_current():
            await self._keep_trying(work)

    async def _keep_trying(self, work: Pursuit) -> None:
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
            await work.wait(pause)

    def _explain(self, error: UnstuckError) -> Waiting:
        if isinstance(error, KubeError) and error.status in (404, 409):
            return Waiting(f"something else keeps writing: {error}")
        if isinstance(error, KubeError) and error.status == 403 and self._cache:
            resume = command("unstuck", "resume", "--install-namespace", self._installation.namespace)
            return Waiting(f"{error}. If the auditor lacks the rights for an open journal, run: {resume}", blocked=True)
        return Waiting(str(error), blocked=True)

    async def _advance(self, work: Pursuit) -> bool:
        """Begin a change, or take its steps until one has to wait. Gives whether there was anything to do."""
        change, secret = work.change, work.secret
        if not (journal := await secret.load()):
            return await self._without_journal(work)
        change.ref, change.journal, first = replace(change.ref, uid=journal.uid), journal, journal.step
        work.had_change = True
        if journal.step != FINISH:
            await work.recorder.follow_journal(journal)
            if change.announced != journal.pending:
                await work.tell(progress.STARTED, f"the change has started: {journal.summary}")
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

    async def _without_journal(self, work: Pursuit) -> bool:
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

    async def _run(self, work: Pursuit, journal: Journal, attempt: Attempt) -> Run[Journal]:
        change, inquiry = work.change, Inquiry(self._kube, self._installation, self.config)
        rules, decide = change.kind.rules, partial(change.kind.decide_in_cluster, inquiry)
        save, tell = partial(work.secret.save, journal), work.tell
        run = Run(
            self._kube, inquiry, rules, decide, self._cache, work.ref, journal, save, attempt, tell, lambda: change.halt
        )
        run.queue = self._queue
        # Read after the journal. So either this sees the hook's Secret, or the hook that follows sees the journal.
        run.winding_down = self._cache is not None and await inquiry.is_winding_down()
        return run

    async def _take_up(self, work: Pursuit, live: Json) -> bool:
        inquiry, unfinished = Inquiry(self._kube, self._installation, self.config), work.change.kind.unfinished
        if journal := unfinished and not is_deleting(live) and await unfinished(inquiry, live):
            await work.secret.save(journal)
        return bool(journal)

    async def _begin(self, work: Pursuit, live: Json, interrupted: Journal | None) -> bool:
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

    async def _drop(self, work: Pursuit, live: Json, pending: stored.Pending, off: CalledOff) -> None:
        """The record comes first, so that whoever sees the annotation gone finds the reason."""
        ref, (reason, phase) = Ref.to(work.ref.resource, live), _ENDS[off.ending]
        await progress.tell(self._kube, ref, reason, str(off))
        await work.recorder.end(records.ended(records.of_pending(ref, pending), phase, str(off), live))
        is_cancelled = off.ending is Ending.CANCELLED
        await self._kube.patch(ref, acceptance.taking_back(live, pending) if is_cancelled else stored.NOT_PENDING)

    async def _offer(self, work: Pursuit, run: Run[Journal], step: Step[Journal]) -> None:
        """Let a newer pending change take over the journal, if it is ready to."""
        try:
            if not run.winding_down and await self._begin(work, run.live, run.journal):
                raise _TakenOver
        except Waiting:
            if work.change.attempt and step.pauses_for(work.change.attempt.pending):
                raise

    async def _finish(self, work: Pursuit, journal: Journal) -> None:
        change, record, (reason, phase) = work.change, records.of_journal(work.ref, journal), _ENDS[journal.ending]
        if journal.ending is Ending.APPLIED:
            await work.tell(reason, f"the {work.ref.resource.kind} is now as asked: {journal.summary}")
            await work.recorder.end(records.ended(record, phase))
        elif journal.postponed:
            await work.tell(progress.WAITING, journal.cause)
            work.recorder.leave_journal(journal)
        else:
            message = f"the change was not made: {journal.cause}"
            await work.tell(reason, message)
            live = await self._kube.get(work.ref) or {}
            await work.recorder.end(
                records.ended(record, phase, message, live if uid_of(live) == journal.uid else None)
            )
        await work.secret.delete()
        if not journal.postponed:
            change.ended(journal)
