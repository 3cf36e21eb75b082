"""The rights that a change needs, from the writes that its steps declare."""

from contextlib import suppress
from typing import Any

from unstuck_changes.kind import Kind
from unstuck_changes.steps import Proposal, Right, Write, flattened
from unstuck_core import stored
from unstuck_core.objects import Json


def writes_of(kind: Kind[Any]) -> list[Write]:
    return [write for step in flattened(kind.steps) for write in step.writes]


def of_requester(kind: Kind[Any], live: Json) -> list[Right]:
    """For the change that is pending on the workload. One that cannot be read needs all that any change could."""
    writes = [write for write in writes_of(kind) if not write.bookkeeping]
    with suppress(stored.NewerFormat, ValueError, RecursionError):
        if pending := stored.pending_of(live):
            proposal = Proposal(live, kind.changes_in(live, pending), set(pending.accepted))
            writes = [write for write in writes if write.when(proposal)]
    # Those on the workload itself come first in a refusal, since every change needs them.
    return sorted(dict.fromkeys(write.right for write in writes), key=lambda right: right.resource != kind.resource)
