"""The mover as its pod runs it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from tests.mover.random_run import listing
from unstuck.demo.cluster.processes import wait_for
from unstuck_mover import protocol
from unstuck_mover.protocol import MoverReport
from unstuck_mover.writer import estimate
from unstuck_mover.writer.ledger import History

CLAIMS, GIB = ("data", "wal"), 1 << 30


@pytest.fixture
def pod(tmp_path):
    for claim in CLAIMS:
        for side in (protocol.SOURCES, protocol.COPIES):
            (tmp_path / side / claim).mkdir(parents=True)
        (tmp_path / protocol.SOURCES / claim / "file").write_bytes(os.urandom(8192))
    (tmp_path / protocol.SIGNALS).mkdir()
    (tmp_path / protocol.SIGNALS / protocol.STOPPED).touch()
    return tmp_path


def start(pod, task, *more):
    volumes = [f"{claim}={GIB}" for claim in CLAIMS]
    return subprocess.Popen([sys.executable, "-m", "unstuck_mover", task, *volumes, f"--root={pod}", *more])


def report_of(pod, running):
    assert running.wait() == 0
    return msgspec.json.decode((pod / protocol.REPORT).read_bytes(), type=MoverReport)


def test_its_three_tasks_copy_every_volume_and_the_last_pass_is_never_limited(pod):
    assert report_of(pod, start(pod, "check")).total == 16384
    copied = report_of(pod, start(pod, "copy"))
    assert copied.copied == copied.total == 16384 and copied.last_pass is not None
    finishing = start(pod, "finish", "--bandwidth=1")
    for claim in CLAIMS:
        (pod / protocol.SOURCES / claim / "more").write_bytes(os.urandom(9 << 20))
    (pod / protocol.SIGNALS / protocol.STOPPED).write_text("uid")
    finished = report_of(pod, finishing)
    assert (finished.copied, finished.is_whole, copied.is_whole) == (16384 + (18 << 20), True, False)
    assert all(listing(pod / protocol.COPIES / one) == listing(pod / protocol.SOURCES / one) for one in CLAIMS)


def test_a_mover_whose_reader_is_killed_ends_as_killed(pod):
    finishing = start(pod, "finish")
    children = Path(f"/proc/{finishing.pid}/task/{finishing.pid}/children")
    os.kill(int(wait_for(children.read_text, "the reader to start")), signal.SIGKILL)
    (pod / protocol.SIGNALS / protocol.STOPPED).write_text("uid")
    assert finishing.wait() == 128 + signal.SIGKILL and not (pod / protocol.REPORT).exists()


def test_the_estimate_counts_busy_files_that_a_round_had_no_need_to_read_and_rises_with_a_bulk_load():
    history = History()
    assert estimate.during_round(history, 1000) is None
    estimate.note_round(history, walking=1, working=9, due_work=GIB, idle_work=0)
    estimate.note_round(history, walking=1, working=1, due_work=GIB, idle_work=0)
    estimate.note_round(history, walking=1, working=0.5, due_work=0, idle_work=2 * GIB)
    assert history.last_pass == 1 + 0.5 + 2
    assert [estimate.during_round(history, due * GIB) for due in (0, 2, 7)] == [3.5, 3.5, 8.5]
