"""The journal of a change: all that any auditor, or `unstuck resume`, needs to finish it. It is a stored format.

Kubernetes has no transactions, and in the middle of a change the workload does not exist at all. So the journal holds
a copy of the workload, and names each step before that step writes anything.
"""

from enum import StrEnum

from msgspec import field

from unstuck.formats import stored
from unstuck.kube.objects import Json
from unstuck.moves.state import Moving, Ticket, Turn


class Ending(StrEnum):
    APPLIED = "applied"
    CANCELLED = "cancelled"  # its author took it back
    REFUSED = "refused"  # the API server refused the new workload, and the old one was put back
    DROPPED = "overtaken"  # another writer got in its way. The value is the one that version 1 stores.


class Journal(stored.Stored, kw_only=True):
    """What every journal holds. A kind of workload subclasses it to add what its own steps must remember."""

    version: int = 1
    step: str  # this step may have begun, and all before it are done
    workload: Json  # as it was last seen before it was recreated
    pending: stored.Pending
    uid: str  # of the workload that exists now
    summary: str = ""
    replicas: dict[str, Turn] = field(default_factory=dict)
    queue: list[str] = field(default_factory=list)  # the replicas whose turn is still to come
    moving: Moving | None = None  # if this change, or one that it interrupted, moves data
    ending: Ending = Ending.APPLIED
    cause: str = ""  # why the change is not being applied
    postponed: bool = False  # it is being undone for now, and stays pending
    waiting: str = ""
    phase: str = ""  # of its record, while it waits for that

    def end(self, ending: Ending, cause: str) -> None:
        """Decide that the change is not applied. The steps that remain only undo it."""
        self.ending, self.cause = ending, cause

    @property
    def ticket(self) -> Ticket | None:
        return self.moving.ticket if self.moving else None

    @property
    def turn_under_way(self) -> Turn | None:
        return next((one for one in self.replicas.values() if one.is_under_way), None)

    def reserves_name(self) -> bool:
        """Whether the workload may be missing only because the auditor is about to create it."""
        return False

    def guards_data(self) -> bool:
        """Whether pods could start on an empty volume if anybody else created it now."""
        return False

    def annotations(self) -> dict[str, str]:
        """For the journal's Secret. The checks read only its metadata."""
        return {}
