"""Keeping each field of a workload with its field manager, although the auditor creates the workload.

The API server makes whoever writes a field its manager. Left at that, the auditor would own every field of the new
workload, and the next server-side apply would conflict with it, or fail to remove what its manifest no longer has. So
the auditor sends the managedFields that it wants along with each write, and the webhook puts them in place.
"""

from unstuck.changes.steps import J, Run
from unstuck.formats import annotations
from unstuck.kube import managed_fields
from unstuck.kube.client import FIELD_MANAGER
from unstuck.kube.managed_fields import Writer, entries_of, writer_of
from unstuck.kube.objects import Json, dig, labels_of
from unstuck.kube.resources import Ref

US = Writer(FIELD_MANAGER)


def for_new(entries: list[Json], new: Json) -> list[Json]:
    """The old workload's entries, without the annotations that the new one no longer has."""
    for key in (annotations.PENDING, annotations.ACCEPT):
        if not dig(new, "metadata", "annotations", key):
            entries = managed_fields.disown(entries, ("metadata", "annotations", key))
    return without_ours(entries)


async def restore_after_create(run: Run[J], earlier: list[Json], live: Json) -> Json:
    """If the webhook did not see the create, every field is ours, and a second request gives them back."""
    entries = entries_of(live)
    if not any(US in managed_fields.owners(entries, ("spec", key)) for key in run.rules.frozen):
        return live
    # An apply since then has removed nothing. With its earlier fields as well, the next one does.
    return await replace_ours(run, live, managed_fields.united(for_new(earlier, live), entries))


def is_packed(live: Json) -> bool:
    """Whether the workload still carries a request to the webhook, which therefore never saw it."""
    return annotations.MANAGED_FIELDS in labels_of(live)


async def replace_ours(run: Run[J], live: Json, entries: list[Json]) -> Json:
    """Does what the webhook would have done, in a write of its own."""
    entries, key = without_ours(entries), annotations.MANAGED_FIELDS
    if entries == entries_of(live) and not is_packed(live):
        return live
    # An empty list would mean "leave them alone".
    metadata = {"managedFields": entries or [{}], "labels": {key: None}, "annotations": {key: None}}
    return await run.kube.patch(Ref.to(run.ref.resource, live), {"metadata": metadata})


def without_ours(entries: list[Json]) -> list[Json]:
    return [entry for entry in entries if writer_of(entry) != US]
