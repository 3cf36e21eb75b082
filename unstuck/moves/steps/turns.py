"""When a turn pauses, and how it ends."""

from typing import Any

from unstuck.changes import orders, progress
from unstuck.changes.steps import Halt, Run, read_workload
from unstuck.errors import Waiting
from unstuck.formats.annotations import Mode, mode_of
from unstuck.kube.objects import Json, owners_of, uid_of
from unstuck.moves.move import Move
from unstuck.text import size


async def read(run: Run[Any]) -> None:
    await read_workload(run)


def why_pause(move: Move) -> str | Waiting | None:
    """A rename cannot be left half made, so it goes on if nobody is going to come back to it."""
    if move.run.halt() is Halt.PAUSE:
        return "it was interrupted"
    if move.run.winding_down:
        return None
    ticket = move.state.ticket
    giving_way = ticket.gave_up if ticket and ticket.has_place else None
    return orders.pause(move.run) or move.caller.why_pause(move) or giving_way or None


def in_a_lower_mode(move: Move) -> str | None:
    mode = mode_of(move.run.live)
    return None if mode is Mode.FIX else f"kube-unstuck is in mode {mode} here"


def note_owner(move: Move, name: str, claim: Json) -> None:
    if owner := next((one for one in owners_of(claim) if one["uid"] == uid_of(move.run.live)), None):
        move.turn.so_far.owners[name] = owner


async def end(move: Move, *, waits: bool = True) -> None:
    """Releases the holder, and waits until it is ready again."""
    turn = move.turn
    await move.let_go()
    waits = waits and turn.so_far.was_up and not (turn.called_off or why_pause(move))
    turn.down_since, turn.down_before = None, turn.seconds_down(await move.holder.return_to_work(waits=waits))
    down = f"it was down for {turn.down_before:.1f}s" if turn.down_before else "it had no pod"
    if turn.so_far.done:
        copied = f"{size(turn.total)} were copied and compared, and " if turn.total else ""
        said = " ".join(filter(None, (f"{move.name}: {copied}{down}.", turn.not_kept, turn.so_far.done)))
        await move.run.tell(progress.MOVED, said)
    elif turn.down_before:
        await move.run.tell(progress.RELEASED, f"{move.name} goes on with its old volumes; {down}")
