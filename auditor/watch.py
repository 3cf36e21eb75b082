"""Keeping the snapshot current: list once, then watch."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from auditor import reader
from auditor.reader import Reader
from unstuck_core import logs
from unstuck_core.audit.scopes import WHOLE_CLUSTER, Scope
from unstuck_core.audit.snapshot import Input, Store
from unstuck_core.kube.client import KubeError, Query
from unstuck_core.objects import version_of
from unstuck_core.timings import Timings

Listener = Callable[[Input[Any], set[Scope]], None]


@dataclass
class Watch:
    reader: Reader
    source: Input[Any]
    store: Store[Any]
    changed: Listener
    timings: Timings
    _query: Query | None = None
    _version: str = ""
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
        if not (self._version and self._query):
            resource = await self.reader.served(self.source)
            self.store.absent = resource is None
            if resource is None:
                for key in list(self.store.records):
                    self.changed(self.source, self.store.put(key, None))
                self._set_problem(None)
                await asyncio.sleep(self.timings.discovery)
                return
            self._query = self.reader.query(self.source, resource)
            self._version, scopes = await self.reader.list_into(self.source, self.store, self._query)
            self.changed(self.source, scopes)
        # The server ends each watch after this long, which is how one that has gone silent is noticed.
        seconds = math.ceil(self.timings.watch * random.uniform(0.8, 1))
        async with aclosing(self.reader.kube.watch(self._query, self._version, seconds)) as events:
            async for kind, raw in events:
                if kind == "OPEN":
                    self._set_problem(None)
                    continue
                if kind == "DELETED":
                    self.changed(self.source, self.store.put(reader.key_of(raw), None))
                elif kind != "BOOKMARK":
                    self.changed(self.source, await self.reader.take(self.source, self.store, raw))
                self._version, self._failures = version_of(raw), 0

    async def _recover(self, error: KubeError) -> None:
        # 410: the version is too old. 504: too new, as after a restore. 404: the CRD has gone.
        if error.status in (404, 410, 504):
            self._version = ""
        if error.status != 410 or self._failures:
            query = self._query or self.reader.query(self.source, self.source.resource)
            self._set_problem(reader.problem_of(error, query, "list and watch"))
        self._failures += 1
        await asyncio.sleep(min(0.1 * 2 ** min(self._failures, 10), self.timings.reconnect) * random.uniform(0.5, 1))

    def _set_problem(self, problem: str | None) -> None:
        if problem == self.store.problem:
            return
        if problem:
            logs.warning(
                "a watch is down, and the checks that need it are skipped",
                resource=self.source.resource.full_name,
                error=problem,
            )
        self.store.problem = problem
        self.changed(self.source, {WHOLE_CLUSTER})
