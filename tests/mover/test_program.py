"""The mover as its pod runs it."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from tests.mover.random_run import listing
from tests.mover.two_pods import HERE, introduce
from unstuck.demo.cluster.processes import free_ports, wait_for
from unstuck_mover import protocol, selinux
from unstuck_mover.__main__ import MoverLog, main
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


def start(pod, task, *more, claims=CLAIMS, **options):
    volumes = [f"{claim}={GIB}" for claim in claims]
    return subprocess.Popen([sys.executable, "-m", "unstuck_mover", task, *volumes, f"--root={pod}", *more], **options)


def report_of(pod, running, status=0):
    assert running.wait() == status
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
    assert finishing.wait() == 128 + signal.SIGKILL and not (pod / protocol.REPORT).exists()


class TestTwoPods:
    @pytest.fixture
    def run(self, pod):
        """Starts a task in the pod `reader` or `writer`. Each has only its own side's volumes."""
        (port,), started = free_ports(1), []
        for name, side in (("reader", protocol.SOURCES), ("writer", protocol.COPIES)):
            shutil.copytree(pod / protocol.SIGNALS, pod / name / protocol.SIGNALS)
            (pod / side).rename(pod / name / side)

        def run(name, task, *more, claims=CLAIMS):
            options = "--apart", f"--key={pod / name}/key", f"--port={port}", f"--host={HERE}"
            started.append(start(pod / name, task, *options, *more, claims=claims, stdout=subprocess.PIPE))
            return started[-1]

        yield run
        for one in started:
            one.kill()
            one.communicate()

    def prepare(self, pod, run, name, other):
        certificate = report_of(pod / name, run(name, "prepare")).certificate
        assert (pod / name / protocol.REPORT).stat().st_size < 1024 and "PRIVATE" not in certificate
        assert stat.S_IMODE((pod / name / "key").stat().st_mode) == 0o600
        introduce(pod / other / protocol.SIGNALS / protocol.PEER, certificate)

    def test_they_copy_every_volume_and_the_log_tells_while_the_reader_is_gone(self, pod, run):
        writer, sources = pod / "writer", pod / "reader" / protocol.SOURCES
        self.prepare(pod, run, "reader", "writer")
        self.prepare(pod, run, "writer", "reader")
        serving = run("reader", "serve")
        assert report_of(writer, run("writer", "check")).total == 16384
        assert report_of(writer, run("writer", "check", "--unmounted=wal")).total == 8192
        assert report_of(writer, run("writer", "copy")).copied == 16384
        finishing = run("writer", "finish")
        lines = (msgspec.json.decode(one, type=MoverReport) for one in finishing.stdout)
        serving.terminate()
        assert serving.wait() == 128 + signal.SIGTERM and next(lines).cut_off == "connection refused"
        self.prepare(pod, run, "reader", "writer")
        run("reader", "serve")
        assert any(not one.cut_off for one in lines)
        (sources / "wal/more").write_text("more")
        (writer / protocol.SIGNALS / protocol.STOPPED).write_text("uid")
        assert report_of(writer, finishing).is_whole
        assert all(listing(writer / protocol.COPIES / one) == listing(sources / one) for one in CLAIMS)

    def test_a_reader_has_only_the_volumes_that_it_is_told_of(self, pod, run):
        self.prepare(pod, run, "reader", "writer")
        self.prepare(pod, run, "writer", "reader")
        run("reader", "serve", claims=["data"])
        assert report_of(pod / "writer", run("writer", "check"), status=1).problem == "the reader has no volume of wal"

    def test_a_check_of_no_old_volume_needs_no_reader_and_still_looks_at_the_new(self, pod, run):
        unmounted = [f"--unmounted={one}" for one in CLAIMS]
        assert report_of(pod / "writer", run("writer", "check", *unmounted)) == MoverReport()
        (pod / "writer" / protocol.COPIES / "wal/theirs").touch()
        assert report_of(pod / "writer", run("writer", "check", *unmounted), status=1).occupied


@pytest.mark.parametrize(
    ("label", "relabels"),
    [
        ("system_u:system_r:container_t:s0:c12,c345\0", True),
        ("system_u:system_r:spc_t:s0\0", False),
        ("unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023\0", False),
        ("cri-containerd.apparmor.d (enforce)\n", False),
        ("kernel\0", False),
        (None, False),
    ],
)
def test_only_categories_that_the_pod_has_not_asked_for_would_relabel_a_volume(tmp_path, monkeypatch, label, relabels):
    monkeypatch.setattr(selinux, "LABEL", tmp_path / "label")
    if label:
        selinux.LABEL.write_text(label)
    assert main(["prepare", f"--root={tmp_path}"]) == 0
    assert main(["prepare", "--no-level", f"--root={tmp_path}"]) == relabels
    report = msgspec.json.decode((tmp_path / protocol.REPORT).read_bytes(), type=MoverReport)
    assert report.relabels == bool(report.problem) == relabels


def test_the_log_keeps_its_figures_while_the_mover_is_cut_off(capsys):
    (log := MoverLog()).tell(MoverReport(1, 2))
    log.tell_cut_off("no answer")
    log.tell_cut_off("")
    lines = [msgspec.json.decode(one, type=MoverReport) for one in capsys.readouterr().out.splitlines()]
    assert lines[1:] == [MoverReport(1, 2, cut_off="no answer"), MoverReport(1, 2)]


def test_the_estimate_counts_busy_files_that_a_round_had_no_need_to_read_and_rises_with_a_bulk_load():
    history = History()
    assert estimate.during_round(history, 1000) is None
    estimate.note_round(history, walking=1, working=9, due_work=GIB, idle_work=0)
    estimate.note_round(history, walking=1, working=1, due_work=GIB, idle_work=0)
    estimate.note_round(history, walking=1, working=0.5, due_work=0, idle_work=2 * GIB)
    assert history.last_pass == 1 + 0.5 + 2
    assert [estimate.during_round(history, due * GIB) for due in (0, 2, 7)] == [3.5, 3.5, 8.5]
