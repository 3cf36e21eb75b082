"""Driving one set's change from step to step, and saying why whenever it has to wait."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from unstuck_changes import progress
from unstuck_changes.journal import Book, Ending, Journal, Step, Waiting
from unstuck_changes.statefulsets import claims, deletion, ownership, recreate, replacement
from unstuck_changes.statefulsets.begin import Attempt, Beginning
from unstuck_changes.statefulsets.conditions import Conditions
from unstuck_core import logs, stored
from unstuck_core.audit.snapshot import Snapshot
from unstuck_core.config import Config
from unstuck_core.errors import UnstuckError
from unstuck_core.installation import Installation
from unstuck_core.kube import events
from unstuck_core.kube.client import Kube, KubeError
from unstuck_core.kube.resources import STATEFUL_SET, Ref
from unstuck_core.objects import Json, is_deleting, uid_of
from unstuck_core.sets import rewrite
from unstuck_core.sets.inquiry import Inquiry
from unstuck_core.text import command

# Few at a time keeps the garbage collector's queue short, and with it the time for which each set is away.
_AT_ONCE = 8
_FIRST_POLL_SECONDS = 0.02
_BLOCKED_SECONDS = 20 * 60  # longer than any wait that ends by itself
_REMIND_SECONDS = 1800  # Events expire after an hour
_EVENT_OF = {
    Ending.APPLIED: progress.APPLIED,
    Ending.CANCELLED: events.CHANGE_DROPPED,
    Ending.REFUSED: events.CHANGE_FAILED,
    Ending.OVERTAKEN: events.CHANGE_DROPPED,
}


@dataclass
class Change:
    """One set's change, as far as it is known between steps."""

    ref: Ref
    ended: Callable[[Journal], None] = lambda _: None
    journal: Journal | None = None  # as last seen
    poked: asyncio.Event = field(default_factory=asyncio.Event)
    attempt: Attempt | None = None
    waiting: str = ""
    waiting_since: float = 0
    told_at: float | None = None
    told_blocked: bool = False
    announced: stored.Pending | None = None  # whose journal is open, once an Event has said so


class Procedure:
    def __init__(self, kube: Kube, installation: Installation, config: Config, snapshot: Snapshot | None) -> None:
        """With no snapshot it only finishes journals, and begins nothing new."""
        self._kube, self._installation, self.config = kube, installation, config
        self._conditions = Conditions(Inquiry(kube, installation, config), snapshot)
        self._beginning = Beginning(kube, self._conditions, snapshot) if snapshot else None
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def carry_out(self, change: Change) -> None:
        """Returns when the set has neither a journal nor a pending change."""
        book = Book.of(self._kube, self._installation.namespace, change.ref)
        while True:
            change.poked.clear()
            try:
                async with self._slots:
                    if not await self._advance(change, book) and not change.poked.is_set():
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
            await self._wait(change, book, pause)

    def _explain(self, error: UnstuckError) -> Waiting:
        if isinstance(error, KubeError) and error.status in (404, 409):
            return Waiting(f"something else keeps writing: {error}")
        if isinstance(error, KubeError) and error.status == 403 and self._beginning:
            resume = command("unstuck", "resume", "--install-namespace", self._installation.namespace)
            return Waiting(f"{error}. If the auditor lacks the rights for an open journal, run: {resume}", blocked=True)
        return Waiting(str(error), blocked=True)

    async def _advance(self, change: Change, book: Book) -> bool:
        """Take one step. Gives whether there was one to take."""
        kube, journal = self._kube, await book.load()
        if not journal:
            change.announced = None
            live = await kube.get(change.ref) if self._beginning else None
            return live is not None and await self._begin(change, book, live, None)
        change.ref, change.journal = journal.ref, journal
        if change.announced != journal.pending and journal.step is not Step.FINISH:
            await self._tell(change, progress.STARTED, f"the set is being changed: {journal.summary}", journal)
            change.announced = journal.pending
        if journal.step in (Step.PROTECT, Step.DELETE, Step.CREATE):
            await self._recreate(book, journal)
        elif journal.step is Step.FINISH:
            await self._finish(change, book, journal)
        elif (live := await kube.get(journal.ref)) and uid_of(live) == journal.uid and not is_deleting(live):
            await self._complete(change, book, journal, live)
        else:
            journal.end(Ending.OVERTAKEN, "somebody else deleted the set")
            await book.save(journal, Step.FINISH)
        return True

    async def _recreate(self, book: Book, journal: Journal) -> None:
        """Both in one go, since the set is away between them."""
        if journal.step is not Step.CREATE:
            await deletion.delete(self._kube, book, journal, self._conditions)
        if journal.step is Step.CREATE:
            await recreate.create(self._kube, book, journal, self.config)

    async def _begin(self, change: Change, book: Book, live: Json, interrupted: Journal | None) -> bool:
        change.ref = Ref.to(STATEFUL_SET, live, unchanged=False)
        pending = stored.pending_of(live)
        if not (pending and self._beginning) or self.config.excludes(change.ref.namespace):
            change.attempt = None
            return False
        if not change.attempt or change.attempt.pending != pending:
            change.attempt = Attempt(pending)
        if journal := await self._beginning.journal_for(live, change.attempt, interrupted):
            await book.save(journal)
        change.attempt = None
        return True

    async def _complete(self, change: Change, book: Book, journal: Journal, live: Json) -> None:
        kube, work = self._kube, journal.work
        if journal.step is Step.ADOPT:
            await recreate.adopt(kube, book, journal, live)
            return await book.save(journal, Step.CLAIMS)
        if journal.step is Step.CLAIMS:
            await recreate.keep_current_revision(kube, journal, live)
            await claims.relabel(kube, live, work)
            return await book.save(journal, Step.PODS if work.restart else Step.STORAGE)
        if await self._is_interrupted(change, book, journal, live):
            return None
        if journal.step is Step.PODS:
            await ownership.wait_until_observed(kube, live)
            await claims.delete_mistyped(kube, live, work)
            await replacement.replace(kube, book, journal, live)
            return await book.save(journal, Step.STORAGE)
        await claims.wait_for_storage(kube, live, work)
        return await self._finish(change, book, journal)

    async def _is_interrupted(self, change: Change, book: Book, journal: Journal, live: Json) -> bool:
        """A newer wish takes over the journal, and with it whatever is left to do."""
        try:
            return await self._begin(change, book, live, journal)
        except Waiting:
            # While it cannot begin, go on, unless it asks for other pods than the ones that would be made.
            if journal.step is Step.PODS and change.attempt and rewrite.held_path(change.attempt.pending):
                raise
            return False

    async def _finish(self, change: Change, book: Book, journal: Journal) -> None:
        kube, reason, cancelled = self._kube, _EVENT_OF[journal.ending], journal.ending is Ending.CANCELLED
        if journal.ending is Ending.APPLIED:
            message, live = f"the set is now as asked: {journal.summary}", None
        elif journal.postponed:
            reason, message, live = progress.WAITING, journal.cause, None
        else:
            message, live = f"the change was not made: {journal.cause}", await kube.get(journal.ref)
        ended = progress.of(journal.pending, step=Step.FINISH, live=live, cancelled=cancelled)
        await progress.record(kube, journal.ref, reason, message, ended)
        await book.close()
        if not journal.postponed:
            change.ended(journal)

    async def _tell(self, change: Change, reason: str, message: str, journal: Journal | None) -> None:
        about: stored.Progress | None
        if journal:
            about = progress.of(journal.pending, step=journal.step)
        else:
            about = progress.of(change.attempt.pending) if change.attempt else None
        await progress.record(self._kube, change.ref, reason, message, about)

    async def _wait(self, change: Change, book: Book, pause: Waiting) -> None:
        now = time.monotonic()
        if str(pause) != change.waiting:
            change.waiting, change.waiting_since, change.told_at = str(pause), now, None
        waited = now - change.waiting_since
        blocked = pause.blocked or waited >= _BLOCKED_SECONDS
        is_news = change.told_at is None or blocked != change.told_blocked or now - change.told_at >= _REMIND_SECONDS
        if waited >= self.config.timings.waiting_event and is_news:
            change.told_at, change.told_blocked = now, blocked
            reason = progress.BLOCKED if blocked else progress.WAITING
            await self._tell(change, reason, str(pause), change.journal if change.announced else None)
            with suppress(UnstuckError):
                if journal := await book.load():
                    journal.waiting = str(pause)
                    await book.save(journal)
        with suppress(TimeoutError):
            async with asyncio.timeout(min(max(_FIRST_POLL_SECONDS, waited / 4), self.config.timings.poll)):
                await change.poked.wait()
