"""Waiting for a turn in the queue, and for the hours in which a replica may stop."""

import time

from unstuck.changes.steps import Parked
from unstuck.errors import Waiting
from unstuck.history.record import Phase
from unstuck.kube.claims import selected_node
from unstuck.kube.objects import parse_time
from unstuck.kube.resources import CLAIM
from unstuck.moves.move import Move
from unstuck.moves.state import Ticket, TicketState
from unstuck.text import rounded_up, some_of


async def take_turn(move: Move) -> None:
    run, state, turn = move.run, move.state, move.run.journal.replicas.get(move.name)
    if not run.queue:
        return
    has_begun, nodes = bool(turn and turn.is_under_way), await _nodes(move)
    if not state.ticket:  # a turn that has begun without one was begun where there was no queue
        since = parse_time(run.journal.pending.at) or time.time()
        state.ticket = Ticket(since, TicketState.RUNNING if has_begun else TicketState.OUT, nodes)
    ticket = state.ticket
    ticket.state, ticket.nodes = await run.queue.ask(run.ref, ticket, nodes), nodes
    ticket.gave_up = "" if ticket.has_place else ticket.gave_up
    await run.save()
    if ticket.state is TicketState.RUNNING:
        return
    if ticket.has_place:
        why = f"{move.name} waits until another move is done with the Node {some_of(nodes)}"
    else:
        why = f"it has let others go first, and will try again. It waited because {ticket.gave_up}"
        why = why if ticket.gave_up else "it waits for its turn"
    queued = Parked(why, Phase.QUEUED, blocked=bool(ticket.gave_up))
    if has_begun:
        await move.start_over(queued)
    raise queued


async def _nodes(move: Move) -> list[str]:
    """A holder that has no pod is copied where its volumes were made."""
    usage = await move.holder.usage()
    here = [usage.node] if usage.node else [selected_node(await move.get(CLAIM, one)) for one in usage.claims]
    return sorted({*here, move.way.node} - {""})


async def leave(move: Move) -> None:
    if move.run.queue and move.state.ticket:
        move.state.ticket.state = TicketState.OUT
        await move.run.save()
        await move.run.queue.leave(move.run.ref)


def wait_for_window(move: Move, seconds: float) -> None:
    """Until the holder could be down for so long within it."""
    run, now = move.run, time.time()
    window = run.queue.window if run.queue else run.inquiry.config.moves.window
    opens = now if run.winding_down else window.next_fit(now, seconds)
    if opens is None:
        raise Waiting(
            f"{move.name} is not stopped, because it may be down for {rounded_up(seconds)}, and moves.window is never "
            "open for so long",
            blocked=True,
        )
    if opens > now:
        why = f"{move.name} is not stopped before {window.say(opens)}, because of moves.window"
        raise Parked(why, Phase.OUTSIDE_WINDOW, within=opens - now)
