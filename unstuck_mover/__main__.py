"""`python -m unstuck_mover TASK CLAIM=BYTES...`, as the containers of a mover's pod run it."""

import argparse
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import msgspec

from unstuck_mover import protocol, trial
from unstuck_mover.protocol import MoverReport, Problem, Task
from unstuck_mover.rounds import Round
from unstuck_mover.trees import VolumePair

_MOST_ROUNDS = 5
_LITTLE_BYTES = 16 << 20
_CATCH_UP_SECONDS = 30
_POLL_SECONDS = 0.05


class Mover:
    def __init__(self, root: Path, capacities: dict[str, int]) -> None:
        self._root, self._printed_at = root, 0.0
        self._volumes = [
            VolumePair(name, bytes(root / protocol.SOURCES / name), bytes(root / protocol.COPIES / name), capacity)
            for name, capacity in capacities.items()
        ]
        self._progress: dict[VolumePair, tuple[int, int]] = {}

    @property
    def report(self) -> MoverReport:
        copied, total = map(sum, zip(*self._progress.values(), strict=True))
        return MoverReport(copied, total)

    def check(self) -> None:
        for volume in self._volumes:
            self._progress[volume] = 0, trial.check(volume)

    def copy(self) -> None:
        """Each round copies what was written during the last, so they get shorter until the writes keep pace."""
        earlier = self._round(live=True)
        for _ in range(_MOST_ROUNDS - 1):
            due = self._round(live=True)
            if due < _LITTLE_BYTES or due > earlier / 2:
                return
            earlier = due

    def finish(self) -> None:
        """The replica may run on for hours, as when a disruption budget protects it. The copy keeps up meanwhile."""
        stopped, due_at = self._root / protocol.SIGNALS / protocol.STOPPED, time.monotonic() + _CATCH_UP_SECONDS
        while not stopped.read_text():
            time.sleep(_POLL_SECONDS)
            if (began := time.monotonic()) > due_at:
                self._round(live=True)
                due_at = time.monotonic() + max(_CATCH_UP_SECONDS, 10 * (time.monotonic() - began))
        self._round(live=False)

    def _round(self, *, live: bool) -> int:
        state = self._root / protocol.STATE
        return sum(Round(volume, state, partial(self._tell, volume), live).run() for volume in self._volumes)

    def _tell(self, volume: VolumePair, copied: int, total: int) -> None:
        self._progress[volume] = copied, total
        if copied == total or time.monotonic() - self._printed_at >= 1:
            self._printed_at = time.monotonic()
            print(msgspec.json.encode(self.report).decode(), flush=True)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="unstuck_mover", description="Copies volumes for kube-unstuck.")
    parser.add_argument("task", type=Task)
    parser.add_argument("volumes", nargs="+", metavar="CLAIM=BYTES", help="a claim, and the size of its new volume")
    parser.add_argument("--root", type=Path, default=protocol.ROOT)
    given = parser.parse_args(arguments)
    mover = Mover(given.root, {name: int(size) for name, _, size in (one.partition("=") for one in given.volumes)})
    try:
        {Task.CHECK: mover.check, Task.COPY: mover.copy, Task.FINISH: mover.finish}[given.task]()
        report = mover.report
    except Problem as problem:
        report = MoverReport(problem=str(problem)[:600], owner=problem.owner, occupied=problem.occupied)
    except OSError as error:
        report = MoverReport(problem=f"{error.strerror}: {os.fsdecode(error.filename or '')[-300:]!r}")
    (given.root / protocol.REPORT).write_bytes(msgspec.json.encode(report))
    print(msgspec.json.encode(report).decode())
    return bool(report.problem)


if __name__ == "__main__":
    # A container's first process ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    sys.exit(main(sys.argv[1:]))
