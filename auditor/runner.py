"""One task for each workload that has a pending change or an open journal."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from unstuck import logs
from unstuck.audit.cache import Cache, Input, View
from unstuck.audit.inputs.journals import JOURNALS, JournalEntry
from unstuck.audit.inputs.kept import UNSETTLED
from unstuck.changes.active import ActiveChange
from unstuck.changes.journal import Journal
from unstuck.changes.kinds import KINDS
from unstuck.changes.procedure import Procedure
from unstuck.formats.annotations import Mode
from unstuck.history.record import Phase
from unstuck.kube.resources import Ref, Resource
from unstuck.moves.state import TicketState, Turn


@dataclass
class _Task:
    change: ActiveChange
    since: float
    asked: str = ""  # its pending change and its orders, as the cache last showed them


@dataclass
class Runner:
    procedure: Procedure
    cache: Cache
    group: asyncio.TaskGroup
    count: Callable[[Resource, Journal], None]
    _tasks: dict[Ref, _Task] = field(default_factory=dict)

    def under_way(self) -> list[float]:
        """When each unfinished change began, or when its copy was last seen to advance."""
        return [max(task.since, task.change.advanced_at) for task in self._tasks.values()]

    def replicas(self) -> Iterator[tuple[Ref, str, Turn]]:
        """Those whose turn in a move has come, each with its workload and its name."""
        for ref, task in self._tasks.items():
            for name, state in task.change.journal.replicas.items() if task.change.journal else ():
                yield ref, name, state

    def moves(self) -> Iterator[tuple[Phase, Journal]]:
        for task in self._tasks.values():
            if (journal := task.change.announced and task.change.journal) and journal.moving:
                is_queued = journal.ticket and journal.ticket.state is TicketState.QUEUED
                yield task.change.phase or (Phase.QUEUED if is_queued else Phase.RUNNING), journal

    def wake(self, ref: Ref) -> None:
        if task := self._tasks.get(ref):
            task.change.woken.set()

    def changed(self, source: Input[Any], namespaces: Iterable[str]) -> None:
        if source is JOURNALS:
            for namespace in namespaces:
                for entry in View(self.cache, namespace)[JOURNALS]:
                    self._follow_journal(entry)
        for kind in KINDS.values():
            for namespace in namespaces if source is kind.watched else ():
                if not self.procedure.config.excludes(namespace):
                    # A watch need not keep the workloads that have no pending change.
                    busy = {
                        ref.name: ""
                        for ref in self._tasks
                        if (ref.resource, ref.namespace) == (kind.resource, namespace)
                    }
                    records = View(self.cache, namespace)[source]
                    seen = {one.name: one.pending + one.orders for one in records if one.pending or one.name in busy}
                    for name, asked in (busy | seen).items():
                        self._follow_workload(Ref(kind.resource, namespace, name), asked)
        if UNSETTLED in self.cache.stores and (
            source is UNSETTLED or source in (one.watched for one in KINDS.values())
        ):
            for namespace in namespaces:
                self._follow_volumes(namespace)

    async def sweep(self) -> None:
        """A volume can be kept for an update that is never stored, and no watch tells of that."""
        while True:
            await asyncio.sleep(self.procedure.config.timings.poll)
            for namespace in self.cache[UNSETTLED].scopes():
                self._follow_volumes(str(namespace))

    def _follow_volumes(self, namespace: str) -> None:
        view = View(self.cache, namespace)
        for one in view[UNSETTLED]:
            if not (kind := KINDS.get(one.kind)) or kind.rules.mode(self.procedure.config) is not Mode.FIX:
                continue
            if not one.parked or view.named(kind.watched, one.workload_name):
                self._task_for(Ref(kind.resource, namespace, one.workload_name)).change.is_unsettled = True

    def _follow_journal(self, entry: JournalEntry) -> None:
        if entry.kind not in KINDS:
            logs.warning("a journal is for a kind that this release cannot change", name=entry.name, kind=entry.kind)
        elif entry.workload_namespace and entry.workload_name:
            task = self._task_for(Ref(KINDS[entry.kind].resource, entry.workload_namespace, entry.workload_name))
            task.since = min(task.since, entry.created)

    def _follow_workload(self, ref: Ref, asked: str) -> None:
        if (asked or ref in self._tasks) and (task := self._task_for(ref)).asked != asked:
            task.asked = asked
            task.change.woken.set()

    def _task_for(self, ref: Ref) -> _Task:
        if ref not in self._tasks:
            self._tasks[ref] = _Task(ActiveChange(ref, partial(self.count, ref.resource)), time.time())
            self.group.create_task(self._carry_out(ref))
        return self._tasks[ref]

    async def _carry_out(self, ref: Ref) -> None:
        try:
            await self.procedure.carry_out(self._tasks[ref].change)
        finally:
            del self._tasks[ref]
