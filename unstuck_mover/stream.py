"""Frames of bytes on one connection. An empty frame is a beat, which only shows that its sender is there."""

import math
import select
import socket
import ssl
import struct
import time
from collections.abc import Callable

_LENGTH = struct.Struct("!I")
_IN_ONE_PIECE = 16 << 10
CHECK_SECONDS, BEAT_SECONDS = 0.2, 1.0


class Broken(Exception):
    """The connection is of no more use. Its text is a short cause."""

    def __init__(self, cause: str, since: float | None = None) -> None:
        super().__init__(cause)
        self.since = since or time.monotonic()

    @classmethod
    def of(cls, error: OSError) -> "Broken":
        if isinstance(error, ssl.SSLCertVerificationError):
            return cls("the certificate is not the expected one")
        if isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError):
            return cls("the connection was closed")
        if isinstance(error, ssl.SSLError):
            return cls(f"TLS has failed with {error.reason}")
        return cls(error.strerror.lower() if error.strerror else "no answer")


class Stream:
    def __init__(
        self,
        connection: socket.socket,
        check: Callable[[], None] = lambda: None,
        *,
        patience: float = math.inf,
        beats: bool = False,
    ) -> None:
        """It calls `check`, which may raise `Broken`, a few times a second. It breaks after `patience` seconds of
        silence. With `beats`, it sends them while it waits for a frame. All three need a socket with a short timeout.
        """
        self._connection, self._check, self._patience, self._beats = connection, check, patience, beats
        self._alive_at, self._check_at, self._beat_at = time.monotonic(), 0.0, 0.0

    def close(self) -> None:
        self._connection.close()

    def attempt(self, action: Callable[[], int]) -> int:
        """One use of the socket, which gives how far it has got. That is 0 only after a timeout."""
        if (now := time.monotonic()) >= self._check_at:
            self._check_at = now + CHECK_SECONDS
            self._check()
        try:
            count = action()
        except TimeoutError:
            if time.monotonic() - self._alive_at > self._patience:
                raise Broken("no answer", self._alive_at) from None
            return 0
        except OSError as error:
            raise Broken.of(error) from None
        if not count:
            raise Broken("the connection was closed")
        self._alive_at = time.monotonic()
        return count

    def send(self, frame: bytes) -> None:
        self._alive_at, length = time.monotonic(), _LENGTH.pack(len(frame))
        for part in (length + frame[:_IN_ONE_PIECE], memoryview(frame)[_IN_ONE_PIECE:]):
            self._write(memoryview(part))
        self._beat_at = time.monotonic() + BEAT_SECONDS

    def _write(self, rest: memoryview) -> None:
        while rest:
            rest = rest[self.attempt(lambda: self._connection.send(rest)) :]  # noqa: B023

    def beat(self) -> None:
        """If one is due."""
        if self._beats and time.monotonic() >= self._beat_at:
            self.send(b"")

    def _read(self, length: int) -> bytearray:
        rest = memoryview(whole := bytearray(length))
        while rest:
            self.beat()
            rest = rest[self.attempt(lambda: self._connection.recv_into(rest)) :]  # noqa: B023
        return whole

    def next_frame(self) -> bytearray:
        return self._read(*_LENGTH.unpack(self._read(_LENGTH.size)))

    def receive(self) -> bytearray:
        """The next frame that is no beat."""
        while not (frame := self.next_frame()):
            pass
        return frame

    def has_more(self, seconds: float = 0) -> bool:
        """Whether a frame has begun to arrive. No record of TLS has parts of two, so none can wait unseen in there."""
        return bool(select.select([self._connection], [], [], seconds)[0])

    def idle(self, seconds: float) -> None:
        """Waits for at most about so long, while only beats are due."""

        def wait() -> int:
            if not self.has_more(seconds):
                raise TimeoutError
            return 1

        if self.attempt(wait):
            self.next_frame()
