"""A loopback relay in front of the API server, to make a race or a fault happen at an exact request."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import free_ports

_FORWARDED = ("Authorization", "Accept", "Content-Type", "User-Agent")


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: dict[str, str]

    @property
    def is_write(self) -> bool:
        return self.method != "GET" and "dryRun" not in self.query


class Relay:
    """The hooks run in a thread, and may use the cluster's client."""

    def __init__(self, cluster: Cluster, token: str = "") -> None:
        """The token is for a client that sends none over plain HTTP, such as kubectl."""
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._api, self._upstream = cluster.api, cluster.server
        self.before: Callable[[Call], int | None] = lambda _: None  # may give a status to answer with instead
        self.after: Callable[[Call], object] = lambda _: None  # runs before the caller gets the answer
        self._watches: set[asyncio.Task[object]] = set()
        self._silenced: set[asyncio.Task[object]] = set()
        self._port = free_ports(1)[0]
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self) -> "Relay":
        self._api.call(self._start())
        return self

    def __exit__(self, *_: object) -> None:
        self.drop_watches()
        self._api.call(self._runner.cleanup())

    def drop_watches(self) -> None:
        for task in list(self._watches):
            task.get_loop().call_soon_threadsafe(task.cancel)

    def silence_watches(self) -> None:
        """The watches that are open now stay open, and carry nothing more."""
        self._silenced = set(self._watches)

    async def _start(self) -> None:
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        call, body = Call(request.method, request.path, dict(request.query)), await request.content.read()
        if status := await asyncio.to_thread(self.before, call):
            return web.json_response(
                {"kind": "Status", "code": status, "message": "answered by the relay"}, status=status
            )
        headers = self._headers | {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        with suppress(aiohttp.ClientError, ConnectionError):
            async with self._api.kube.session.request(
                call.method, self._upstream + request.raw_path, headers=headers, data=body or None
            ) as answer:
                if "watch" in call.query:
                    return await self._stream(request, answer)
                data = await answer.read()
                await asyncio.to_thread(self.after, call)
                kind = {"Content-Type": answer.headers.get("Content-Type", "")}  # discovery says its form in here
                return web.Response(status=answer.status, body=data, headers=kind)
        return web.Response(status=502)

    async def _stream(self, request: web.BaseRequest, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        response, task = web.StreamResponse(status=answer.status), asyncio.current_task()
        assert task
        self._watches.add(task)
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                if task not in self._silenced:
                    await response.write(chunk)
            if task in self._silenced:
                await asyncio.Event().wait()
        finally:
            self._watches.discard(task)
        return response
