"""Keeping the cache current, by listing once and then watching.

A watch can go silent without being closed, as behind a proxy that has lost its connection. Each request therefore asks
the API server to end it after a short time, and one that lasts longer counts as failed. The next request resumes from
the last resourceVersion, so a new list is needed only if the API server no longer has that version.
"""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from unstuck import logs
from unstuck.audit import reader
from unstuck.audit.cache import Input
from unstuck.audit.feeds import Feed
from unstuck.audit.reader import Reader
from unstuck.audit.scopes import Scope
from unstuck.config.timings import Timings
from unstuck.kube.client import KubeError, Query
from unstuck.kube.objects import version_of

Listener = Callable[[Input[Any], set[Scope]], None]
_LONGEST_PAUSE_SECONDS = 60  # whatever `Retry-After` says


@dataclass
class Watch:
    reader: Reader
    feed: Feed
    changed: Listener
    timings: Timings
    turns: asyncio.Semaphore | None = None  # shared with the other watches, to bound the memory of their lists
    _query: Query | None = None
    _failures: int = 0

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            try:
                await self._list_and_watch()
                # A proxy that cuts every watch at once must not be asked in a tight loop.
                await asyncio.sleep(began + 1 - time.monotonic())
            except KubeError as error:
                await self._recover(error)

    async def _list_and_watch(self) -> None:
        if not (self.feed.version and self._query):
            resource = await self.reader.served(self.feed.selection)
            self.feed.set_absent(resource is None)
            if resource is None:
                self.feed.remove(self.feed.known_names())
                self._set_problem(None)
                await asyncio.sleep(self.timings.discovery)
                return
            self._query = self.reader.query(self.feed, resource)
            # The list of a custom resource can hang on its conversion webhook, and must not hold up the others.
            await self.reader.list_into(self.feed, self._query, None if self.feed.selection.custom else self.turns)
            self._pass_on_changes()
        seconds = math.ceil(self.timings.watch * random.uniform(0.8, 1))
        async with aclosing(self.reader.kube.watch(self._query, self.feed.version, seconds)) as events:
            async for kind, raw in events:
                if kind == "OPEN":
                    self._set_problem(None)
                    continue
                if kind == "DELETED":
                    self.feed.put(reader.key_of(raw), None)
                elif kind != "BOOKMARK":
                    await self.reader.take(self.feed, reader.key_of(raw), raw)
                self._pass_on_changes()
                self.feed.set_version(version_of(raw))
                self._failures = 0

    async def _recover(self, error: KubeError) -> None:
        # List again if the resourceVersion is too old (410), or too new as after a restore of etcd (504), or if the CRD
        # has gone (404).
        if error.status in (404, 410, 504):
            self.feed.set_version("")
        if error.status != 410 or self._failures:
            query = self._query or self.reader.query(self.feed, self.feed.selection.resource)
            self._set_problem(reader.problem_of(error, query, "list and watch"))
        self._failures += 1
        pause = min(0.1 * 2 ** min(self._failures, 10), self.timings.reconnect) * random.uniform(0.5, 1)
        await asyncio.sleep(max(pause, min(error.retry_after, _LONGEST_PAUSE_SECONDS)))

    def _set_problem(self, problem: str | None) -> None:
        if problem and problem != self.feed.problem:
            logs.warning(
                "a watch is down, and the checks that need it are skipped",
                resource=self.feed.selection.resource.full_name,
                error=problem,
            )
        self.feed.set_problem(problem)
        self._pass_on_changes()

    def _pass_on_changes(self) -> None:
        for source, scopes in self.feed.take_changes().items():
            self.changed(source, scopes)
