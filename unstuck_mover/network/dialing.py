"""The writer's connections to the reader, and what it says while it has none."""

import math
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack

from unstuck_mover import stream
from unstuck_mover.network.trust import Trust, TrustedPeer
from unstuck_mover.protocol import Problem
from unstuck_mover.stream import Broken, Stream

SILENT_SECONDS = 6.0  # several beats
UNTOLD_SECONDS, TELLING_SECONDS = 5.0, 0.9
_CONNECT_SECONDS = 1.0  # TCP would wait ever longer between its own tries
_NOT_KNOWN = "the reader is not known yet"


class Dialer:
    def __init__(self, trust: Trust, port: int, tell: Callable[[str], None], patience: float = math.inf) -> None:
        """`tell` is given the cause while it is cut off, and nothing once that is over.

        It gives up after `patience` seconds without a connection to a reader that it knows.
        """
        self._trust, self._port, self._tell, self._patience = trust, port, tell, patience
        self._cause, self._tell_at, self._has_told, self._try_at = "", math.inf, False, 0.0

    def connect(self, broken: Broken | None) -> Stream:
        since, known = broken.since if broken else time.monotonic(), self._trust.peer()
        self._cause, self._tell_at = str(broken or "no answer"), since + UNTOLD_SECONDS
        while True:
            time.sleep(max(self._try_at - time.monotonic(), 0))
            self._try_at = time.monotonic() + stream.CHECK_SECONDS
            if (peer := self._trust.peer()) is not known:
                since, known, self._cause = time.monotonic(), peer, "no answer"
            try:
                connection = self._dial(peer)
                break
            except Broken as error:
                self._cause = str(error)
            if peer and time.monotonic() - since >= self._patience:
                raise Problem(
                    f"the reader at {peer.address}, port {self._port}, could not be reached for {self._patience:g} "
                    f"seconds: {self._cause}. Allow that connection between the two pods"
                )
            self._tell_if_due()
        if self._has_told:
            self._tell("")
        self._tell_at, self._has_told = math.inf, False
        return connection

    def _tell_if_due(self) -> None:
        if (now := time.monotonic()) >= self._tell_at:
            self._tell_at, self._has_told = now + TELLING_SECONDS, True
            self._tell(self._cause)

    def _dial(self, peer: TrustedPeer | None) -> Stream:
        if not peer:
            raise Broken(_NOT_KNOWN)

        def check() -> None:
            if self._trust.peer() is not peer:
                raise Broken("the reader has been replaced")
            self._tell_if_due()

        with ExitStack() as undo:
            try:
                plain = undo.enter_context(socket.create_connection((str(peer.address), self._port), _CONNECT_SECONDS))
                connection = undo.enter_context(peer.wrap(plain))
            except OSError as error:
                raise Broken.of(error) from None
            opened = Stream(connection, check, patience=SILENT_SECONDS)
            while not opened.attempt(lambda: peer.shake_hands(connection)):
                pass
            opened.next_frame()  # only its first beat shows that the reader has accepted this end's certificate
            undo.pop_all()
        return opened
