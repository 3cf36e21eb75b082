"""Keeping the records of one object's changes current. There are two while a newer change waits for an older one."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from unstuck.changes import records
from unstuck.changes.journal import Journal
from unstuck.formats.annotations import By
from unstuck.formats.stored import Pending
from unstuck.history import writing
from unstuck.history.record import ChangeRecord, Phase, Status
from unstuck.kube.client import Kube
from unstuck.kube.resources import Ref

_LOOKS_A_POLL = 5
_POLLS_TO_RENEW = 60  # in case somebody has edited or deleted it


@dataclass
class _Open:
    pending: Pending
    journal: Journal | None = None
    written: Status | None = None
    tried_at: float = 0


@dataclass
class Recorder:
    kube: Kube
    ref: Ref
    by: By
    poll: float
    describe: Callable[[Status], None]  # adds why the change waits
    _open: dict[str, _Open] = field(default_factory=dict)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @asynccontextmanager
    async def keeping_current(self) -> AsyncIterator[None]:
        """Beside the steps, so that no record is written in the time of a replica that is down."""

        async def keep() -> None:
            while True:
                await asyncio.sleep(self.poll / _LOOKS_A_POLL)
                await self._write_news()

        task = asyncio.create_task(keep())
        try:
            yield
        finally:
            task.cancel()

    async def follow_journal(self, journal: Journal) -> None:
        """Its record is written before any step, since it is all that some can see once `pending` has gone."""
        one = self._open.setdefault(records.name_for(self.ref, journal.pending), _Open(journal.pending))
        is_new, one.journal = one.journal is None, journal
        if is_new:
            one.tried_at = 0
            await self._write_news()

    async def follow_pending(self, pending: Pending | None, beside: Journal | None, *, exists: bool = True) -> None:
        """Any other change that was open has been taken back or replaced."""
        names = {records.name_for(self.ref, one) for one in (pending, beside and beside.pending) if one}
        for one in [one for name, one in self._open.items() if name not in names]:
            phase, why = (Phase.CANCELLED, "it was taken back") if exists else (Phase.DROPPED, "the object was deleted")
            phase, why = (Phase.REPLACED, "a newer change took its place") if pending else (phase, why)
            await self.end(records.ended(self._record(one), phase, why), unless_ended=True)
        if pending:
            self._open.setdefault(records.name_for(self.ref, pending), _Open(pending))

    def leave_journal(self, journal: Journal) -> None:
        """Its change is pending as before."""
        self._open[records.name_for(self.ref, journal.pending)] = _Open(journal.pending)

    async def end(self, record: ChangeRecord, *, unless_ended: bool = False) -> None:
        async with self._lock:
            self._open.pop(record.name, None)
            await writing.write(self.kube, record, unless_ended=unless_ended)

    async def flush(self) -> None:
        for one in self._open.values():
            one.tried_at = 0
        await self._write_news()

    def _record(self, one: _Open) -> ChangeRecord:
        return records.of_journal(self.ref, one.journal) if one.journal else records.of_pending(self.ref, one.pending)

    async def _write_news(self) -> None:
        async with self._lock:
            for one in list(self._open.values()):
                self.describe((record := self._record(one)).status)
                if time.time() - one.tried_at >= self.poll * _polls_between(one.written, record.status):
                    one.tried_at = time.time()
                    one.written = record.status if await writing.write(self.kube, record, self.by) else None


def _polls_between(written: Status | None, status: Status) -> float:
    """Figures change all the time, and a whole queue moves up at once."""
    if written is None:
        return 1
    if _without_figures(written) != _without_figures(status):
        return 0
    return _POLLS_TO_RENEW if written == status else max(1, (status.position or 0) / 10)


def _without_figures(status: Status) -> object:
    return replace(status, position=None, replicas=[]), [(one.name, one.phase) for one in status.replicas]
