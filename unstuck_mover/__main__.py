"""`python -m unstuck_mover TASK CLAIM=BYTES...`, as the containers of a mover's pod run it."""

import argparse
import os
import signal
import sys
from pathlib import Path

import msgspec

from unstuck_mover import link, protocol, trial
from unstuck_mover.protocol import MoverReport, Problem, Task
from unstuck_mover.reader import VolumeReader
from unstuck_mover.tasks import Mover
from unstuck_mover.writer.volume import NewVolume


def _print(report: MoverReport) -> None:
    print(msgspec.json.encode(report).decode(), flush=True)


def _carry_out(task: Task, root: Path, capacities: dict[str, int], bandwidth: int) -> MoverReport:
    volumes = [NewVolume(name, bytes(root / protocol.COPIES / name), size) for name, size in capacities.items()]
    sources, stopped = root / protocol.SOURCES, root / protocol.SIGNALS / protocol.STOPPED
    if task is Task.CHECK:
        return MoverReport(total=sum(trial.check(bytes(sources / one.name), one) for one in volumes))
    with link.to_child(VolumeReader(bytes(sources)).answer) as reader:
        mover = Mover(volumes, reader, bandwidth, _print)
        return mover.copy() if task is Task.COPY else mover.finish(lambda: bool(stopped.read_text()))


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="unstuck_mover", description="Copies volumes for kube-unstuck.")
    parser.add_argument("task", type=Task)
    parser.add_argument("volumes", nargs="+", metavar="CLAIM=BYTES", help="a claim, and the size of its new volume")
    parser.add_argument("--bandwidth", type=int, default=0, help="bytes a second to read while the replica runs")
    parser.add_argument("--root", type=Path, default=protocol.ROOT)
    given = parser.parse_args(arguments)
    capacities = {name: int(size) for name, _, size in (one.partition("=") for one in given.volumes)}
    try:
        report = _carry_out(given.task, given.root, capacities, given.bandwidth)
    except Problem as problem:
        report = MoverReport(problem=str(problem)[:600], owner=problem.owner, occupied=problem.occupied)
    except OSError as error:
        report = MoverReport(problem=str(Problem.of(error)))
    (given.root / protocol.REPORT).write_bytes(msgspec.json.encode(report))
    _print(report)
    return bool(report.problem)


if __name__ == "__main__":
    # A container's first process ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    sys.exit(main(sys.argv[1:]))
