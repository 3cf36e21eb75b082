"""What the journal of a recreate holds for any kind. It is a stored format."""

from typing import TypeVar

from msgspec import field

from unstuck.changes.journal import Journal


class RecreateJournal(Journal, kw_only=True):
    version: int = 1
    deleted: bool = False  # the old workload has gone
    created_by_another: bool = False
    keeps: bool = False  # something may have been protected from pruning, for this change or an earlier one
    kept: list[str] = field(default_factory=list)  # the volumes that are on `Retain` for that

    def reserves_name(self) -> bool:
        return self.step in ("delete", "create") and not (self.deleted and self.cause and self.waiting)


R = TypeVar("R", bound=RecreateJournal)
