"""What the journal of a recreate holds for any kind. It is a stored format."""

from typing import TypeVar

from unstuck_changes.journal import Journal


class RecreateJournal(Journal, kw_only=True):
    version: int = 1
    deleted: bool = False  # the old workload has gone
    created_by_another: bool = False


R = TypeVar("R", bound=RecreateJournal)
