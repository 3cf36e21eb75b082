"""A connection that breaks, as when a load balancer or an API server restarts."""

import asyncio
import json
import socket
import struct
from functools import partial

import pytest
import uvloop

from unstuck.kube.client import KubeError, Query, connect
from unstuck.kube.resources import POD, Ref

DB = Ref(POD, "shop", "db")


class Server:
    """It breaks the connection of each request whose number is in `breaks`, after it has read that request."""

    def __init__(self, door, breaks, *, sent=0, resets=True):
        self._door, self._breaks, self._sent, self._resets = door, breaks, sent, resets
        self.requests = []

    async def _answer(self, reader, writer):
        self.requests.append(line := (await reader.readuntil(b"\r\n\r\n")).decode().partition(" HTTP/")[0])
        is_last = "continue=" in line
        body = json.dumps({"metadata": {} if is_last else {"continue": "on"}, "items": [{"page": 1 + is_last}]})
        answer = f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        breaks = len(self.requests) in self._breaks
        writer.write(answer[: self._sent] if breaks else answer)
        if breaks and self._resets:
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.close()

    def serve(self, work):
        async def run():
            async with await asyncio.start_server(self._answer, "127.0.0.1", 0) as server:
                self._door.kubeconfig(cluster={"server": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"})
                async with connect() as kube:
                    return await work(kube)

        return uvloop.run(run())


@pytest.fixture
def server(door, monkeypatch):
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda _: sleep(0))
    return partial(Server, door)


@pytest.mark.parametrize("resets", [True, False], ids=["reset", "closed"])
@pytest.mark.parametrize("sent", [0, 20, -5], ids=["before-the-answer", "in-the-headers", "in-the-body"])
def test_a_list_goes_on_with_the_page_whose_connection_broke(server, sent, resets):
    found = server({2, 3, 4}, sent=sent, resets=resets).serve(lambda kube: kube.select(Query(POD)))
    assert found == [{"page": 1}, {"page": 2}]


def test_a_read_whose_connection_always_breaks_fails_after_five_tries(server):
    broken = server(range(99), sent=-5)
    with pytest.raises(KubeError, match="cannot reach the cluster"):
        broken.serve(lambda kube: kube.get(DB))
    assert len(broken.requests) == 5


WRITES = {
    "create": lambda kube: kube.create(POD, {}),
    "patch": lambda kube: kube.patch(DB, {}),
    "delete": lambda kube: kube.delete(DB),
}


@pytest.mark.parametrize("sent", [0, -5], ids=["before-the-answer", "in-the-body"])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_whose_connection_broke_is_not_sent_again(server, write, sent):
    broken = server({1}, sent=sent)
    with pytest.raises(KubeError, match="cannot reach the cluster"):
        broken.serve(WRITES[write])
    assert len(broken.requests) == 1
