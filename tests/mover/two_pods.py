"""A reader and a writer that reach each other on loopback, through a relay that can break their connections."""

import math
import os
import select
import signal
import socket
import threading
import traceback
from contextlib import ExitStack, closing, contextmanager, suppress

import msgspec

from unstuck.demo.cluster.processes import die_with_parent
from unstuck_mover.link import Link
from unstuck_mover.network import keys
from unstuck_mover.network.dialing import Dialer
from unstuck_mover.network.listening import Listener, open_port
from unstuck_mover.network.trust import Trust
from unstuck_mover.protocol import Peer

HERE = "127.0.0.1"


def introduce(peer_file, certificate, address=HERE):
    """In one step, as the kubelet does."""
    (new := peer_file.with_name("next")).write_bytes(msgspec.json.encode(Peer(address, certificate)))
    new.rename(peer_file)


class End:
    """One pod's key, and its file that names the other."""

    def __init__(self, folder):
        folder.mkdir()
        self.key, self.peer_file = folder / "key", folder / "peer"
        self.certificate = keys.make(self.key)

    def meet(self, other, address=HERE):
        introduce(self.peer_file, other.certificate, address)
        return self

    def trust(self, *, listens):
        return Trust(self.key, self.peer_file, listens=listens)

    def link(self, port, tell=lambda cause: None, patience=math.inf):
        return closing(Link(Dialer(self.trust(listens=False), port, tell, patience).connect))


@contextmanager
def in_a_child(action):
    """Gives its ID."""
    if not (child := os.fork()):
        try:
            die_with_parent()
            action()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    try:
        yield child
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


@contextmanager
def serving(end, answer, host=HERE):
    """Gives the reader's port. Whenever its process ends, a new one takes over."""

    def one_after_another():
        while True:
            with in_a_child(lambda: Listener(port, end.trust(listens=True), answer).run()) as child:
                os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)

    with open_port(host, 0) as port, in_a_child(one_after_another):
        yield port.getsockname()[1]


class Relay:
    def __init__(self, to_port):
        self.to_port, self._listening = to_port, socket.create_server((HERE, 0))
        self.port = self._listening.getsockname()[1]
        self.allowances = iter(())  # for each connection in turn, the bytes after which it is cut
        self.swallows = False  # all bytes, and keeps the connections open
        self.connections, self.passed = 0, bytearray()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listening.shutdown(socket.SHUT_RDWR)
        self._listening.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                arguments = self._listening.accept()[0], next(self.allowances, 1 << 60)
                self.connections += 1
                threading.Thread(target=self._relay, args=arguments, daemon=True).start()

    def _relay(self, writer, allowance):
        with suppress(OSError), writer, socket.create_connection((HERE, self.to_port)) as reader:
            for one in (writer, reader):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while allowance:
                source = select.select([writer, reader], [], [])[0][0]
                if not (some := source.recv(min(allowance, 1 << 18))):
                    return
                if not self.swallows:
                    allowance -= len(some)
                    self.passed += some
                    (reader if source is writer else writer).sendall(some)


@contextmanager
def relayed(reader, writer, answer, tell=lambda cause: None):
    """Gives the writer's link, and the relay."""
    with ExitStack() as stack:
        relay = stack.enter_context(closing(Relay(stack.enter_context(serving(reader, answer)))))
        yield stack.enter_context(writer.link(relay.port, tell)), relay
