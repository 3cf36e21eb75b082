"""The step `tidy`: remove whatever a move has made for the time being, however it has ended."""

from unstuck.changes.journal import Ending
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube.objects import name_of
from unstuck.kube.resources import POD
from unstuck.moves.holders import held_pods
from unstuck.moves.move import Move
from unstuck.moves.steps import queueing, staging
from unstuck.moves.volumes import pins


async def tidy(move: Move) -> None:
    for pod in await move.marked(POD, annotations.HELD):
        await held_pods.release(move.kube, pod)
    movers = await move.marked(POD)
    for mover in movers:
        await pins.delete(move.kube, POD, mover)
    await staging.discard(move, but=set())
    if movers:
        raise Waiting(f"the pod {name_of(movers[0])} is being deleted")
    await queueing.leave(move)


def say_what_is_left(move: Move, advice: str = "") -> None:
    journal, moved = move.run.journal, move.state.moved
    if journal.cause and not journal.postponed and journal.ending is not Ending.DROPPED and move.state.began:
        who = f"Only {', '.join(moved)} moved, and the others" if moved else "All replicas"
        journal.cause += f". {who} keep their old volumes{advice}"
