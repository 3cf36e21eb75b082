"""Requests and replies between the writer and the reader, on as many connections as that takes.

The writer numbers the requests of a conversation. After a break it sends the unanswered ones again, and the reader
repeats a reply that it has already made, so no request is carried out twice. A reader that has not had the request
before knows nothing of the round, and says so. The writer then begins that round again, as another mover would.
"""

import os
import secrets
import socket
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TypeVar

import msgspec

from unstuck_mover.messages import Failure, Message, Reply, Request, Unknown
from unstuck_mover.protocol import Problem
from unstuck_mover.stream import Broken, Stream

_REQUESTS = msgspec.msgpack.Decoder(tuple[int, int, Request])  # after its conversation, and its number in that
_REPLIES = msgspec.msgpack.Decoder(Reply)
_AHEAD = 3  # requests: one is being answered, the reply to another travels, and the third is ready for the reader
_AHEAD_BYTES = 32 << 10  # of requests. They must fit in the sockets, or both ends could wait for the other to read.
Q = TypeVar("Q", bound=Message)
R = TypeVar("R", bound=Message)
T = TypeVar("T")


class _Forgotten(Exception):
    """The reader is another than the one that had the earlier requests."""


class Link:
    """The writer's end."""

    def __init__(self, connect: Callable[[Broken | None], Stream]) -> None:
        """`connect` is given what has ended the last connection. It is first called when one is needed."""
        self._connect, self._conversation, self._number = connect, secrets.randbits(63), 0
        self._stream: Stream | None = None
        self._unanswered: deque[bytes] = deque()
        self._sent = 0  # how many of them, on this stream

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
                while self._sent < len(self._unanswered) and self._has_room():
                    stream.send(self._unanswered[self._sent])
                    self._sent += 1
                return action(stream)
            except Broken as error:
                stream.close()
                broken, self._stream, self._sent = error, None, 0

    def _has_room(self) -> bool:
        return sum(map(len, islice(self._unanswered, 1, self._sent + 1))) <= _AHEAD_BYTES

    def _receive(self) -> Reply:
        reply: Reply = _REPLIES.decode(self._connected(Stream.receive))
        self._unanswered.popleft()
        self._sent -= 1
        self._connected(lambda _: None)  # a request that had to wait for room
        return reply

    def _drop_unanswered(self) -> None:
        """Whoever has asked has lost interest."""
        while self._unanswered:
            self._receive()

    def _request(self, request: Message) -> None:
        self._unanswered.append(msgspec.msgpack.encode((self._conversation, self._number, request)))
        self._number += 1
        self._connected(lambda _: None)

    def _reply(self, kind: type[R]) -> R:
        if isinstance(reply := self._receive(), Failure):
            raise Problem(reply.problem, owner=reply.owner)
        if isinstance(reply, Unknown):
            self._conversation, self._number = secrets.randbits(63), 0
            raise _Forgotten
        assert isinstance(reply, kind)
        return reply

    def ask(self, request: Message, kind: type[R]) -> R:
        self._drop_unanswered()
        self._request(request)
        return self._reply(kind)

    def ask_each(self, requests: Iterable[Q], kind: type[R]) -> Generator[tuple[Q, R], None, None]:
        """The reader works on the next requests while the caller deals with a reply."""
        self._drop_unanswered()
        asked: deque[Q] = deque()
        for request in requests:
            answered = [(asked.popleft(), self._reply(kind))] if len(asked) == _AHEAD else []
            self._request(request)
            asked.append(request)
            yield from answered
        for request in asked:
            yield request, self._reply(kind)

    def idle(self, seconds: float) -> None:
        """A pause between two rounds, in which a break is noticed. It then lasts until the reader is back."""
        self._drop_unanswered()
        self._connected(lambda stream: stream.idle(seconds))

    def close(self) -> None:
        if self._stream:
            self._stream.close()


class Replies:
    """The reader's end."""

    def __init__(self, answer: Callable[[Request], Reply]) -> None:
        self._answer = answer
        self._latest: dict[tuple[int, int], bytes] = {}  # by conversation and number, from the oldest on

    def to(self, frame: bytearray) -> bytes:
        try:
            conversation, number, request = _REQUESTS.decode(frame)
        except msgspec.DecodeError as error:
            return msgspec.msgpack.encode(Failure(f"the reader is of another release than the writer: {error}"))
        if (conversation, number) not in self._latest:
            if number and (conversation, number - 1) != next(reversed(self._latest), None):
                return msgspec.msgpack.encode(Unknown())
            if len(self._latest) == _AHEAD:
                del self._latest[next(iter(self._latest))]
            self._latest[conversation, number] = msgspec.msgpack.encode(self._carry_out(request))
        return self._latest[conversation, number]

    def _carry_out(self, request: Request) -> Reply:
        """A fault of the reader's own ends the writer, which would else ask the same again for ever."""
        try:
            return self._answer(request)
        except Exception as error:
            traceback.print_exc()
            return Failure(f"the reader has failed with {error!r}")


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
