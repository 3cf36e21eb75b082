"""Requests and replies between the writer and the reader, on as many connections as that takes.

The writer numbers the requests of a conversation. After a break it sends the unanswered one again, and the reader
repeats a reply that it has already made, so no request is carried out twice. A reader that has not had the request
before knows nothing of the round, and says so. The writer then begins that round again, as another mover would.
"""

import os
import secrets
import socket
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import msgspec

from unstuck_mover.messages import Failure, Message, Reply, Request, Unknown
from unstuck_mover.protocol import Problem
from unstuck_mover.stream import Broken, Stream

_REQUESTS = msgspec.msgpack.Decoder(tuple[int, int, Request])  # after its conversation, and its number in that
_REPLIES = msgspec.msgpack.Decoder(Reply)
Q = TypeVar("Q", bound=Message)
R = TypeVar("R", bound=Message)
T = TypeVar("T")


class _Forgotten(Exception):
    """The reader is another than the one that had the earlier requests."""


class Link:
    """The writer's end."""

    def __init__(self, connect: Callable[[Broken | None], Stream]) -> None:
        """`connect` is given what has ended the last connection. It is first called when one is needed."""
        self._connect, self._is_sent = connect, False
        self._stream: Stream | None = None
        self._begin_conversation()

    def _begin_conversation(self) -> None:
        self._conversation, self._number, self._unanswered = secrets.randbits(63), 0, b""

    def with_one_reader(self, work: Callable[[], T]) -> T:
        """All asking is done within this. It begins the work again each time that the reader is replaced."""
        while True:
            with suppress(_Forgotten):
                return work()

    def _connected(self, action: Callable[[Stream], T]) -> T:
        broken = None
        while True:
            stream = self._stream = self._stream or self._connect(broken)
            try:
                if self._unanswered and not self._is_sent:
                    stream.send(self._unanswered)
                    self._is_sent = True
                return action(stream)
            except Broken as error:
                stream.close()
                broken, self._stream, self._is_sent = error, None, False

    def _receive(self) -> Reply:
        reply: Reply = _REPLIES.decode(self._connected(Stream.receive))
        self._number, self._unanswered = self._number + 1, b""
        if isinstance(reply, Unknown):
            self._begin_conversation()
            raise _Forgotten
        return reply

    def _request(self, request: Message) -> None:
        if self._unanswered:  # and its sender has lost interest
            self._receive()
        self._unanswered, self._is_sent = msgspec.msgpack.encode((self._conversation, self._number, request)), False
        self._connected(lambda _: None)

    def _reply(self, kind: type[R]) -> R:
        if isinstance(reply := self._receive(), Failure):
            raise Problem(reply.problem, owner=reply.owner)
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

    def idle(self, seconds: float) -> None:
        """A pause between two rounds, in which a break is noticed. It then lasts until the reader is back."""
        self.with_one_reader(lambda: self._unanswered and self._receive())
        self._connected(lambda stream: stream.idle(seconds))

    def close(self) -> None:
        if self._stream:
            self._stream.close()


class Replies:
    """The reader's end."""

    def __init__(self, answer: Callable[[Request], Reply]) -> None:
        self._answer, self._last, self._reply = answer, (-1, 0), b""

    def to(self, frame: bytearray) -> bytes:
        """A fault of the reader's own ends the writer too, which would else ask the same again for ever."""
        try:
            conversation, number, request = _REQUESTS.decode(frame)
            if (conversation, number) != self._last:
                if number and (conversation, number - 1) != self._last:
                    return msgspec.msgpack.encode(Unknown())
                self._last, self._reply = (conversation, number), msgspec.msgpack.encode(self._answer(request))
            return self._reply
        except Exception as error:
            traceback.print_exc()
            return msgspec.msgpack.encode(Failure(f"the reader has failed with {error!r}"))


@contextmanager
def to_child(answer: Callable[[Request], Reply]) -> Iterator[Link]:
    """Has the requests answered by another process on this machine. If that is killed, this one ends as if it were."""
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        try:
            ours.close()
            stream, replies = Stream(theirs), Replies(answer)
            while True:
                stream.send(replies.to(stream.receive()))
        finally:
            os._exit(0)
    theirs.close()

    def connect(broken: Broken | None) -> Stream:
        if broken:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            raise SystemExit(128 - status if status < 0 else 1)
        return Stream(ours)

    with ours:
        try:
            yield Link(connect)
        finally:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
    os.waitpid(child, 0)
