"""A program for a third pod. It calls the reader and the writer whose addresses it is given, in every way but theirs.

Once it has tried each way, it prints what came of it as one line of JSON. It then keeps calling, and prints a line for
each further round.
"""

import json
import socket
import ssl
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import msgspec

from unstuck_mover.messages import Measure
from unstuck_mover.network import keys
from unstuck_mover.protocol import PORT
from unstuck_mover.stream import Stream

IDLE = 200  # connections that say nothing, several times as many as the reader makes handshakes with
_ROUNDS, _PAUSE_SECONDS, _TIMEOUT_SECONDS = 600, 0.5, 30
_KEY = Path("/dev/shm/key")


def _context(key=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key:
        context.load_cert_chain(key)
    return context


def _call(address, claim, context=None):
    """Sends a request as the writer would. A reader that accepts a caller sends a frame at once, even unasked."""
    request = msgspec.msgpack.encode((1, 0, Measure(claim, 0, set(), owns_root=False)))
    how_far = "refused"
    with suppress(OSError), socket.create_connection((address, PORT), _TIMEOUT_SECONDS) as plain:
        how_far = "connected"
        with context.wrap_socket(plain) if context else plain as connection:
            how_far = "shook hands" if context else how_far  # in TLS 1.3 the server's verdict comes after that
            with suppress(Exception):
                Stream(connection).send(request)
            answer = connection.recv(1)
            is_alert = not context and answer == b"\x15"
            how_far = "answered" if answer and not is_alert else how_far
    return how_far


def main(reader, writer, claim):
    keys.make(_KEY)
    ways = {"plain": None, "no certificate": _context(), "another certificate": _context(_KEY)}
    idle = deque()
    for number in range(_ROUNDS):
        came = {way: _call(reader, claim, context) for way, context in ways.items()}
        came["the writer"] = _call(writer, claim)
        with suppress(OSError):  # the reader has gone
            for _ in range(IDLE // 10 if number else IDLE):
                idle.append(socket.create_connection((reader, PORT), _TIMEOUT_SECONDS))
        while len(idle) > IDLE:
            idle.popleft().close()
        print(json.dumps(came | {"idle": len(idle)}), flush=True)
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
