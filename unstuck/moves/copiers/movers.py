"""Reading from a mover's pod how it fares."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import msgspec

from unstuck.errors import AtWork
from unstuck.kube.client import KubeError
from unstuck.kube.objects import (
    Json,
    container_statuses,
    map_at,
    maps_at,
    name_of,
    text_at,
)
from unstuck.kube.resources import POD
from unstuck.moves.interfaces import Unavailable
from unstuck.moves.move import Move
from unstuck.text import excerpt
from unstuck_mover.protocol import MoverReport, Task

_LOG_SECONDS = 2
_BAD_USAGE = 2  # argparse's exit code
OUT_OF_MEMORY = "ran out of memory (raise mover.resources.limits.memory)"


def _status(mover: Json, task: Task) -> Json:
    return next((map_at(one, "state") for one in container_statuses(mover) if one["name"] == task), {})


def report_in(ended: Json) -> MoverReport | None:
    with suppress(ValueError):
        return msgspec.json.decode(text_at(ended, "message"), type=MoverReport)
    return None


def is_out_of_memory(ended: Json) -> bool:
    return bool(ended.get("exitCode")) and ended.get("reason") == "OOMKilled"


def _last_report(mover: Json, ended: Json) -> MoverReport:
    report, said = report_in(ended), text_at(ended, "message")
    if report and report.problem and is_out_of_memory(ended):  # the kernel has killed one of its other processes
        return MoverReport(problem=f"its mover {OUT_OF_MEMORY}: {report.problem}")
    if report and (report.problem or not ended["exitCode"]):
        return report
    if ended["exitCode"] == _BAD_USAGE and ("unrecognized arguments" in said or "invalid Task" in said):
        return MoverReport(
            problem=f"its mover's image, {maps_at(mover, 'spec', 'containers')[0]['image']}, is of an older release. "
            "Use the image of this release, in the chart's value mover.image or in the flag --image of unstuck move"
        )
    how = f"{text_at(ended, 'reason')} ({ended['exitCode']})"
    return MoverReport(problem=f"its mover ended with {how}: {said[-300:].strip()}".rstrip(": "))


def outcome(mover: Json, task: Task) -> MoverReport | None:
    """The task's report once it has ended, or that of an earlier one that has failed."""
    failed = (ended for one in Task if (ended := map_at(_status(mover, one), "terminated")).get("exitCode"))
    ended = map_at(_status(mover, task), "terminated") or next(failed, {})
    return _last_report(mover, ended) if ended else None


def is_running(mover: Json, task: Task) -> bool:
    return "running" in _status(mover, task)


async def follow(move: Move, mover: Json, task: Task, doing: str) -> None:
    """Returns when the task has succeeded, and keeps the turn's figures current until then."""
    turn = move.turn
    before, ended = (turn.copied, turn.total), outcome(mover, task)
    if report := ended or await _last_line(move, mover, task):
        move.require(report)
        if report.total or ended:  # a mover that has not reached its reader yet knows no figures
            turn.copied, turn.total, turn.furthest = report.copied, report.total, max(turn.furthest, report.copied)
        turn.not_kept = f"{excerpt(report.not_kept).rstrip('.')}." if report.not_kept else turn.not_kept
        if task is Task.COPY:  # from the stop on, the estimate stays what it was
            _note_estimate(move, report)
    if not (ended or (report and report.is_whole)):
        await move.run.save()
        _need_link(move, report)
        raise AtWork(doing, advancing=(turn.copied, turn.total) != before)


async def renew_estimate(move: Move, mover: Json) -> None:
    """From the rounds by which it keeps up until the holder stops."""
    _note_estimate(move, report := await _last_line(move, mover, Task.FINISH))
    _need_link(move, report)


def _need_link(move: Move, report: MoverReport | None) -> None:
    if report and report.cut_off:
        raise Unavailable(f"the mover of {move.name} cannot reach its reader: {excerpt(report.cut_off)}")


def _note_estimate(move: Move, report: MoverReport | None) -> None:
    if report and report.last_pass is not None:
        move.turn.expect(report.last_pass, move.turn.restart)


async def _last_line(move: Move, mover: Json, task: Task) -> MoverReport | None:
    """A move does not depend on this, so it goes on if the API server cannot reach the kubelet."""
    path, params = POD.path(move.namespace, name_of(mover), "log"), {"container": str(task), "tailLines": "1"}
    with suppress(KubeError, TimeoutError, ValueError):
        async with asyncio.timeout(_LOG_SECONDS):
            return msgspec.convert(await replace(move.kube, attempts=1).request("GET", path, None, params), MoverReport)
    return None
