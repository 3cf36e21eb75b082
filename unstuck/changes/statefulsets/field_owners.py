"""Keeping `whenDeleted` with its field manager, although the auditor changes it for the time of a recreate."""

from unstuck.changes.recreating.managers import US, without_ours
from unstuck.changes.statefulsets.journal import DeletePolicy, StatefulSetJournal
from unstuck.formats import annotations
from unstuck.kube import managed_fields
from unstuck.kube.client import Kube
from unstuck.kube.managed_fields import Writer, entries_of, writer_of
from unstuck.kube.objects import Json, annotations_of, with_value
from unstuck.kube.resources import STATEFUL_SET, Ref
from unstuck.kube.statefulset import WHEN_DELETED

_POLICY = WHEN_DELETED[:-1]


def while_retained(entries: list[Json], policy: DeletePolicy | None) -> list[Json]:
    """Nobody owns `whenDeleted`, so any apply may set it, and one that does shows.

    Whoever applied it owns the policy around it instead, until their next apply. So one that leaves it out shows too.
    """
    if not policy:
        return entries
    for writer in _appliers(policy):
        entries = managed_fields.give_itself(entries, _POLICY, writer)
    return managed_fields.disown(entries, WHEN_DELETED)


def was_left_out(live: Json, policy: DeletePolicy) -> bool:
    """Whether everyone who asked for `Delete` has since applied a manifest that does not."""
    entries = entries_of(live)
    if not (policy.marked and policy.owners) or US in managed_fields.owners(entries, WHEN_DELETED):
        return False
    moved_on = {writer_of(entry) for entry in entries if not managed_fields.owns_itself(entry, _POLICY)}
    return all(applies and Writer(manager, applies) in moved_on for manager, applies in policy.owners)


def once_restored(entries: list[Json], policy: DeletePolicy) -> list[Json]:
    for writer in _appliers(policy):
        entries = managed_fields.disown_itself(entries, _POLICY, writer)
    for owner in policy.owners:
        entries = managed_fields.give(entries, WHEN_DELETED, Writer(*owner))
    return entries


def _appliers(policy: DeletePolicy) -> list[Writer]:
    return [Writer(*owner) for owner in policy.owners if owner[1]]


def to_keep(journal: StatefulSetJournal) -> list[Json]:
    """The entries that the new set is to have."""
    return while_retained(entries_of(journal.workload), journal.policy)


async def set_policy(kube: Kube, live: Json, policy: str, entries: list[Json]) -> Json:
    notes = {annotations.RETAINED: "true" if policy == "Retain" else None}
    patch = with_value({"metadata": {"annotations": notes}}, WHEN_DELETED, policy)
    patch = managed_fields.packed(patch, without_ours(entries), annotations_of(live))
    return await kube.patch(Ref.to(STATEFUL_SET, live), patch)
