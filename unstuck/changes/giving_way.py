"""When a move that has to wait leaves the queue, or lets others have its place."""

import time
from collections.abc import Callable

from unstuck.changes.journal import Journal
from unstuck.changes.steps import Parked
from unstuck.config.timings import Timings
from unstuck.errors import AtWork, Waiting
from unstuck.history.record import Phase
from unstuck.moves.state import TicketState

_POLLS_IF_BLOCKED = 2  # an error may pass


def revise(
    journal: Journal, pause: Waiting, waited: float, timings: Timings, is_in_the_way: Callable[[], bool]
) -> None:
    """Changes the ticket. A turn that is under way first has to end its movers, which `gave_up` asks of it.

    A replica that is down keeps its place, even if it never returns. So a bad change stops no more than the limit.
    """
    ticket, turn = journal.ticket, journal.turn_under_way
    phase = pause.phase if isinstance(pause, Parked) else None
    if not ticket or phase is Phase.QUEUED:
        return
    patience = timings.poll * _POLLS_IF_BLOCKED if pause.blocked else timings.give_way
    is_stalled = waited >= patience and not isinstance(pause, Parked | AtWork)
    if is_stalled and ticket.has_place and not (turn and (turn.held or turn.down_since)) and is_in_the_way():
        ticket.gave_up, ticket.since = str(pause), time.time()
    if not turn and (ticket.gave_up or phase is Phase.PAUSED or not ticket.has_place):
        ticket.state = TicketState.OUT
