"""Running a check again in a scope when something changes there, or when a finding has lasted as long as `after`."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from unstuck import logs
from unstuck.audit import evaluation, follow_ups
from unstuck.audit.cache import Cache, Input
from unstuck.audit.check import Check
from unstuck.audit.executor import Executor
from unstuck.audit.findings import Bookkeeping, Finding, Outcome
from unstuck.audit.reader import Reader
from unstuck.audit.scopes import WHOLE_CLUSTER, OnNode, Scope, name_of_scope
from unstuck.config.model import Config
from unstuck.kube import events
from unstuck.kube.client import KubeError

# After a round of checks, the loop rests this many times as long as the round took. That keeps its share of a core
# small however busy the cluster is.
_IDLE_SHARE = 12
_LONGEST_REST_SECONDS = 1.0
_SETTLE_SECONDS = 0.1  # events come in bursts, so even a rested loop waits for more after the first
_MAX_RETRY_SECONDS = 300
_GAP_SECONDS = 0.1  # between two Events, or two closer looks
_WATCH_FIRST_SECONDS = 600  # or `after`, if that is less

Place = tuple[str, Scope]  # a check's id, and a scope that it runs in


@dataclass(slots=True)
class Tracked:
    """A finding, and what the loop remembers about it from one run of its check to the next."""

    finding: Finding
    first_seen: float
    due: bool = False  # it has lasted as long as `after`
    announced: bool = False  # its Event has been recorded
    next_try: float = 0
    failures: int = 0
    seen: list[Finding] = field(default_factory=list)  # in its place, by the last closer look
    next_look: float = 0

    @property
    def since(self) -> float:
        return self.first_seen if self.finding.since is None else self.finding.since


@dataclass
class Loop:
    reader: Reader
    config: Config
    checks: Sequence[Check[Any]]
    cache: Cache
    count: Callable[[str, Outcome], None]
    _tracked: dict[Place, dict[Any, Tracked]] = field(default_factory=dict)
    _bookkeeping: dict[Place, list[Bookkeeping]] = field(default_factory=dict)
    _run_again_at: dict[Place, float] = field(default_factory=dict)
    _dirty: dict[str, set[Scope]] = field(default_factory=dict)
    _to_check: asyncio.Event = field(default_factory=asyncio.Event)
    _to_fix: asyncio.Event = field(default_factory=asyncio.Event)
    _to_record: asyncio.Event = field(default_factory=asyncio.Event)
    _to_look: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self._executor = Executor(self.reader, self.config)
        self._by_id = {check.id: check for check in self.checks}
        self._inputs = {check.id: frozenset(evaluation.inputs_of(check, self.config)) for check in self.checks}

    def changed(self, source: Input[Any], scopes: set[Scope]) -> None:
        for check, inputs in self._inputs.items() if scopes else ():
            if source in inputs and (again := evaluation.scopes_to_run_again(self._by_id[check], source, scopes)):
                self._dirty.setdefault(check, set()).update(again)
                self._to_check.set()

    def due(self) -> Iterator[Tracked]:
        return (one for one in self._due() if not one.finding.needs_look)

    def _due(self) -> Iterator[Tracked]:
        return (one for tracked in self._tracked.values() for one in tracked.values() if one.due)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for work in (self._check(), self._look(), self._fix(), self._record()):
                group.create_task(work)

    async def _check(self) -> None:
        rested_at = 0.0
        while True:
            await _wait(self._to_check, min(self._run_again_at.values(), default=math.inf))
            await asyncio.sleep(max(_SETTLE_SECONDS, rested_at - time.monotonic()))
            self._to_check.clear()
            for place in [place for place, moment in self._run_again_at.items() if moment <= time.time()]:
                self._dirty.setdefault(place[0], set()).add(place[1])
            dirty, self._dirty, began = self._dirty, {}, time.process_time()
            for check_id, scopes in dirty.items():
                check = self._by_id[check_id]
                if WHOLE_CLUSTER in scopes:
                    scopes = evaluation.scopes_of(check, self.cache, self.config)
                    scopes |= {place[1] for place in (*self._tracked, *self._bookkeeping) if place[0] == check_id}
                for scope in scopes:
                    self._run(check, scope)
                    await asyncio.sleep(0)  # the Lease and the probes share this thread
            rested_at = time.monotonic() + min((time.process_time() - began) * _IDLE_SHARE, _LONGEST_REST_SECONDS)

    def _run(self, check: Check[Any], scope: Scope) -> None:
        place, now = (check.id, scope), time.time()
        self._run_again_at.pop(place, None)
        self._bookkeeping.pop(place, None)
        earlier = self._tracked.get(place, {})
        for one in earlier.values():
            one.due = False
        if evaluation.why_skipped(check, self.cache, self.config):
            # The findings keep their `first_seen`. Otherwise a watch that drops once a day would hide every finding
            # whose `after` is longer than that.
            return
        try:
            findings, bookkeeping = evaluation.run(check, self.cache, scope, self.config, now)
        except Exception as error:
            where = {"node" if isinstance(scope, OnNode) else "namespace": name_of_scope(scope)}
            logs.bug("a check failed", error, check=check.id, **where)
            return
        tracked, after = {}, self.config.checks.of(check.id).after
        for finding in findings:  # it grows by what closer looks have seen
            if finding.needs_warning:
                continue  # to learn of that Event, an idle auditor would have to list again and again
            key = finding.key, finding.needs_look
            one = tracked[key] = earlier.get(key) or Tracked(finding, now)
            if (one.finding.mode, one.finding.evidence) != (finding.mode, finding.evidence):
                one.next_look = 0
            one.finding = finding
            due_at = finding.due_at(one.since, after)
            if finding.watched:  # the state may have ended and begun again while no auditor kept that record
                due_at = max(due_at, one.first_seen + min(after, _WATCH_FIRST_SECONDS))
            one.due = due_at <= now
            if not one.due:
                one.seen, one.next_look = [], 0
                self._run_again_at[place] = min(self._run_again_at.get(place, math.inf), due_at)
            elif finding.needs_look:
                findings += one.seen
                self._to_look.set()
            elif finding.will_fix:
                self._to_fix.set()
            elif not one.announced:
                self._to_record.set()
        self._tracked[place] = tracked
        if not tracked:
            del self._tracked[place]
        if bookkeeping:
            self._bookkeeping[place] = bookkeeping
            self._to_record.set()

    async def _look(self) -> None:
        """One at a time, so that the API server hardly notices it when hundreds of Nodes are cordoned."""
        while True:
            self._to_look.clear()
            waiting = [one for one in self._due() if one.finding.needs_look]
            for one in waiting:
                if one.next_look <= time.time():
                    await self._look_at(one)
                    await asyncio.sleep(_GAP_SECONDS)
            await _wait(self._to_look, min((one.next_look for one in waiting), default=math.inf))

    async def _look_at(self, one: Tracked) -> None:
        finding, before = one.finding, one.seen
        one.next_look = time.time() + self.config.timings.look_again
        try:
            one.seen = await follow_ups.looked_at(self.reader.kube, finding)
        except follow_ups.Unread as error:
            logs.warning("cannot look closer", check=finding.check, object=str(finding.target), error=str(error))
        except Exception as error:
            logs.bug("a check failed", error, check=finding.check, object=str(finding.target))
        if one.seen != before:
            self._dirty.setdefault(finding.check, set()).add(finding.scope)
            self._to_check.set()

    async def _fix(self) -> None:
        while True:
            self._to_fix.clear()
            for one in list(self.due()):
                if one.due and one.finding.will_fix and one.next_try <= time.time():
                    await self._try(one)
            await _wait(
                self._to_fix, min((one.next_try for one in self.due() if one.finding.will_fix), default=math.inf)
            )

    async def _try(self, one: Tracked) -> None:
        check = self._by_id[one.finding.check]
        outcome = (await self._executor.fix(check, one.finding, self.cache)).outcome
        self.count(check.id, outcome)
        if outcome is Outcome.POSTPONED:
            pause = self._executor.budget.wait(check.id, time.monotonic())
        else:
            # Usually the watch now shows the fix, and the finding goes. If it stays, each try waits longer.
            pause = min(self.config.timings.retry * 2 ** min(one.failures, 10), _MAX_RETRY_SECONDS)
            one.failures += 1
        one.next_try = time.time() + pause

    async def _record(self) -> None:
        """Makes the writes that are not fixes: bookkeeping, then an Event for each finding that is only reported."""
        unannounced: list[Tracked] = []
        while True:
            if self._bookkeeping:
                await self._write_bookkeeping()
            elif unannounced:
                await self._announce(unannounced.pop())
            else:
                await _wait(self._to_record, math.inf)
                self._to_record.clear()
                unannounced = [one for one in self.due() if not one.announced and not one.finding.will_fix]

    async def _write_bookkeeping(self) -> None:
        place, bookkeeping = next(iter(self._bookkeeping.items()))
        write = bookkeeping.pop().patch
        if not bookkeeping:
            del self._bookkeeping[place]
        try:
            await self.reader.kube.patch(write.ref, write.patch)
        except KubeError as error:
            if error.status not in (404, 409):
                logs.warning("cannot annotate", object=str(write.ref), error=str(error))
                await asyncio.sleep(1)
            self._run_again_at[place] = min(
                self._run_again_at.get(place, math.inf), time.time() + self.config.timings.retry
            )
            self._to_check.set()

    async def _announce(self, one: Tracked) -> None:
        if one.due:
            one.announced = True
            (finding,), _ = await follow_ups.with_warnings(self.reader.kube, [one.finding])
            message = f"{finding.check} ({finding.reason}): {finding.evidence}. Remedy: {finding.remedy}"
            await events.record(self.reader.kube, finding.target, "Stuck", message, warning=True)
            await asyncio.sleep(_GAP_SECONDS)


async def _wait(event: asyncio.Event, until: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(None if until == math.inf else until - time.time()):
            await event.wait()
