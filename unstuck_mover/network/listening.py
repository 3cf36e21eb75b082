"""The reader's port, which anybody may be able to reach.

One thread makes all handshakes, and waits for none of them. Each connection of the peer gets another, which does all
of its sending and receiving. A third reads the disk, one request at a time.
"""

import selectors
import socket
import ssl
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Container
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple, NoReturn

from unstuck_mover import stream
from unstuck_mover.link import Replies
from unstuck_mover.messages import Reply, Request
from unstuck_mover.network.trust import Trust, TrustedPeer, address_in
from unstuck_mover.stream import Broken, Stream

MOST_HANDSHAKES, HANDSHAKE_SECONDS = 64, 10.0  # OpenSSL takes at most a few hundred kilobytes for each
_BACKLOG, _ACCEPTS_AT_ONCE = 1024, 16


def open_port(host: str, port: int) -> socket.socket:
    """With no host, on every address of either version."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both)


def _has_said_hello(connection: ssl.SSLSocket) -> bool:
    return bool(connection.cipher())


class _Caller(NamedTuple):
    address: str
    is_expected: bool  # that is the peer's
    deadline: float


class Listener:
    def __init__(self, port: socket.socket, trust: Trust, answer: Callable[[Request], Reply]) -> None:
        self._port, self._trust, self._replies = port, trust, Replies(answer)
        self._selector, self._disk = selectors.DefaultSelector(), ThreadPoolExecutor(1)
        self._callers: dict[ssl.SSLSocket, _Caller] = {}  # those in a handshake, from the oldest on
        self._peer: TrustedPeer | None = None
        self._current: ssl.SSLSocket | None = None

    def run(self) -> NoReturn:
        self._port.setblocking(False)
        self._selector.register(self._port, selectors.EVENT_READ)
        while True:
            ready = {key.fileobj for key, _ in self._selector.select(stream.CHECK_SECONDS)}
            peer, now = self._trust.peer(), time.monotonic()
            for connection, caller in list(self._callers.items()):
                if peer is not self._peer or now > caller.deadline:
                    self._take_out(connection).close()
            if peer is not self._peer:
                self._peer, self._current = peer, None
            for connection in self._in_turn(ready):
                self._advance(connection)
            with suppress(OSError):  # nobody else is calling, or one has gone
                for _ in range(_ACCEPTS_AT_ONCE):
                    self._accept(peer)

    def _in_turn(self, ready: Container[object]) -> list[ssl.SSLSocket]:
        """Of those from any other address than the peer's, only one. A handshake costs far more than a call, so a
        flood would else fill the kernel's queue, in which the peer has no precedence.
        """
        waiting = sorted((one for one in self._callers if one in ready), key=_has_said_hello)
        others = {self._callers[one].address: one for one in waiting if not self._callers[one].is_expected}
        return [*(one for one in waiting if self._callers[one].is_expected), *others.values()]

    def _accept(self, peer: TrustedPeer | None) -> None:
        plain, (host, *_) = self._port.accept()
        with plain:  # which `wrap` takes over
            if not peer:
                return
            connection = peer.wrap(plain)
        connection.setblocking(False)
        if len(self._callers) >= MOST_HANDSHAKES:
            self._take_out(self._least_likely()).close()
        self._callers[connection] = _Caller(
            host, address_in(host) == peer.address, time.monotonic() + HANDSHAKE_SECONDS
        )
        self._selector.register(connection, selectors.EVENT_READ)

    def _least_likely(self) -> ssl.SSLSocket:
        """The peer's address may be translated on the way, so it is only the first of several signs."""
        crowds = Counter(one.address for one in self._callers.values())

        def likelihood(connection: ssl.SSLSocket) -> tuple[bool, int, bool]:
            caller = self._callers[connection]
            return caller.is_expected, -crowds[caller.address], _has_said_hello(connection)

        return min(self._callers, key=likelihood)

    def _take_out(self, connection: ssl.SSLSocket) -> ssl.SSLSocket:
        del self._callers[connection]
        self._selector.unregister(connection)
        return connection

    def _advance(self, connection: ssl.SSLSocket) -> None:
        assert self._peer
        try:
            self._peer.shake_hands(connection)
        except ssl.SSLWantReadError:
            return
        except OSError:  # also if it would have to wait to send, since a new socket has room for a whole handshake
            self._take_out(connection).close()
            return
        self._current = self._take_out(connection)
        threading.Thread(target=self._converse, args=(connection,), daemon=True).start()

    def _converse(self, connection: ssl.SSLSocket) -> None:
        def check() -> None:
            if connection is not self._current:
                raise Broken("replaced")

        with connection, suppress(Broken):
            connection.settimeout(stream.CHECK_SECONDS)
            opened = Stream(connection, check, beats=True)
            due: deque[Future[bytes]] = deque()
            while True:
                if not due or opened.has_more():  # so that the disk has work while a reply is sent
                    request = opened.receive()
                    check()
                    due.append(self._disk.submit(self._replies.to, request))
                elif not wait([due[0]], stream.CHECK_SECONDS).done:
                    opened.beat()
                elif not opened.has_more():
                    opened.send(due.popleft().result())
