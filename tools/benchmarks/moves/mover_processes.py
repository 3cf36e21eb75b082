"""The mover as the node's /proc shows it: its memory, when its copy begins, and when its last pass begins and ends."""

import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from tests.node.processes import processes_of
from tools.benchmarks.moves.timeline import Moment, Timeline
from unstuck_mover import protocol

_SCAN_SECONDS, _POLL_SECONDS = 0.25, 0.01


def _began_at(process: Path) -> float:
    since_boot = int((process / "stat").read_text().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot


class MoverProcesses:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._finishing: Path | None = None  # the mounts of the container that makes the last pass
        self.peak_mebibytes = 0.0  # of the larger pod
        self.copy_began_at = 0.0

    def _scan(self, pod_uid: str) -> None:
        """The kernel keeps each process's peak, so none is lost between two scans. Shared pages count in each."""
        kibibytes = 0
        for process in reversed(processes_of(pod_uid)):  # so that a parent wins over its child
            with suppress(OSError):
                kibibytes += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())))
                words = (process / "cmdline").read_text().split("\0")
                if protocol.Task.COPY in words:
                    self.copy_began_at = _began_at(process)
                if protocol.Task.FINISH in words:
                    self._finishing = Path(f"{process}/root{protocol.ROOT}")
        self.peak_mebibytes = max(self.peak_mebibytes, kibibytes / 1024)

    def _poll(self, root: Path) -> None:
        if not root.exists():
            self._timeline.mark(Moment.MOVER_GONE)
        elif Moment.SIGNALLED not in self._timeline:
            with suppress(OSError):  # the kubelet is replacing the file
                self._timeline.mark(Moment.SIGNALLED, (root / protocol.SIGNALS / protocol.STOPPED).read_text())

    def watch(self, ended: Event) -> None:
        scan_at, pause = 0.0, 0.0
        while not ended.wait(pause) and Moment.MOVER_GONE not in self._timeline:
            if time.monotonic() >= scan_at:
                self._scan(self._timeline.mover_uid)
                self._scan(self._timeline.reader_uid)
                scan_at = time.monotonic() + _SCAN_SECONDS
            is_down = Moment.TERMINATING in self._timeline
            if is_down and self._finishing:
                self._poll(self._finishing)
            pause = _POLL_SECONDS if is_down else _SCAN_SECONDS


@contextmanager
def watching(timeline: Timeline) -> Iterator[MoverProcesses]:
    processes, ended = MoverProcesses(timeline), Event()
    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(processes.watch, ended)
        try:
            yield processes
        finally:
            ended.set()
        watcher.result()
