"""Waiting for a mover to start, saying why it does not, and finding another way if there is one."""

import re
import time
from typing import NoReturn

from unstuck.errors import Waiting
from unstuck.kube.claims import volume_of
from unstuck.kube.events import read_events
from unstuck.kube.objects import Json, condition_of, container_statuses, dig, map_at, parse_time, text_at, uid_of
from unstuck.moves.copiers import deaths, movers
from unstuck.moves.interfaces import Unavailable, Usage
from unstuck.moves.move import Move, failure
from unstuck.moves.pods import Errand
from unstuck.text import excerpt
from unstuck_mover.protocol import Task

# One failed pull is not among these: the kubelet backs off only after it, and says so within seconds.
_CANNOT_START = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError")
_NO_VOLUME_THERE = re.compile("didn't find available persistent volumes to bind|did not have enough free storage")
_DRIVER_IS_DOWN = re.compile("code = (Unavailable|DeadlineExceeded)|registered CSI drivers")
_NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")  # the Events of the cluster autoscaler and of Karpenter
_FAILED_MOUNTS = 5  # the kubelet has tried that often after some ten seconds
_RELABELS = "its pod has no SELinux level, so another pod that mounts its volumes would lock it out of them"


async def wait_for(move: Move, usage: Usage, errand: Errand, mover: Json, task: Task) -> None:
    """Returns once the task runs, or once the pod will get no further."""
    if (report := movers.outcome(mover, task)) and report.relabels:
        await _do_without_sharing(move, _RELABELS)
    if report or movers.is_running(mover, task):
        return
    about = f"the {'reader' if task is Task.SERVE else 'mover'} of {move.name}"
    states = [map_at(one, "state") for one in container_statuses(mover)]
    for waiting in (map_at(state, "waiting") for state in states):
        if waiting.get("reason") in _CANNOT_START:
            raise failure(f"{about} cannot start: {waiting['reason']}: {text_at(waiting, 'message')}")
    times = (dig(mover, "metadata", "creationTimestamp"), *(dig(one, "terminated", "finishedAt") for one in states))
    waited, patience = (
        time.time() - max(parse_time(one) or 0 for one in times),
        move.run.inquiry.config.timings.mover_start,
    )
    said = [unplaced := text_at(condition_of(mover, "PodScheduled"), "message")]
    if waited > patience / 10:
        events = await _events(move, errand, mover)
        if unplaced:
            await _find_another_place(move, usage, errand, mover, events)
        elif not move.way.has_shared:  # a mount that fails after one has worked is an outage, and no reason to stop
            await _find_another_way_to_mount(move, usage, errand, events)
        warnings = [one for one in events if one.get("type") == "Warning" and one.get("reason") != "FailedScheduling"]
        said += [text_at(event, "message") for event in warnings[-1:]]
    why = "".join(f": {excerpt(text, 400)}" for text in said if text)
    if waited > patience:
        raise failure(f"{about} has not started{why}")
    raise Waiting(f"{about} is starting{why}")


async def _events(move: Move, errand: Errand, mover: Json) -> list[Json]:
    """The scheduler gives its reason in a condition. The kubelet and a provisioner give theirs only here."""

    def is_about_it(event: Json) -> bool:
        about = map_at(event, "involvedObject")
        return about.get("uid") == uid_of(mover) or about.get("name") in errand.claims

    return await read_events(move.kube, move.namespace, is_about_it)


async def _find_another_place(move: Move, usage: Usage, errand: Errand, mover: Json, events: list[Json]) -> None:
    said = excerpt(text_at(condition_of(mover, "PodScheduled"), "message"), 400)
    if usage.hold:
        cause = f"could not be scheduled ({said})"
        raise Unavailable(await deaths.record(move, uid_of(mover), cause, furthest=0, held=True))
    if not move.way.apart:
        if usage.node and _NO_VOLUME_THERE.search(said):
            move.way.apart = True
            await move.run.save()
            raise Waiting(f"the new volumes of {move.name} cannot be on the Node {usage.node}, so another is sought")
    elif not {Task.SERVE, Task.FINISH} & set(errand.tasks) and "unbound immediate" not in said:
        is_helped = any(event.get("reason") in _NODE_IS_COMING for event in events)
        if not (is_helped or text_at(mover, "status", "nominatedNodeName")):
            raise failure(f"{move.name} fits on no Node to which its data could go. The scheduler says: {said}")


async def _find_another_way_to_mount(move: Move, usage: Usage, errand: Errand, events: list[Json]) -> None:
    for one in errand.sources if usage.node and errand.live else ():
        failed = [
            event
            for event in events
            if event.get("reason") == "FailedMount" and f'"{volume_of(one.claim)}"' in text_at(event, "message")
            if not _DRIVER_IS_DOWN.search(event["message"])
        ]
        if sum(event.get("count") or 1 for event in failed) >= _FAILED_MOUNTS:
            said = excerpt(failed[-1]["message"])
            await _do_without_sharing(move, f"a second pod cannot mount {one.name} ({said})")


async def _do_without_sharing(move: Move, why: str) -> NoReturn:
    move.way.cannot_share = why
    await move.run.save()
    raise Waiting(f"the data of {move.name} can be copied only while it is stopped, because {why}")
