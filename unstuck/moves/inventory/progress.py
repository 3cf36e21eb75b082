"""How far the move of each claim is."""

from dataclasses import dataclass

from unstuck.changes.overview import UnderWay
from unstuck.history.record import Phase


@dataclass(frozen=True)
class ClaimProgress:
    phase: Phase
    position: int | None
    step: str  # of the claim's replica once that has a row, and until then of the whole change
    copied: int  # in bytes
    total: int
    waiting: str


def progress_of(claim: str, change: UnderWay) -> ClaimProgress:
    replica = next((one for one in change.replicas if claim == one.name or claim.endswith(f"-{one.name}")), None)
    if not replica:
        return ClaimProgress(change.phase, change.position, change.step, 0, 0, change.waiting)
    waiting = "" if replica.phase == "done" else change.waiting
    return ClaimProgress(
        change.phase, change.position, replica.phase, replica.copied_bytes, replica.total_bytes, waiting
    )
