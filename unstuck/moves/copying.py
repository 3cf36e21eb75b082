"""The steps `copy`, `hold` and `finish-copy` of one replica. Releasing it undoes all three."""

from unstuck.changes import progress
from unstuck.changes.journal import Ending
from unstuck.changes.recreating import preconditions
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.changes.steps import CalledOff, Halt, read_workload
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import set_pods
from unstuck.kube.claims import PROTECTION
from unstuck.kube.client import Query
from unstuck.kube.objects import Json, annotations_of, finalizers_of, is_deleting, text_at
from unstuck.kube.resources import CLAIM, POD, Ref
from unstuck.kube.statefulset import ordinals
from unstuck.moves import holding, marks, movers, staging, swapping, transfers, turns
from unstuck.moves import sources as move_sources
from unstuck.moves.mover_pods import STOPPED
from unstuck.moves.transfers import Transfer
from unstuck_mover.protocol import Task

_LIVE = "live"  # in the replica's notes: a mover has copied while it ran, and waits for it to stop
_HOLD_LOST = "something else has released its pod"


async def replicas(run: SetRun) -> list[str]:
    await preconditions.exists(run)
    marks.moving(run).began = True
    return list(await transfers.of_set(run, run.live))


async def is_not_cancelled(run: SetRun) -> None:
    if run.halt() is Halt.CANCEL or any(
        annotations.CANCEL in annotations_of(one) for one in await marks.marked(run, CLAIM)
    ):
        raise CalledOff("the move was cancelled")
    if run.winding_down:
        raise CalledOff(preconditions.WINDING_DOWN)


async def may_go_on(run: SetRun) -> None:
    if not await read_workload(run):
        raise CalledOff(str(preconditions.deleted_by_another(run)), Ending.DROPPED)
    await is_not_cancelled(run)
    if why := turns.why_pause(run):
        await turns.start_over(run, why)


async def _due(run: SetRun) -> list[Transfer]:
    due = (await transfers.of_set(run, run.live)).get(run.replica)
    return due or await turns.start_over(run, f"the claims of {run.replica} have changed")


async def copy(run: SetRun) -> None:
    state, due = marks.state(run), await _due(run)
    await staging.wait_for_other_move(run)
    await staging.wait_for_rollout(run)
    pod = await marks.get(run, POD, run.replica)
    if is_deleting(pod) or bool(pod) != holding.is_wanted(run):
        raise Waiting(f"the pod {run.replica} is being {'deleted' if pod else 'created'}")
    await staging.prove(run, due)
    await _wait_for_others(run, due)
    state.notes[_LIVE] = bool(text_at(pod, "spec", "nodeName")) and not any(one.is_exclusive for one in due)
    if state.notes[_LIVE]:
        mover = await movers.ensure(run, pod, due, (Task.COPY, Task.FINISH))
        if not state.notes.get(progress.COPYING):
            state.notes[progress.COPYING] = True
            await run.save()
            await run.tell(
                progress.COPYING, f"{run.replica}: copying {', '.join(one.name for one in due)} while it runs"
            )
        await movers.follow(run, mover, Task.COPY, f"the files of {run.replica} are being copied while it runs")


async def _wait_for_others(run: SetRun, due: list[Transfer]) -> None:
    """For whatever else uses the claims. A finalizer such as a snapshot's would keep the replica down."""
    users = await run.kube.select(Query(POD, run.ref.namespace), move_sources.claims_used_by)
    for one in due:
        for why in move_sources.other_users(one.name, run.replica, users):
            raise Waiting(why, blocked=True)
        if others := set(finalizers_of(one.claim)) - {PROTECTION, annotations.MOVE}:
            raise Waiting(f"the claim {one.name} has the finalizer {min(others)}, which would keep its name taken")


async def _live_mover(run: SetRun, pod: Json, due: list[Transfer]) -> Json:
    mover = await movers.current(run)
    if not movers.fits(mover, pod, due, Task.COPY):
        await turns.start_over(run, f"the mover of {run.replica} has gone, or is no longer beside it")
    return mover


async def hold(run: SetRun) -> None:
    pod = await marks.get(run, POD, run.replica)
    if not holding.is_held(pod):
        due = await _due(run)
        if marks.state(run).notes[_LIVE]:
            if ended := await movers.outcome(run, await _live_mover(run, pod, due), Task.FINISH):
                movers.require(run, ended)
                await turns.start_over(run, f"the mover of {run.replica} has ended too early")
        elif text_at(pod, "spec", "nodeName") and not any(one.is_exclusive for one in due):
            await turns.start_over(run, f"{run.replica} has started")
        await staging.wait_for_rollout(run)
        await _wait_for_others(run, due)
    try:
        await holding.take(run, pod)
    except holding.NodeNotReady as why:
        if holding.is_held(pod):  # its pod must be free to go, and to start elsewhere
            await turns.start_over(run, str(why))
        raise


async def finish(run: SetRun) -> None:
    state, pod = marks.state(run), await marks.get(run, POD, run.replica)
    if not holding.is_intact(run, pod):
        await turns.start_over(run, _HOLD_LOST)
    if holding.is_gate(pod) and holding.is_wanted(run):
        await turns.start_over(run, f"the set has been scaled up to {run.replica}")
    if state.notes.get(holding.WAS_UP):
        existing = await set_pods.pods_of(run.kube, run.live)
        for other in (n for n in ordinals(run.live) if n != holding.ordinal_of(run)):
            if other not in existing or is_deleting(existing[other]):  # which may not return while this one is held
                await turns.start_over(run, f"the replica {run.ref.name}-{other} has no pod")
    due = await _due(run)
    if state.notes[_LIVE]:
        mover = await _live_mover(run, pod, due)
    else:
        mover = await movers.ensure(run, pod, due, (Task.FINISH,), state.held)
    if not (told := annotations_of(mover).get(STOPPED)):
        await run.kube.patch(Ref.to(POD, mover), {"metadata": {"annotations": {STOPPED: state.held}}})
        raise Waiting(f"the last changes of {run.replica} are being copied")
    if told != state.held:
        await turns.start_over(run, _HOLD_LOST)
    await movers.follow(run, mover, Task.FINISH, f"the last changes of {run.replica} are being copied")
    await swapping.note_copies(run, due)
