"""Movers that are evicted, deleted or killed. Another goes on from the ledger, unless that keeps getting nowhere."""

from unstuck.changes import progress
from unstuck.kube.objects import Json, container_statuses, map_at, text_at
from unstuck.moves.copiers import movers
from unstuck.moves.move import Move, failure
from unstuck.moves.state import Deaths
from unstuck.text import excerpt
from unstuck_mover.protocol import Task

DELETED = "was deleted"
_MOST = 5
_BY_SIGNAL = 128  # an exit code is the signal's number above this


def cause_of(mover: Json) -> str:
    """Empty if it lives, or if it has ended by itself."""
    ours = (one for one in container_statuses(mover) if one["name"] in list(Task))  # a sidecar always ends by a signal
    endings = (map_at(one, "state", "terminated") for one in ours)
    failed, status = next((one for one in endings if one.get("exitCode")), {}), map_at(mover, "status")
    if (report := movers.report_in(failed)) and report.problem:
        return ""
    if movers.is_out_of_memory(failed):
        return movers.OUT_OF_MEMORY
    if status.get("phase") == "Failed" and (status.get("reason") or not failed):
        how = "was evicted" if status.get("reason") == "Evicted" else "has failed"
        said = excerpt(text_at(status, "message") or text_at(status, "reason")).strip(". ")
        return f"{how} ({said})" if said else how
    code = failed.get("exitCode", 0)
    return f"was killed by signal {code - _BY_SIGNAL}" if code > _BY_SIGNAL else ""


def add(deaths: Deaths, uid: str, furthest: int, *, held: bool) -> None:
    """A long copy may lose any number of movers, as long as each gets further and costs no time down."""
    deaths.counted += held or furthest <= deaths.furthest
    deaths.last, deaths.furthest = uid, max(furthest, deaths.furthest)


async def record(move: Move, uid: str, cause: str, *, furthest: int, held: bool) -> str:
    """Gives what has happened, in words. It fails the move if that was once too often."""
    deaths = move.state.deaths.setdefault(move.name, Deaths())
    if is_news := deaths.last != uid:
        add(deaths, uid, furthest, held=held)
        await move.run.save()
    if deaths.counted >= _MOST:
        raise failure(
            f"the data of {move.name} cannot be moved: {_MOST} of its movers died while it was held or without "
            f"getting further, and the last {cause}"
        )
    said = f"the mover of {move.name} {cause}. Another goes on where it was"
    if is_news:
        await move.run.tell(progress.MOVER_LOST, said)
    return said
