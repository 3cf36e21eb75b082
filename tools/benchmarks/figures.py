"""Taking and printing figures."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from unstuck.demo.cluster.processes import Process

MISSED: list[str] = []
_Result = TypeVar("_Result")
_Side = TypeVar("_Side")


def show(what: str, figure: str, target: str = "", holds: bool = True) -> None:
    print(f"  {what:<48} {figure}" + (f"   [{target}: {'holds' if holds else 'MISSED'}]" if target else ""), flush=True)
    if not holds:
        MISSED.append(what)


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def alternating(rounds: int, sides: Sequence[_Side]) -> Iterator[_Side]:
    """Each side once a round. Every second round runs backwards, so that drift favours none."""
    for number in range(rounds):
        yield from reversed(sides) if number % 2 else sides


def in_turns(
    rounds: int, ours: Callable[[], _Result], theirs: Callable[[], _Result]
) -> tuple[list[_Result], list[_Result]]:
    results: tuple[list[_Result], list[_Result]] = [], []
    for action, taken in alternating(rounds, ((theirs, results[1]), (ours, results[0]))):
        taken.append(action())
    return results


def mebibytes(process: Process, *, peak: bool = False) -> float:
    lines = Path(f"/proc/{process.child.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM" if peak else "VmRSS")) / 1024


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.child.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
