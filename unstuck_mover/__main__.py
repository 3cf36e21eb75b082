"""`python -m unstuck_mover TASK [CLAIM=BYTES...]`, as the containers of a mover's pod run it."""

import argparse
import math
import os
import signal
import sys
from contextlib import AbstractContextManager, closing
from pathlib import Path

import msgspec

from unstuck_mover import link, protocol, selinux, trial
from unstuck_mover.network.dialing import Dialer
from unstuck_mover.network.listening import Listener, open_port
from unstuck_mover.network.trust import Trust
from unstuck_mover.protocol import MoverReport, Problem, Task
from unstuck_mover.reader import VolumeReader
from unstuck_mover.tasks import Mover
from unstuck_mover.writer.volume import NewVolume

_KEY = "/dev/shm/kube-unstuck-mover.pem"  # all containers of a pod share this folder, and it is on no disk
CHECK_PATIENCE_SECONDS = 120.0


class MoverLog:
    """Its last line always has all that is known."""

    def __init__(self) -> None:
        self._last = MoverReport()

    def tell(self, report: MoverReport) -> None:
        self._last = report
        print(msgspec.json.encode(report).decode(), flush=True)

    def tell_cut_off(self, cause: str) -> None:
        self.tell(msgspec.structs.replace(self._last, cut_off=cause))


def _prepare(given: argparse.Namespace) -> MoverReport:
    if given.no_level and selinux.has_categories():
        problem = "SELinux would relabel the old volume for the mover, since the replica's pod names no level"
        return MoverReport(problem=problem, relabels=True)
    if not given.apart:
        return MoverReport()
    from unstuck_mover.network import keys  # no other task is to pay for its library, in time or memory

    return MoverReport(certificate=keys.make(given.key))


def _reader(given: argparse.Namespace) -> VolumeReader:
    return VolumeReader(bytes(given.root / protocol.SOURCES), only=dict(given.volumes))


def _trust(given: argparse.Namespace) -> Trust:
    return Trust(given.key, given.root / protocol.SIGNALS / protocol.PEER, listens=given.task is Task.SERVE)


def _link(given: argparse.Namespace, log: MoverLog) -> AbstractContextManager[link.Link]:
    if not given.apart:
        return link.to_child(_reader(given).answer)
    patience = CHECK_PATIENCE_SECONDS if given.task is Task.CHECK else math.inf
    return closing(link.Link(Dialer(_trust(given), given.port, log.tell_cut_off, patience).connect))


def _carry_out(given: argparse.Namespace, log: MoverLog) -> MoverReport:
    if given.task is Task.PREPARE:
        return _prepare(given)
    if given.task is Task.SERVE:
        Listener(open_port(given.host, given.port), _trust(given), _reader(given).answer).run()
    volumes = [NewVolume(name, bytes(given.root / protocol.COPIES / name), size) for name, size in given.volumes]
    if given.task is Task.CHECK:
        for volume in volumes:
            if volume.name in given.unmounted:
                trial.check_new_volume(volume)
        if not (volumes := [one for one in volumes if one.name not in given.unmounted]):
            return MoverReport()
    with _link(given, log) as reader:
        if given.task is Task.CHECK:
            return MoverReport(total=sum(trial.check(reader, one) for one in volumes))
        mover = Mover(volumes, reader, given.bandwidth, log.tell)
        stopped = given.root / protocol.SIGNALS / protocol.STOPPED
        return mover.copy() if given.task is Task.COPY else mover.finish(lambda: bool(stopped.read_text()))


def _volume(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    return name, int(size)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="unstuck_mover", description="Copies volumes for kube-unstuck.")
    add = parser.add_argument
    add("task", type=Task)
    add("volumes", nargs="*", type=_volume, metavar="CLAIM=BYTES", help="a claim, and the size of its new volume")
    add("--apart", action="store_true", help="the reader and the writer have a pod each")
    add("--no-level", action="store_true", help="the pod names no SELinux level")
    add("--unmounted", action="append", default=[], metavar="CLAIM", help="check only its new volume")
    add("--bandwidth", type=int, default=0, help="bytes a second to read while the replica runs")
    add = parser.add_argument_group("outside a pod").add_argument
    add("--root", type=Path, default=protocol.ROOT)
    add("--key", type=Path, default=_KEY)
    add("--host", default="", help="the one address to listen on")
    add("--port", type=int, default=protocol.PORT)
    return parser.parse_args(arguments)


def main(arguments: list[str]) -> int:
    given, log = _parse(arguments), MoverLog()
    try:
        report = _carry_out(given, log)
    except Problem as problem:
        report = MoverReport(problem=str(problem)[:600], owner=problem.owner, occupied=problem.occupied)
    except OSError as error:
        report = MoverReport(problem=str(Problem.of(error)))
    (given.root / protocol.REPORT).write_bytes(msgspec.json.encode(report))
    log.tell(report)
    return bool(report.problem)


if __name__ == "__main__":
    # A container's first process ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    sys.exit(main(sys.argv[1:]))
