"""The beginning and the end of one replica's turn, in a move or in a rename."""

import time
from typing import NoReturn

from unstuck.changes import progress
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.changes.steps import Halt, read_workload
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Mode, mode_of
from unstuck.kube.objects import Json, condition_of, is_deleting, labels_of, owners_of, parse_time, uid_of
from unstuck.kube.resources import CLAIM, NAMESPACE, POD, Ref
from unstuck.moves import holding, marks, movers
from unstuck.text import kubectl, size

DONE = "done"  # in the replica's notes: what its Event is to say
OWNERS = "owners"  # and by claim, its ownerReference to the set


async def read_set(run: SetRun) -> None:
    await read_workload(run)


def why_pause(run: SetRun) -> str | None:
    """A rename cannot be left half made, so it goes on if nobody is going to come back to it."""
    if run.halt() is Halt.PAUSE:
        return "it was interrupted"
    if run.winding_down:
        return None
    if stored.pending_of(run.live) and (run.snapshot or marks.moving(run).by_hand):
        return "a newer change of the set is pending"
    if not marks.moving(run).by_hand and (mode := mode_of(run.live)) is not Mode.FIX:
        return f"kube-unstuck is in mode {mode} here"
    return None


async def is_namespace_going(run: SetRun) -> bool:
    """Nothing can be created there any more, and our finalizers must not keep it."""
    return is_deleting(await marks.get(run, NAMESPACE, run.ref.namespace))


async def _let_go(run: SetRun) -> None:
    pod = await marks.get(run, POD, run.replica)
    if labels_of(pod).get(annotations.HELD, marks.mark(run)) == marks.mark(run):
        await holding.release(run.kube, pod)
    await movers.remove(run)
    marks.state(run).held = ""


async def start_over(run: SetRun, why: str) -> NoReturn:
    """The replica goes on with its old volumes until its turn comes again. What has been copied is kept."""
    state = marks.state(run)
    if state.step:
        await _let_go(run)
        was_down, state.down_before = state.down_since, state.seconds_down(time.time())
        state.step, state.down_since, state.notes = "", None, {}
        await run.save()
        if was_down:
            await run.tell(progress.RELEASED, f"{run.replica} was released before it had been moved, because {why}")
    raise Waiting(why)


def note_owner(run: SetRun, name: str, claim: Json) -> None:
    if owner := next((one for one in owners_of(claim) if one["uid"] == uid_of(run.live)), None):
        marks.state(run).notes.setdefault(OWNERS, {})[name] = owner


async def _give_back_to_set(run: SetRun) -> None:
    """Under `whenDeleted: Delete` the controller does this itself, but only for the replicas that have a pod."""
    for name, owner in marks.state(run).notes.get(OWNERS, {}).items():
        claim = await marks.get(run, CLAIM, name)
        if claim and not owners_of(claim) and await read_workload(run) and uid_of(run.live) == owner["uid"]:
            await run.kube.patch(Ref.to(CLAIM, claim), {"metadata": {"ownerReferences": [owner]}})


async def end(run: SetRun, *, waits: bool = True) -> None:
    """Releases the replica, and waits until it is ready again."""
    state, until = marks.state(run), time.time()
    await _let_go(run)
    if not holding.is_wanted(run):
        await _give_back_to_set(run)
    elif waits and state.notes.get(holding.WAS_UP) and not (state.called_off or why_pause(run)):
        pod = await marks.get(run, POD, run.replica)
        ready = {} if is_deleting(pod) else condition_of(pod, "Ready")
        if ready.get("status") != "True":
            await run.save()
            look = kubectl(run.ref.namespace, "describe", "pod", run.replica)
            raise Waiting(f"the pod {run.replica} is not ready again yet, and no other stops until it is. See: {look}")
        until = min(until, (parse_time(ready.get("lastTransitionTime")) or until) + 1)
    state.down_since, state.down_before = None, state.seconds_down(until)
    down = f"it was down for {state.down_before:.1f}s" if state.down_before else "it had no pod"
    if done := state.notes.get(DONE):
        copied = f"{size(state.total)} were copied and compared, and " if state.total else ""
        await run.tell(progress.MOVED, f"{run.replica}: {copied}{down}. {done}")
    elif state.down_before:
        await run.tell(progress.RELEASED, f"{run.replica} goes on with its old volumes; {down}")
