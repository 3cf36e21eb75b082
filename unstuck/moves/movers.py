"""Starting a replica's mover, and reading from its pod how it fares."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from unstuck.changes.statefulsets.journal import SetRun
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube.client import KubeError, Query, unless
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    claims_named_by,
    condition_of,
    container_statuses,
    dig,
    is_deleting,
    labels_of,
    map_at,
    maps_at,
    name_of,
    parse_time,
    text_at,
    uid_of,
)
from unstuck.kube.resources import EVENT, POD
from unstuck.kube.set_pods import claims_mounted
from unstuck.moves import admission, marks
from unstuck.moves.mover_pods import PodDesign, mover_name
from unstuck.moves.transfers import Transfer
from unstuck.moves.volumes import pins
from unstuck.text import excerpt
from unstuck_mover.protocol import MoverReport, Task

# One failed pull is not among these: the kubelet backs off only after it, and says so within seconds.
_CANNOT_START = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError")
_LOG_SECONDS = 2
_OUT_OF_MEMORY = (
    "its mover ran out of memory, as it can if one folder holds several hundred thousand files. "
    "Raise mover.resources.limits.memory"
)


def design_for(run: SetRun, pod: Json) -> PodDesign:
    is_replica = pod and annotations.MOVE not in labels_of(pod)
    like = pod["spec"] if is_replica else map_at(run.live or run.journal.workload, *TEMPLATE, "spec")
    return PodDesign(run.ref.namespace, run.replica, like, marks.moving(run), marks.mark(run))


async def current(run: SetRun) -> Json:
    """Empty if there is none."""
    mover = await marks.get(run, POD, mover_name(run.replica))
    if mover and labels_of(mover).get(annotations.MOVE) != marks.mark(run):
        raise Waiting(f"the name of the mover's pod, {name_of(mover)}, is taken by another pod", blocked=True)
    return mover


async def remove(run: SetRun) -> None:
    with suppress(Waiting):
        await pins.delete(run.kube, POD, await current(run))


def does(mover: Json, task: Task) -> bool:
    return any(one["name"] == task for key in ("initContainers", "containers") for one in maps_at(mover, "spec", key))


def fits(mover: Json, pod: Json, transfers: Sequence[Transfer], task: Task) -> bool:
    """Whether it is there for these very claims, and where the replica is."""
    staged = set(claims_named_by(mover)) - {one.name for one in transfers}
    nodes = {text_at(one, "spec", "nodeName") for one in (mover, pod)} - {""}
    return (
        not is_deleting(mover) and does(mover, task) and staged == {one.staging for one in transfers} and len(nodes) < 2
    )


async def ensure(
    run: SetRun, pod: Json, transfers: Sequence[Transfer], tasks: Sequence[Task], stopped: str = ""
) -> Json:
    """As root if the namespace admits that, and else as the replica's user."""
    if mover := await current(run):
        if fits(mover, pod, transfers, tasks[0]):
            return mover
        await pins.delete(run.kube, POD, mover)
        raise Waiting(f"an earlier mover of {run.replica} is ending")
    candidates = (design_for(run, pod).mover(transfers, tasks, stopped, as_root=as_root) for as_root in (True, False))
    return await admission.create(run, POD, f"the mover of {run.replica}", *candidates)


def _status(mover: Json, task: Task) -> Json:
    return next((map_at(one, "state") for one in container_statuses(mover) if one["name"] == task), {})


async def outcome(run: SetRun, mover: Json, task: Task) -> MoverReport | None:
    """The task's report once it has ended, and None while it runs. It waits for the task to start."""
    state, about = _status(mover, task), f"the mover of {run.replica}"
    if ended := state.get("terminated"):
        if ended["exitCode"] and text_at(ended, "reason") == "OOMKilled":
            return MoverReport(problem=_OUT_OF_MEMORY)
        with suppress(ValueError):
            report = msgspec.json.decode(text_at(ended, "message"), type=MoverReport)
            if report.problem or not ended["exitCode"]:
                return report
        said = text_at(mover, "status", "message") or text_at(ended, "message")[-300:].strip()
        return MoverReport(
            problem=f"its mover ended with {text_at(ended, 'reason')} ({ended['exitCode']}): {said}".rstrip(": ")
        )
    if text_at(mover, "status", "phase") == "Failed":
        return MoverReport(problem=f"its mover has failed: {text_at(mover, 'status', 'message')}")
    if "running" in state:
        return None
    waiting = map_at(state, "waiting")
    if waiting.get("reason") in _CANNOT_START:
        raise marks.failure(f"{about} cannot start: {waiting['reason']}: {text_at(waiting, 'message')}")
    times = [dig(mover, "metadata", "creationTimestamp"), dig(_status(mover, Task.COPY), "terminated", "finishedAt")]
    waited = time.time() - max(parse_time(one) or 0 for one in times)
    patience = run.inquiry.config.timings.mover_start
    why = await _why_not_started(run, mover) if waited > patience / 10 else ""
    if waited > patience:
        raise marks.failure(f"{about} has not started{why}")
    raise Waiting(f"{about} is starting{why}")


async def _why_not_started(run: SetRun, mover: Json) -> str:
    """The scheduler says it in a condition. The kubelet and a provisioner say it only in Events."""
    claims, said = set(claims_mounted(mover).values()), [text_at(condition_of(mover, "PodScheduled"), "message")]

    def is_about_it(event: Json) -> bool:
        about = map_at(event, "involvedObject")
        return event.get("reason") != "FailedScheduling" and (
            about.get("uid") == uid_of(mover) or about.get("name") in claims
        )

    with unless(403):
        found = await run.kube.select(Query(EVENT, run.ref.namespace, fields="type=Warning"), is_about_it)
        found.sort(key=lambda event: text_at(event, "lastTimestamp"))
        said += [text_at(event, "message") for event in found[-1:]]
    return "".join(f": {excerpt(text)}" for text in said if text)


def require(run: SetRun, report: MoverReport) -> None:
    if report.problem:
        raise marks.failure(f"the data of {run.replica} cannot be moved: {excerpt(report.problem, 600)}")


async def follow(run: SetRun, mover: Json, task: Task, doing: str) -> None:
    """Returns when the task has succeeded, and keeps the replica's figures current until then."""
    state = marks.state(run)
    before, ended = (state.copied, state.total), await outcome(run, mover, task)
    if report := ended or await _last_line(run, mover, task):
        require(run, report)
        state.copied, state.total = report.copied, report.total
    if not ended:
        await run.save()
        raise Waiting(doing, advancing=(state.copied, state.total) != before)


async def _last_line(run: SetRun, mover: Json, task: Task) -> MoverReport | None:
    """A move does not depend on this, so it goes on if the API server cannot reach the kubelet."""
    path, params = POD.path(run.ref.namespace, name_of(mover), "log"), {"container": str(task), "tailLines": "1"}
    with suppress(KubeError, TimeoutError, ValueError):
        async with asyncio.timeout(_LOG_SECONDS):
            return msgspec.convert(await replace(run.kube, attempts=1).request("GET", path, None, params), MoverReport)
    return None
