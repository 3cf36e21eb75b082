"""Keeping each field of a set with its owner, although the auditor creates the set and changes its policy.

The API server makes whoever writes a field its manager. Left at that, the auditor would own every field of the new set,
and the next server-side apply would conflict with it, or fail to remove what its manifest no longer has. So the auditor
sends the managedFields that it wants along with each write, and the webhook puts them in place.
"""

from unstuck_changes.statefulsets.journal import DeletePolicy, StatefulSetJournal
from unstuck_core import annotations, managed_fields
from unstuck_core.kube.client import FIELD_MANAGER, Kube
from unstuck_core.kube.resources import STATEFUL_SET, Ref
from unstuck_core.managed_fields import Writer, entries_of, writer_of
from unstuck_core.objects import Json, annotations_of, dig, labels_of, with_value
from unstuck_core.sets.statefulset import WHEN_DELETED

US = Writer(FIELD_MANAGER)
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


def for_new_set(journal: StatefulSetJournal, new: Json) -> list[Json]:
    """The old set's entries, without the annotations that the new one no longer has."""
    entries = while_retained(entries_of(journal.workload), journal.policy)
    for key in (annotations.PENDING, annotations.ACCEPT):
        if not dig(new, "metadata", "annotations", key):
            entries = managed_fields.disown(entries, ("metadata", "annotations", key))
    return _without_ours(entries)


async def set_policy(kube: Kube, live: Json, policy: str, entries: list[Json]) -> Json:
    patch = managed_fields.packed(with_value({}, WHEN_DELETED, policy), _without_ours(entries), annotations_of(live))
    return await kube.patch(Ref.to(STATEFUL_SET, live), patch)


async def restore_after_create(kube: Kube, journal: StatefulSetJournal, live: Json) -> Json:
    """If the webhook did not see the create, every field is ours, and a second request gives them back."""
    entries = entries_of(live)
    if US not in managed_fields.owners(entries, ("spec", "selector")):
        return live
    # An apply since then has removed nothing. With its earlier fields as well, the next one does.
    return await replace_ours(kube, live, managed_fields.united(for_new_set(journal, live), entries))


def is_packed(live: Json) -> bool:
    """Whether the set still carries a request to the webhook, which therefore never saw it."""
    return annotations.MANAGED_FIELDS in labels_of(live)


async def replace_ours(kube: Kube, live: Json, entries: list[Json]) -> Json:
    """Does what the webhook would have done, in a write of its own."""
    entries, key = _without_ours(entries), annotations.MANAGED_FIELDS
    if entries == entries_of(live) and not is_packed(live):
        return live
    # An empty list would mean "leave them alone".
    metadata = {"managedFields": entries or [{}], "labels": {key: None}, "annotations": {key: None}}
    return await kube.patch(Ref.to(STATEFUL_SET, live), {"metadata": metadata})


def _without_ours(entries: list[Json]) -> list[Json]:
    return [entry for entry in entries if writer_of(entry) != US]
