"""The step `tidy`: remove whatever a move has made for the time being, however it has ended."""

from unstuck_changes.journal import Ending
from unstuck_changes.statefulsets.journal import SetRun
from unstuck_changes.statefulsets.moving import holding, marks, renaming, reservations, staging, turns
from unstuck_changes.steps import Waiting
from unstuck_changes.storage import pins
from unstuck_core import annotations
from unstuck_core.kube.resources import POD
from unstuck_core.objects import name_of
from unstuck_core.text import command


async def tidy(run: SetRun) -> None:
    for pod in await marks.marked(run, POD, annotations.HELD):
        await holding.release(run.kube, pod)
    movers = await marks.marked(run, POD)
    for mover in movers:
        await pins.delete(run.kube, POD, mover)
    in_use = {} if await turns.is_namespace_going(run) else await renaming.reserved_by_replica(run)
    for claim in await reservations.of_set(run):
        if not any(name_of(claim) in map(name_of, claims) for claims in in_use.values()):
            await reservations.give_up(run, claim)
    await staging.discard(run, but=set())
    if movers:
        raise Waiting(f"the pod {name_of(movers[0])} is being deleted")
    if run.journal.cause and not run.journal.postponed:
        run.journal.cause += _what_is_left(run)


def _what_is_left(run: SetRun) -> str:
    moving = marks.moving(run)
    if run.journal.ending is Ending.DROPPED or not moving.began:
        return ""
    who = f"Only {', '.join(moving.moved)} moved, and the others" if moving.moved else "All replicas"
    left, again = f". {who} keep their old volumes", command("unstuck", "move", "-n", run.ref.namespace, run.ref.name)
    if moving.by_hand:
        return left
    return f"{left}, but the set has the new templates. Apply the old manifest, or try again with: {again}"
