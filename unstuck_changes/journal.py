"""The journal of a change: all that any auditor, or `unstuck resume`, needs to finish it. It is a stored format.

Kubernetes has no transactions, and in the middle of a change the workload does not exist at all. So the journal holds
a copy of the workload, and names each step before that step writes anything.
"""

from enum import StrEnum

from msgspec import Struct, field

from unstuck_core import stored
from unstuck_core.objects import Json

FINISH = "finish"  # the step that follows the last one of any table


class Ending(StrEnum):
    APPLIED = "applied"
    CANCELLED = "cancelled"  # its author took it back
    REFUSED = "refused"  # the API server refused the new workload, and the old one was put back
    DROPPED = "overtaken"  # another writer got in its way. The value is the one that version 1 stores.


class ReplicaState(Struct, rename="camel"):
    """How far one replica has come, in a step that runs once for each replica."""

    step: str = ""
    called_off: bool = False
    notes: Json = {}  # whatever its steps must remember


class Journal(stored.Stored, kw_only=True):
    """What every journal holds. A kind of workload subclasses it to add what its own steps must remember."""

    version: int = 1
    step: str  # this step may have begun, and all before it are done
    workload: Json  # as it was last seen before it was recreated
    pending: stored.Pending
    uid: str  # of the workload that exists now
    summary: str = ""
    replicas: dict[str, ReplicaState] = field(default_factory=dict)
    ending: Ending = Ending.APPLIED
    cause: str = ""  # why the change is not being applied
    postponed: bool = False  # it is being undone for now, and stays pending
    waiting: str = ""

    def end(self, ending: Ending, cause: str) -> None:
        """Decide that the change is not applied. The steps that remain only undo it."""
        self.ending, self.cause = ending, cause

    def annotations(self) -> dict[str, str]:
        """For the journal's Secret. The checks read only its metadata."""
        return {}
