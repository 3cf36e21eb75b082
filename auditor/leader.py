"""Leader election through a Lease.

Kubernetes does not stop a former leader from writing. A process that was frozen can wake up after another has taken the
Lease, and go on where it was. So the leader's client calls a fence before every write, which raises unless the Lease
was renewed recently enough that nobody else can hold it.
"""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from unstuck import logs
from unstuck.kube.client import Kube, KubeError
from unstuck.kube.objects import Json, format_time, map_at
from unstuck.kube.resources import LEASE, Ref

# These are fractions of the Lease's duration. A leader stops writing well before another may take the Lease.
_RENEW_DEADLINE, _RENEW, _RETRY = 10 / 15, 2 / 15, 1 / 15
_REQUEST_SECONDS = 4


class NotLeader(asyncio.CancelledError):
    """A kind of cancellation, so that no handler of errors takes it for a failed write and tries again."""


def _clock() -> float:
    # Unlike the monotonic clock, the boot clock goes on while the machine is suspended.
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()


class Election:
    def __init__(self, kube: Kube, lease: Ref, seconds: float) -> None:
        self._kube, self._lease, self._seconds = kube, lease, int(seconds)
        self.identity = f"{os.environ.get('POD_NAME') or socket.gethostname()}_{secrets.token_hex(4)}"
        self._leads_until = 0.0
        self._seen: tuple[Json, float] | None = None  # another holder's Lease spec, and when we first saw it so
        self.reached_cluster = False

    @property
    def leading(self) -> bool:
        return _clock() < self._leads_until

    def _fence(self) -> None:
        if not self.leading:
            raise NotLeader

    async def run(self, lead: Callable[[Kube], Coroutine[Any, Any, None]]) -> None:
        try:
            while True:
                await self._take_or_renew()
                if self.leading:
                    await self._lead_and_renew(lead)
                await asyncio.sleep(self._seconds * _RETRY)
        finally:
            await self._release()

    async def _lead_and_renew(self, lead: Callable[[Kube], Coroutine[Any, Any, None]]) -> None:
        logs.info("this auditor leads", identity=self.identity)
        work = asyncio.create_task(lead(replace(self._kube, fence=self._fence)))
        try:
            while not work.done():
                await asyncio.wait([work], timeout=min(self._seconds * _RENEW, self._leads_until - _clock()))
                if not self.leading:
                    break
                await self._take_or_renew(self._leads_until)
        finally:
            work.cancel()
            with suppress(asyncio.CancelledError):
                await work
        logs.warning("this auditor no longer leads", identity=self.identity)

    async def _take_or_renew(self, deadline: float = float("inf")) -> None:
        began = _clock()
        try:
            async with asyncio.timeout(min(_REQUEST_SECONDS, deadline - began)):
                lease = await self._kube.get(self._lease)
                self.reached_cluster = True
                spec = map_at(lease, "spec")
                if self._is_held_by_another(spec):
                    self._leads_until = 0
                    return
                await self._write(lease, spec)
            # A renewal that comes too late does not count, because the fence may already have stopped some work.
            if _clock() < deadline:
                self._leads_until = began + self._seconds * _RENEW_DEADLINE
        except (KubeError, TimeoutError) as error:
            logs.warning("cannot take or renew the Lease", error=str(error) or "no answer in time")

    def _is_held_by_another(self, spec: Json) -> bool:
        """Measures the Lease's age on this machine's own clock, because the holder's clock may differ."""
        if not spec:
            # A Lease that was deleted may still have a holder, who has not noticed yet.
            return self._seen is not None and _clock() - self._seen[1] < self._seconds
        if spec.get("holderIdentity") in (None, "", self.identity):
            self._seen = None
            return False
        if not self._seen or self._seen[0] != spec:
            self._seen = spec, _clock()
        return bool(_clock() - self._seen[1] < spec.get("leaseDurationSeconds", self._seconds))

    async def _write(self, lease: Json | None, spec: Json) -> None:
        now = format_time(time.time(), "microseconds")
        wanted = {"holderIdentity": self.identity, "leaseDurationSeconds": self._seconds, "renewTime": now}
        if spec.get("holderIdentity") != self.identity:
            wanted |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if lease:
            await self._kube.patch(Ref.to(LEASE, lease), {"spec": wanted})
        else:
            metadata = {"namespace": self._lease.namespace, "name": self._lease.name}
            await self._kube.create(LEASE, {"metadata": metadata, "spec": wanted})

    async def _release(self) -> None:
        if not self.leading:
            return
        self._leads_until = 0
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_REQUEST_SECONDS):
                lease = await self._kube.get(self._lease)
                if lease and map_at(lease, "spec").get("holderIdentity") == self.identity:
                    await self._kube.patch(Ref.to(LEASE, lease), {"spec": {"holderIdentity": None}})
