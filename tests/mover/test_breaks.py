"""A copy between two pods whose connection breaks, or whose reader is replaced."""

import os
from contextlib import closing
from itertools import count, repeat

import pytest

from tests.mover.two_pods import End, Relay, relayed, serving
from unstuck.demo.cluster.processes import free_ports, wait_for
from unstuck_mover import messages, stream
from unstuck_mover.files import walk
from unstuck_mover.files.blocks import SEGMENT
from unstuck_mover.link import to_child
from unstuck_mover.network import dialing
from unstuck_mover.protocol import Problem
from unstuck_mover.reader import VolumeReader
from unstuck_mover.tasks import Mover
from unstuck_mover.writer import contents

SEEK, FOUND = messages.Seek("data", b"file"), messages.Sought(is_there=True)


@pytest.fixture
def answer(tmp_path):
    return VolumeReader(bytes(tmp_path / "from")).answer


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(stream, "BEAT_SECONDS", 0.01)
    for name, seconds in (("SILENT", 0.3), ("UNTOLD", 0), ("TELLING", 0.01)):
        monkeypatch.setattr(dialing, f"{name}_SECONDS", seconds)


def test_a_break_loses_only_the_reply_in_flight_and_nothing_travels_in_the_clear(disks, ends, answer):
    table = disks.make("table", 6 * SEGMENT)
    with relayed(*ends, answer) as (disks.link, relay):
        relay.allowances = repeat(2 * SEGMENT + SEGMENT // 4)
        assert disks.last_pass() == 6 * SEGMENT
    assert relay.connections == 3 and len(relay.passed) < 6.55 * SEGMENT
    assert table.read_bytes()[:32] not in relay.passed and b"/table" not in relay.passed


def test_a_request_whose_reply_was_lost_is_not_carried_out_again(ends):
    numbers = count()
    with relayed(*ends, lambda _: messages.Measured(next(numbers), 0, 0, 0)) as (link, relay):
        relay.allowances = iter(range(1500, 3500, 23))
        sizes = [link.ask(SEEK, messages.Measured).size for _ in range(100)]
        sizes += [reply.size for _, reply in link.ask_each([SEEK] * 100, messages.Measured)]
    assert sizes == list(range(200))
    assert relay.connections > 20


@pytest.mark.parametrize("live", [True, False])
def test_a_new_reader_is_not_asked_for_what_the_last_has_sent(disks, ends, answer, tmp_path, monkeypatch, live):
    monkeypatch.setattr(contents, "_GROUP_FILES", 1)  # so that the round ends in the middle of its agenda
    for name, segments in zip("abc", (1, 6, 1), strict=True):
        disks.make(name, segments * SEGMENT)

    def die_once(request):
        is_due = isinstance(request, messages.Read) and request.wants[0].segment == 5
        if is_due and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(0)
        return answer(request)

    with relayed(*ends, die_once) as (disks.link, relay):
        disks.round(live=live)
        assert disks.last_pass() == 0
    assert relay.connections == 2 and len(relay.passed) < (8 + 2.05) * SEGMENT  # with two that were on their way


def test_a_new_reader_walks_the_whole_volume_again(disks, ends, answer, tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "_AT_ONCE", 2)
    for name in "abcde":
        disks.make(name, 1)

    def die_after_the_walk(request):
        if isinstance(request, messages.Describe) and not (disks.source / "late").exists():
            (disks.source / "late").touch()
            os._exit(0)
        return answer(request)

    with relayed(*ends, die_after_the_walk) as (disks.link, _):
        disks.last_pass()
    assert (disks.copy / "late").exists()


def test_silence_is_noticed_while_the_mover_waits_for_the_stop_and_so_is_its_end(disks, ends, answer, impatient):
    disks.make("file", 1)
    told = []

    def tell(cause):
        told.append(cause)
        relay.swallows = len(told) < 3

    def has_stopped():
        relay.swallows = bool(relay.connections and not told)
        return "" in told

    with relayed(*ends, answer, tell) as (link, relay):
        link.idle(0)
        told.clear()
        assert Mover([disks.volume], link, 0, lambda _: None).finish(has_stopped).is_whole
    assert told[:3] == ["no answer"] * 3 and (disks.copy / "file").exists()


def test_the_reader_beats_while_its_disk_is_slow(ends, tmp_path, monkeypatch):
    """It takes until the writer has had twenty beats."""
    monkeypatch.setattr(stream, "BEAT_SECONDS", 0.01)

    def slowly(_):
        (tmp_path / "asked").touch()
        return wait_for((tmp_path / "enough").exists, "the test to have seen enough") and FOUND

    def next_frame(self, real=stream.Stream.next_frame, beats=count()):  # noqa: B008
        if (tmp_path / "asked").exists() and next(beats) == 20:
            (tmp_path / "enough").touch()
        return real(self)

    with relayed(*ends, slowly) as (link, relay):
        monkeypatch.setattr(stream.Stream, "next_frame", next_frame)
        assert link.ask(SEEK, messages.Sought) == FOUND
    assert relay.connections == 1


def test_a_writer_leaves_a_reader_that_hangs_as_soon_as_it_is_told_of_another(ends, tmp_path, monkeypatch):
    monkeypatch.setattr(dialing, "SILENT_SECONDS", float("inf"))
    (old, writer), new = ends, End(tmp_path / "new").meet(ends[1])

    def hang(_):
        writer.meet(new)
        wait_for(lambda: False, "nothing", 600)

    with (
        serving(old, hang) as old_port,
        serving(new, lambda _: FOUND) as new_port,
        closing(Relay(old_port)) as relay,
        writer.link(relay.port) as link,
    ):
        link.idle(0)
        relay.to_port = new_port
        assert link.ask(SEEK, messages.Sought) == FOUND


def test_a_check_gives_up_on_a_reader_that_it_knows_but_waits_to_know_one(ends, impatient):
    (reader, writer), (port,), told = ends, free_ports(1), []
    writer.peer_file.write_text("")

    def tell(cause):
        told.append(cause)
        if len(told) == 20:
            writer.meet(reader)

    said = rf"the reader at 127\.0\.0\.1, port {port}, could not be reached .*: connection refused"
    with writer.link(port, tell, patience=0.02) as link, pytest.raises(Problem, match=said):
        link.ask(SEEK, messages.Sought)
    assert told[:20] == ["the reader is not known yet"] * 20


def test_a_fault_of_the_reader_ends_the_copy_with_its_cause(ends):
    with relayed(*ends, lambda _: 1 / 0) as (link, _), pytest.raises(Problem, match="failed with ZeroDivisionError"):
        link.ask(SEEK, messages.Sought)


def test_large_requests_with_large_replies_do_not_leave_both_ends_waiting_to_send():
    requests = [messages.Seek("data", bytes(size)) for size in (1, 8 << 20, 1, 1, 8 << 20, 8 << 20, 1)]
    with to_child(lambda request: messages.Described([None] * (len(request.name) // 8 + 10**6))) as link:
        replies = [len(reply.files) - 10**6 for _, reply in link.ask_each(requests, messages.Described)]
    assert replies == [len(one.name) // 8 for one in requests]
