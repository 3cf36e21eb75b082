"""Giving a refusal again for a moment, without reading its obstacles from the cluster each time."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field

from unstuck.changes.deciding.decision import Decision

_FRESH_SECONDS = 2
_WAIT_SECONDS = 1  # a request must have time left to look for itself
_COUNT = 1024


@dataclass
class RecentRefusals:
    clock: Callable[[], float] = time.monotonic
    _made: dict[Hashable, tuple[float, Decision]] = field(default_factory=dict)
    _looking: dict[Hashable, asyncio.Event] = field(default_factory=dict)

    async def or_else(self, key: Hashable, look: Callable[[], Awaitable[Decision]]) -> Decision:
        """Of several requests at once only one looks. Any answer but a refusal is for that request alone."""
        if key in self._looking and not self._recent(key):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._looking[key].wait(), _WAIT_SECONDS)
        if refusal := self._recent(key):
            return refusal
        done = self._looking[key] = asyncio.Event()
        try:
            decision = await look()
        finally:
            self._made.pop(key, None)
            self._looking.pop(key, None)
            done.set()
        if decision.causes:
            if len(self._made) >= _COUNT:
                self._made.clear()
            self._made[key] = self.clock(), decision
        return decision

    def _recent(self, key: Hashable) -> Decision | None:
        """While one request looks again, the last refusal counts for twice as long."""
        at, refusal = self._made.get(key, (0, None))
        return refusal if self.clock() - at < _FRESH_SECONDS * (2 if key in self._looking else 1) else None
