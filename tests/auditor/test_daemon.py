"""How the daemons stop serving."""

import asyncio

from aiohttp import web

from unstuck import daemon
from unstuck.demo.cluster.processes import free_ports


def test_a_kept_alive_connection_gets_one_more_answer_during_shutdown_and_is_told_to_close(monkeypatch):
    monkeypatch.setattr(daemon, "_LAST_CALL_SECONDS", 3600)
    address, stop = daemon.Address("127.0.0.1", *free_ports(1)), asyncio.Event()

    async def answer(_request):
        return web.Response(status=204)

    async def serve():
        async with daemon.listening(address, answer):
            await stop.wait()

    async def connect():
        try:
            return await asyncio.open_connection(address.host, address.port)
        except ConnectionError:
            return None

    async def ask(reader, writer):
        writer.write(b"POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 0\r\n\r\n")
        return (await reader.readuntil(b"\r\n\r\n")).decode()

    async def before_and_during_shutdown():
        serving = asyncio.create_task(serve())
        while not (kept_alive := await connect()):
            pass
        before = await ask(*kept_alive)
        stop.set()
        while another := await connect():
            another[1].close()
        during = await ask(*kept_alive)
        await serving  # it need not wait out the hour, since no connection is left
        kept_alive[1].close()
        return before, during

    before, during = asyncio.run(before_and_during_shutdown())
    assert before.startswith("HTTP/1.1 204") and "Connection: close" not in before
    assert during.startswith("HTTP/1.1 204") and "Connection: close" in during
