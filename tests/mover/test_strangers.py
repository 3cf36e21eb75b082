"""Only its peer gets anything from a reader, and only what lies in its volumes. Nobody else can keep that peer out."""

import os
import socket
import ssl
import stat
from contextlib import ExitStack, closing, suppress

import pytest

from tests.mover.two_pods import HERE, End, Relay, serving
from unstuck_mover import messages
from unstuck_mover.files import facts
from unstuck_mover.network import listening
from unstuck_mover.protocol import Problem
from unstuck_mover.reader import VolumeReader

SEEK, FOUND = messages.Seek("data", b"file"), messages.Sought(is_there=True)
ELSEWHERE = "127.0.0.2"


@pytest.fixture
def port(ends):
    with serving(ends[0], lambda _: FOUND) as number:
        yield number


def call(port, source=HERE):
    return socket.create_connection((HERE, port), 60, source_address=(source, 0))


def client(key=None, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode, context.maximum_version = False, ssl.CERT_NONE, newest
    if key:
        context.load_cert_chain(key)
    return context


def heard_by(context, port):
    """The reader greets whom it has accepted."""
    with suppress(ssl.SSLError, ConnectionError), context.wrap_socket(call(port)) as connection:
        return connection.recv(100)
    return b""


def is_closed(connection):
    """It may be sent a few beats first."""
    try:
        return any(not connection.recv(4096) for _ in range(20))
    except ConnectionError:
        return True


def hello(connection):
    """The first half of a handshake, which the reader answers."""
    with suppress(ssl.SSLWantReadError):
        client().wrap_bio(ssl.MemoryBIO(), outgoing := ssl.MemoryBIO()).do_handshake()
    connection.sendall(outgoing.read())
    assert connection.recv(1)
    return connection


def test_only_the_peers_key_gets_an_answer_and_only_under_the_newest_tls(ends, port, tmp_path):
    reader, writer = ends
    strangers = client(), client(End(tmp_path / "other").key), client(reader.key)
    for context in (*strangers, client(writer.key, ssl.TLSVersion.TLSv1_2)):
        assert heard_by(context, port) == b""
    with call(port) as plain:
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert is_closed(plain)
    assert heard_by(client(writer.key), port)


def test_a_reader_that_is_told_of_another_peer_drops_the_last_and_admits_nobody_while_it_has_none(ends, port, tmp_path):
    (reader, writer), successor = ends, End(tmp_path / "next")
    with client(writer.key).wrap_socket(call(port)) as connection:
        assert connection.recv(100)
        reader.meet(successor)
        assert is_closed(connection)
    assert not heard_by(client(writer.key), port) and heard_by(client(successor.key), port)
    for text in ("", "{", '{"address": "::1", "certificate": "none"}'):
        reader.peer_file.write_text(text)
        assert not heard_by(client(successor.key), port)


def test_a_new_connection_of_the_peer_replaces_its_last(ends, port):
    with client(ends[1].key).wrap_socket(call(port)) as first, ends[1].link(port) as link:
        assert first.recv(100) and link.ask(SEEK, messages.Sought) == FOUND and is_closed(first)


@pytest.mark.parametrize(
    ("told_address", "crowd_address", "behaviour"),
    [(HERE, ELSEWHERE, hello), ("127.0.0.3", ELSEWHERE, hello), (HERE, HERE, lambda one: one)],
    ids=["from-elsewhere", "with-the-peers-address-translated", "idle-from-the-peers-address"],
)
def test_a_crowd_displaces_neither_the_peers_connection_nor_its_handshake(
    ends, monkeypatch, told_address, crowd_address, behaviour
):
    monkeypatch.setattr(listening, "HANDSHAKE_SECONDS", 600)
    reader, writer = ends
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = client(writer.key).wrap_bio(incoming, outgoing)

    def speak(action):
        while True:
            with suppress(ssl.SSLWantReadError):
                return action()
            slow.sendall(outgoing.read())
            assert incoming.write(slow.recv(1 << 16))

    def crowd():
        some = [behaviour(stack.enter_context(call(port, crowd_address))) for _ in range(2 * listening.MOST_HANDSHAKES)]
        assert all(map(is_closed, some[: listening.MOST_HANDSHAKES]))

    with serving(reader.meet(writer, told_address), lambda _: FOUND) as port, ExitStack() as stack:
        crowd()
        slow = stack.enter_context(call(port))
        speak(tls.do_handshake)  # whose last message is not sent yet
        crowd()
        assert speak(tls.read)
        relay = stack.enter_context(closing(Relay(port)))
        link = stack.enter_context(writer.link(relay.port))
        link.idle(0)
        crowd()
        assert link.ask(SEEK, messages.Sought) == FOUND and relay.connections == 1


def test_a_handshake_that_never_ends_is_dropped(ends, monkeypatch):
    monkeypatch.setattr(listening, "HANDSHAKE_SECONDS", 0.05)
    with serving(ends[0], lambda _: FOUND) as port, call(port) as idle:
        assert idle.recv(1) == b""


def test_a_writer_asks_nothing_of_a_false_reader(ends, tmp_path):
    false = End(tmp_path / "false").meet(ends[1])
    with (
        serving(false, lambda _: (tmp_path / "asked").touch()) as port,
        ends[1].link(port, patience=0) as link,
        pytest.raises(Problem, match="the certificate is not the expected one"),
    ):
        link.ask(SEEK, messages.Sought)
    assert not (tmp_path / "asked").exists()


class TestWhatThePeerMayRead:
    @pytest.fixture
    def answer(self, tmp_path):
        for volume in ("data", "data2"):
            (tmp_path / volume).mkdir()
            (tmp_path / volume / "file").write_text(volume)
            (tmp_path / volume / "link").symlink_to("file")
        (tmp_path / "data/out").symlink_to(tmp_path / "data2")
        return VolumeReader(bytes(tmp_path), only=["data"]).answer

    @pytest.mark.parametrize("volume", ["data2", "..", "data/out", ""])
    def test_no_other_volume(self, answer, volume):
        for request in (
            messages.Begin(volume, True),
            messages.Seek(volume, b"file"),
            messages.Measure(volume, 0, set(), True),
        ):
            assert answer(request) == messages.Failure(f"the reader has no volume of {volume}")

    @pytest.mark.parametrize(("folder", "is_within"), [("", True), ("/out", False), ("/../data2", False), ("2", False)])
    def test_no_path_that_leads_out_of_its_volume(self, answer, tmp_path, folder, is_within):
        def entry(name):
            found = os.lstat(f"{tmp_path}/data{folder}/{name}")
            kind, target = stat.S_IFMT(found.st_mode), b"file" * (name == "link")
            path = f"{folder}/{name}".encode()
            return messages.Entry(path, found.st_ino, facts.stamp(found), True, kind, 5, 0, target=target)

        answer(messages.Begin("data", live=True))
        got = answer(messages.Describe([entry("file"), entry("link")])).files
        got += answer(messages.Read([messages.Want(entry("file"), 5, 0, b"")])).pieces
        got.append(answer(messages.Seek("data", f"{folder}/file".lstrip("/").encode())).is_there)
        assert list(map(bool, got)) == [is_within] * 4
