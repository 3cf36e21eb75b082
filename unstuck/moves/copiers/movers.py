"""Reading from a mover's pod how it fares."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

import msgspec

from unstuck.errors import Waiting
from unstuck.kube.client import KubeError, Query, unless
from unstuck.kube.events import last_seen
from unstuck.kube.objects import (
    Json,
    claims_named_by,
    condition_of,
    container_statuses,
    dig,
    map_at,
    maps_at,
    name_of,
    parse_time,
    text_at,
    uid_of,
)
from unstuck.kube.resources import EVENT, POD
from unstuck.moves.move import Move, failure
from unstuck.text import excerpt, rounded_up
from unstuck_mover.protocol import MoverReport, Task

# One failed pull is not among these: the kubelet backs off only after it, and says so within seconds.
_CANNOT_START = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError")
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
    if ended["exitCode"] == _BAD_USAGE and "unrecognized arguments" in said:
        return MoverReport(
            problem=f"its mover's image, {maps_at(mover, 'spec', 'containers')[0]['image']}, is of an older release. "
            "Use the image of this release, in the chart's value mover.image or in the flag --image of unstuck move"
        )
    how = f"{text_at(ended, 'reason')} ({ended['exitCode']})"
    return MoverReport(problem=f"its mover ended with {how}: {said[-300:].strip()}".rstrip(": "))


async def outcome(move: Move, mover: Json, task: Task) -> MoverReport | None:
    """The task's report once it has ended, and None while it runs. It waits for the task to start."""
    state, about = _status(mover, task), f"the mover of {move.name}"
    if ended := state.get("terminated"):
        return _last_report(mover, ended)
    if "running" in state:
        return None
    waiting = map_at(state, "waiting")
    if waiting.get("reason") in _CANNOT_START:
        raise failure(f"{about} cannot start: {waiting['reason']}: {text_at(waiting, 'message')}")
    times = [dig(mover, "metadata", "creationTimestamp"), dig(_status(mover, Task.COPY), "terminated", "finishedAt")]
    waited = time.time() - max(parse_time(one) or 0 for one in times)
    patience = move.run.inquiry.config.timings.mover_start
    why = await _why_not_started(move, mover) if waited > patience / 10 else ""
    if waited > patience:
        raise failure(f"{about} has not started{why}")
    raise Waiting(f"{about} is starting{why}")


async def _why_not_started(move: Move, mover: Json) -> str:
    """The scheduler says it in a condition. The kubelet and a provisioner say it only in Events."""
    claims, said = set(claims_named_by(mover)), [text_at(condition_of(mover, "PodScheduled"), "message")]

    def is_about_it(event: Json) -> bool:
        about = map_at(event, "involvedObject")
        return event.get("reason") != "FailedScheduling" and (
            about.get("uid") == uid_of(mover) or about.get("name") in claims
        )

    with unless(403):
        found = await move.kube.select(Query(EVENT, move.namespace, fields="type=Warning"), is_about_it)
        said += [text_at(event, "message") for event in sorted(found, key=last_seen)[-1:]]
    return "".join(f": {excerpt(text)}" for text in said if text)


async def follow(move: Move, mover: Json, task: Task, doing: str) -> None:
    """Returns when the task has succeeded, and keeps the turn's figures current until then."""
    turn = move.turn
    before, ended = (turn.copied, turn.total), await outcome(move, mover, task)
    if report := ended or await _last_line(move, mover, task):
        move.require(report)
        turn.copied, turn.total, turn.furthest = report.copied, report.total, max(turn.furthest, report.copied)
        turn.not_kept = f"{excerpt(report.not_kept).rstrip('.')}." if report.not_kept else turn.not_kept
        if task is Task.COPY:  # from the stop on, the estimate stays what it was
            _note_estimate(move, report)
    if not (ended or (report and report.is_whole)):
        await move.run.save()
        # Those who may not read the journal see the estimate only once a new reason to wait has caused an Event.
        doing += f", and its estimated time down is {rounded_up(turn.estimate)}" if turn.estimate else ""
        raise Waiting(doing, advancing=(turn.copied, turn.total) != before)


async def renew_estimate(move: Move, mover: Json) -> None:
    """From the rounds by which it keeps up until the holder stops."""
    _note_estimate(move, await _last_line(move, mover, Task.FINISH))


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
