"""The steps `copy`, `hold` and `finish-copy` of one turn. Releasing the holder undoes all three."""

from unstuck.changes import orders, progress
from unstuck.changes.journal import Ending
from unstuck.changes.recreating import preconditions
from unstuck.changes.steps import CalledOff, Halt, read_workload
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube.claims import PROTECTION, claims_used_by, shared_with
from unstuck.kube.client import Query
from unstuck.kube.objects import finalizers_of, is_unschedulable
from unstuck.kube.resources import POD
from unstuck.moves.interfaces import Unavailable
from unstuck.moves.move import HOLD_LOST, Move
from unstuck.moves.steps import queueing, staging, swapping, time_down, turns
from unstuck.moves.transfers import Due, Transfer


async def holders(move: Move) -> list[str]:
    await preconditions.exists(move.run)
    move.state.began = True
    due = await move.caller.due(move)
    return list(dict.fromkeys((*await _stranded(move, due), *due)))


async def _stranded(move: Move, due: Due) -> list[str]:
    """Those that a drain or a rollout has left with no place to start. The others would wait for ever for these."""
    pods = await move.kube.select(Query(POD, move.namespace, fields="spec.nodeName="), is_unschedulable)
    waited_for = {claim for pod in pods for claim in claims_used_by(pod)}
    return [name for name, each in due.items() if any(one.name in waited_for for one in each)]


async def is_not_cancelled(move: Move) -> None:
    if move.run.halt() is Halt.CANCEL or orders.is_cancelled(move.run):
        raise CalledOff("the move was cancelled")
    if move.run.winding_down:
        raise CalledOff(preconditions.WINDING_DOWN)
    await move.caller.is_still_wanted(move.run)


async def may_go_on(move: Move) -> None:
    exists = await read_workload(move.run)
    if why := move.turn.so_far.starts_over:  # a plain claim is missing in the middle of that
        await move.start_over(why)
    if not exists:
        raise CalledOff(str(preconditions.deleted_by_another(move.run)), Ending.DROPPED)
    await is_not_cancelled(move)
    if pause := turns.why_pause(move):
        await move.start_over(pause)
    move.follow_config()


async def _due(move: Move) -> list[Transfer]:
    due = await move.caller.due(move)
    if not move.turn.held and (first := await _stranded(move, due)) and move.name not in first:
        await move.start_over(f"{first[0]} is down, and is moved first")
    return due.get(move.name) or await move.start_over(f"the claims of {move.name} have changed")


async def copy(move: Move) -> None:
    due = await _due(move)
    await staging.wait_for_other_move(move)
    await move.holder.wait_until_steady()
    if (usage := await move.holder.usage()).changing:
        raise Waiting(usage.changing)
    await staging.prove(move, due)
    await _wait_for_others(move, due)
    turn = move.turn
    turn.so_far.live = not move.unshared(due)
    turn.expect(turn.last_pass if turn.so_far.live else None, usage.restart)
    names = ", ".join(one.name for one in due)
    if turn.so_far.live:
        await _announce(move, f"copying {names} while it runs" if usage.node else f"copying {names}")
        await move.copier.copy(usage, due)
    else:
        await move.copier.stop()
        if why := move.way.cannot_share:
            await _announce(move, f"copying {names} only once it has stopped, because {why}")


async def _announce(move: Move, doing: str) -> None:
    if not move.turn.so_far.announced:
        move.turn.so_far.announced = True
        await move.run.save()
        await move.run.tell(progress.COPYING, f"{move.name}: {doing}")


async def _wait_for_others(move: Move, due: list[Transfer]) -> None:
    """For whatever else uses the claims. A finalizer such as a snapshot's would keep the holder down."""
    pods = await move.other_pods()
    for one in due:
        for why in (*shared_with(one.name, pods), *shared_with(one.staging, pods)):
            raise Waiting(why, blocked=True)
        if others := set(finalizers_of(one.claim)) - {PROTECTION, annotations.MOVE}:
            raise Waiting(f"the claim {one.name} has the finalizer {min(others)}, which would keep its name taken")


async def hold(move: Move) -> None:
    usage = await move.holder.usage()
    if not usage.hold:
        due = await _due(move)
        if usage.changing:
            raise Waiting(usage.changing)
        await queueing.take_turn(move)  # a command that was run again has none yet
        move.turn.expect(move.turn.last_pass, usage.restart)
        await move.copier.stand_by(usage, due)
        await move.run.save()
        if usage.restart:
            time_down.wait_until_it_fits(move, due)
        await move.holder.wait_until_steady()
        await _wait_for_others(move, due)
    try:
        await move.holder.hold(usage)
    except Unavailable as why:
        if usage.hold:  # its pod must be free to go, and to start elsewhere
            await move.start_over(str(why))
        raise


async def finish(move: Move) -> None:
    usage = await move.holder.usage()
    if why := await move.holder.why_release(usage) if move.is_intact(usage) else HOLD_LOST:
        await move.start_over(why)
    due = await _due(move)
    try:
        move.turn.so_far.began = await move.copier.finish(usage, due)
    except Unavailable as why:
        await move.start_over(str(why))
    except Waiting as waiting:
        waiting.within = await time_down.release_if_over(move, due)
        raise
    await move.holder.end_copy()
    await swapping.note_copies(move, due)
