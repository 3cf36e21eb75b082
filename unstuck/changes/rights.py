"""The rights that a change needs, from the writes that its steps declare."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from unstuck.audit.check import Right
from unstuck.changes.kind import Kind
from unstuck.changes.steps import Proposal, Write, flattened
from unstuck.formats import stored
from unstuck.kube.objects import Json
from unstuck.kube.resources import LEASE, Resource


def writes_of(kind: Kind[Any]) -> list[Write]:
    return [write for step in flattened(kind.steps) for write in step.writes]


def to_fix(kind: Kind[Any]) -> list[Right]:
    """What the auditor needs in mode fix, beyond what it reads in any mode."""
    return [*kind.reads_to_fix, *_as_rights(write for write in writes_of(kind) if not write.for_moves)]


def to_move(kind: Kind[Any]) -> list[Right]:
    """What it needs beyond that, unless moves are switched off."""
    anyway = {write.access for write in writes_of(kind) if not write.for_moves}
    for_the_queue = [Right(LEASE, ("list", "watch", "patch"))] if kind.reads_to_move else []
    return [
        *kind.reads_to_move,
        *for_the_queue,
        *_as_rights(write for write in writes_of(kind) if write.access not in anyway),
    ]


def _as_rights(writes: Iterable[Write]) -> list[Right]:
    verbs: defaultdict[tuple[Resource, str], set[str]] = defaultdict(set)
    for write in writes:
        verbs[write.resource, write.subresource].add(write.verb)
    return [Right(resource, tuple(sorted(used)), subresource) for (resource, subresource), used in verbs.items()]


def of_requester(kind: Kind[Any], live: Json) -> list[Right]:
    """For the change that is pending on the workload. One that cannot be read needs all that any change could."""
    writes = [write for write in writes_of(kind) if not write.bookkeeping]
    with suppress(stored.NewerFormat, ValueError, RecursionError):
        if pending := stored.pending_of(live):
            proposal = Proposal(live, kind.rules.changes_in(live, pending), set(pending.accepted))
            writes = [write for write in writes if write.when(proposal)]
    # Those on the workload itself come first in a refusal, since every change needs them.
    return sorted(dict.fromkeys(write.access for write in writes), key=lambda right: right.resource != kind.resource)
