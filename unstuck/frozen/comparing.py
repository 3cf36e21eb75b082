"""Holding one update against the table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from unstuck.frozen import leaves
from unstuck.frozen.table import FrozenField, FrozenKind
from unstuck.frozen.update import Update


@dataclass(frozen=True)
class FieldChange:
    change: str
    field: str
    old: Any
    new: Any


def refused_in(kind: FrozenKind, update: Update) -> list[tuple[FrozenField, FieldChange]]:
    return [(row, change) for row in kind.fields for change in _changes(row, update)]


def _changes(row: FrozenField, update: Update) -> Iterator[FieldChange]:
    old, new = (value and row.part(update, value) for value in update.both(*row.path))
    if old == new or (old is None and (row.once_set or update.minor < row.since)) or not row.when(update):
        return
    if old in ({}, None) and new in ({}, None):
        return
    for field, before, after in leaves.differing(row.field, old, new, row.path[-1]):
        if row.secret:
            before, after = (
                None if before is None else "(hidden)",
                None if after is None else "(hidden)" if before is None else "(hidden, changed)",
            )
        yield FieldChange(row.change, field, before, after)
