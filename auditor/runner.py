"""One task for each set that has a pending change or an open journal."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from unstuck_changes.journal import Ending, Journal
from unstuck_changes.procedure import Change, Procedure
from unstuck_core.audit.findings import Outcome
from unstuck_core.audit.inputs.journals import JOURNALS
from unstuck_core.audit.inputs.workloads import STATEFUL_SETS
from unstuck_core.audit.snapshot import Input, Key, Snapshot, View
from unstuck_core.kube.resources import STATEFUL_SET, Ref

CHECK_LABEL = "statefulset-change"
_OUTCOME_OF = {
    Ending.APPLIED: Outcome.FIXED,
    Ending.CANCELLED: Outcome.CHANGED,
    Ending.OVERTAKEN: Outcome.CHANGED,
    Ending.REFUSED: Outcome.FAILED,
}


@dataclass
class _Running:
    change: Change
    since: float
    cause: str  # what the snapshot last showed of it


@dataclass
class Runner:
    procedure: Procedure
    snapshot: Snapshot
    group: asyncio.TaskGroup
    count: Callable[[str, Outcome], None]
    _running: dict[Key, _Running] = field(default_factory=dict)

    def under_way(self) -> list[float]:
        """When each unfinished change began."""
        return [running.since for running in self._running.values()]

    def changed(self, source: Input[Any], namespaces: Iterable[str]) -> None:
        if source not in (JOURNALS, STATEFUL_SETS):
            return
        for namespace in namespaces:
            view = View(self.snapshot, namespace)
            if source is JOURNALS:
                for journal in view[JOURNALS]:
                    if journal.set_namespace and journal.set_name:
                        running = self._start(namespace, journal.set_name)
                        running.since = min(running.since, journal.created)
            elif not self.procedure.config.excludes(namespace):
                for one in view[STATEFUL_SETS]:
                    if one.pending or (namespace, one.name) in self._running:
                        running = self._start(namespace, one.name)
                        if running.cause != one.pending:
                            running.cause = one.pending
                            running.change.poked.set()

    def _start(self, namespace: str, name: str) -> _Running:
        key = namespace, name
        if key not in self._running:
            self._running[key] = _Running(Change(Ref(STATEFUL_SET, *key), self._ended), time.time(), "")
            self.group.create_task(self._run(key))
        return self._running[key]

    async def _run(self, key: Key) -> None:
        try:
            await self.procedure.carry_out(self._running[key].change)
        finally:
            del self._running[key]

    def _ended(self, journal: Journal) -> None:
        self.count(CHECK_LABEL, _OUTCOME_OF[journal.ending])
