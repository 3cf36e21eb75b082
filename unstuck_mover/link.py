"""The stream between the writer and the reader."""

import io
import os
import socket
import struct
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from unstuck_mover.messages import Failure, Message, Reply, Request
from unstuck_mover.protocol import Problem

_LENGTH = struct.Struct("!I")
_REQUESTS, _REPLIES = msgspec.msgpack.Decoder(Request), msgspec.msgpack.Decoder(Reply)
Q = TypeVar("Q", bound=Message)
R = TypeVar("R", bound=Message)


class Broken(Exception):
    """The other end has gone."""


class Link:
    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._is_reply_due = stream, False

    def _send(self, message: Message) -> None:
        body = msgspec.msgpack.encode(message)
        try:
            self._stream.writelines((_LENGTH.pack(len(body)), body))
            self._stream.flush()
        except ConnectionError:
            raise Broken from None

    def _read(self, length: int) -> bytes:
        try:
            if len(got := self._stream.read(length)) == length:
                return got
        except ConnectionError:
            pass
        raise Broken

    def _receive(self) -> bytes:
        return self._read(*_LENGTH.unpack(self._read(_LENGTH.size)))

    def serve(self, answer: Callable[[Request], Reply]) -> None:
        """Until the writer has gone."""
        try:
            while True:
                self._send(answer(_REQUESTS.decode(self._receive())))
        except Broken:
            return

    def _request(self, request: Message) -> None:
        if self._is_reply_due:  # to a request whose sender has lost interest
            self._receive()
        self._send(request)
        self._is_reply_due = True

    def _reply(self, kind: type[R]) -> R:
        reply, self._is_reply_due = _REPLIES.decode(self._receive()), False
        if isinstance(reply, Failure):
            raise Problem(reply.problem)
        assert isinstance(reply, kind)
        return reply

    def ask(self, request: Message, kind: type[R]) -> R:
        self._request(request)
        return self._reply(kind)

    def ask_each(self, requests: Iterable[Q], kind: type[R]) -> Generator[tuple[Q, R], None, None]:
        """The reader works on the next request while the caller deals with a reply."""
        answered = None
        for request in requests:
            reply = answered and self._reply(kind)
            self._request(request)
            if answered and reply:
                yield answered, reply
            answered = request
        if answered:
            yield answered, self._reply(kind)


@contextmanager
def to_child(answer: Callable[[Request], Reply]) -> Iterator[Link]:
    """Has the requests answered by another process on this machine. If that is killed, this one ends as if it were."""
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        ours.close()
        try:
            Link(theirs.makefile("rwb")).serve(answer)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    theirs.close()
    try:
        yield Link(ours.makefile("rwb"))
    except Broken:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        raise SystemExit(128 - status if status < 0 else 1) from None
    finally:
        ours.shutdown(socket.SHUT_RDWR)
        ours.close()
    os.waitpid(child, 0)
