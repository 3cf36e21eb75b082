"""Which changes a command is about, and waiting for them."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from unstuck.changes import overview
from unstuck.changes.overview import UnderWay, WorkloadRow
from unstuck.cli.objects import CHANGEABLE, Named
from unstuck.errors import UnstuckError
from unstuck.history.record import CHANGE
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.resources import Ref


@dataclass
class Following:
    kube: Kube
    install_namespace: str
    namespace: str  # empty for all
    named: Named | None = None
    is_complete: bool = True  # the last look could see the changes that have a journal

    def includes(self, row: WorkloadRow) -> bool:
        return not self.named or (row.kind, row.name) == (self.named.resource.kind, self.named.name)

    async def look(self) -> list[UnderWay]:
        changes, self.is_complete = await overview.changes(self.kube, self.install_namespace, self.namespace)
        return list(filter(self.includes, changes))

    async def until(self, is_over: Callable[[list[UnderWay]], object], seconds: float) -> list[UnderWay]:
        """Gives the last look."""
        began = time.monotonic()
        while not is_over(changes := await self.look()) and (waited := time.monotonic() - began) < seconds:
            await asyncio.sleep(min(max(0.2, waited / 10), 2, seconds - waited))
        return changes

    def need_complete(self) -> None:
        if not self.is_complete:
            raise UnstuckError(
                f"changes past their first step are not shown: that needs permission to list {CHANGE.full_name}, "
                f"or secrets in {self.install_namespace}"
            )

    async def check_exists(self) -> None:
        """Or a misspelt name would look like an object with nothing under way."""
        if not self.named:
            return
        ref, alike = self.named.within(self.namespace), []
        for resource in CHANGEABLE:
            is_there = resource == ref.resource  # if that may not be known
            with unless(403):
                query = Query(resource, self.namespace, fields=f"metadata.name={ref.name}", metadata_only=True)
                is_there = bool(await self.kube.select(query))
            alike += [Ref(resource, self.namespace, ref.name)] * is_there
        if ref not in alike and not await self.look():
            hint = "".join(f"; did you mean {one.resource.short_name}/{one.name}?" for one in alike[:1])
            raise UnstuckError(f"{ref} does not exist{hint}")
