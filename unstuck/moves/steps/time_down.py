"""Keeping a holder's time down within its limit, before it is stopped and while it is."""

import math
import time

from unstuck.errors import Waiting
from unstuck.moves.limit import BadLimit, Limit
from unstuck.moves.move import Move
from unstuck.moves.steps import queueing
from unstuck.moves.transfers import Transfer


def _limit(move: Move, due: list[Transfer]) -> Limit:
    return Limit.of(move.state.max_down, move.run.live, [one.claim for one in due])


def wait_until_it_fits(move: Move, due: list[Transfer]) -> None:
    try:
        limit = _limit(move, due)
    except BadLimit as bad:
        raise Waiting(f"{move.name} is not stopped, because {bad}", blocked=True) from None
    if why := limit.why_not_stop(move.name, move.turn):
        raise Waiting(why, blocked=True)
    queueing.wait_for_window(move, move.turn.estimate or limit.seconds)


async def release_if_over(move: Move, due: list[Transfer]) -> float:
    """While the last pass has not ended. Gives the seconds within which to look again."""
    turn = move.turn
    if not turn.down_since:
        return math.inf
    try:
        limit = _limit(move, due)
    except BadLimit as bad:
        await move.start_over(str(bad))
    down = time.time() - turn.down_since
    if (left := limit.seconds - turn.restart - down) <= 0:
        turn.overran = limit.seconds
        await move.start_over(f"its last pass did not end in time for {limit}. What has been copied is kept")
    return min(left, turn.patience(time.time()))
