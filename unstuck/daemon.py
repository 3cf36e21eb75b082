"""What both daemons do: listen, serve metrics and probes, and stop on a signal."""

import asyncio
import os
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics, generate_latest

from unstuck.errors import UnstuckError

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
_LAST_CALL_SECONDS = 1
_DRAIN_SECONDS = 10


@dataclass(frozen=True)
class Address:
    host: str  # empty for every interface
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


@asynccontextmanager
async def listening(address: Address, handler: Handler, tls: ssl.SSLContext | None = None) -> AsyncIterator[None]:
    """Serve for the length of the block, then finish the requests that are under way.

    The API server goes on using its open connections after a pod has left the Service, and does not send a request
    again if the connection closes under it. So for a moment we still answer on those, and ask it to close them itself.
    """
    stopping = False

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        response = await handler(request)
        if stopping:
            response.force_close()
        return response

    server = web.Server(handle, access_log=None, auto_decompress=False)
    runner = web.ServerRunner(server, shutdown_timeout=_DRAIN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UnstuckError(f"cannot listen on {address}: {cause}") from None
        yield
    finally:
        stopping = True
        for site in runner.sites:
            await site.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_CALL_SECONDS):
                while server.connections:
                    await asyncio.sleep(0.02)
        await runner.cleanup()


def telemetry(registry: CollectorRegistry, unready: Callable[[], str | None]) -> Handler:
    """The handler of the metrics address. `unready` gives the reason while the daemon is not ready."""

    async def handle(request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
            return web.Response(body=generate_latest(registry), headers=headers)
        if request.path == "/readyz" and (reason := unready()):
            return web.Response(status=503, text=reason + "\n")
        if request.path in ("/readyz", "/healthz"):
            return web.Response(text="ok\n")
        return web.Response(status=404, text="try /metrics, /healthz or /readyz\n")

    return handle


async def until_signalled(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.ensure_future(work)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task
