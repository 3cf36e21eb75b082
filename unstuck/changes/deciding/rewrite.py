"""Splitting an update into a part that Kubernetes accepts and a pending change.

The immutable fields keep their old values on the stored workload, and their new ones go into the annotation `pending`.
Some legal edits are deferred with them. A pod template must match the selector, so it keeps the old selector's labels.
And where no pod may be made from the new template before the recreate, that template is deferred whole.
"""

from collections.abc import Sequence

from msgspec import UNSET

from unstuck.changes.deciding import claim_names, stale_patches
from unstuck.changes.deciding.decision import Change, Difference
from unstuck.formats import annotations, stored
from unstuck.formats.stored import Pending
from unstuck.kube import managed_fields, selectors
from unstuck.kube.managed_fields import Writer
from unstuck.kube.objects import (
    TEMPLATE,
    TEMPLATE_LABELS,
    Json,
    dig,
    digest,
    map_at,
    uid_of,
    with_annotation,
    with_value,
)

PENDING_PATH = ("metadata", "annotations", annotations.PENDING)
_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")


def split(
    old: Json,
    wanted: Json,
    differences: list[Difference],
    manager: str,
    *,
    defer_template: bool = False,
    along: Sequence[str] = (),
) -> tuple[Json, Pending]:
    """The fields in `along` wait too if they differ, since they may be valid only together with the others."""
    changes = list(dict.fromkeys(difference.change for difference in differences))
    keys = [difference.spec_field for difference in differences]
    keys += [key for key in along if dig(old, "spec", key) != dig(wanted, "spec", key)]
    fields = {key: dig(wanted, "spec", key) for key in keys}
    pending = Pending(uid=uid_of(old), fields=fields, changes=list(map(str, changes)), manager=manager)
    # /validate keeps the volumes of these safe, and is called only if the annotation changes.
    pending.leaves = claim_names.left_by(old, wanted) or UNSET
    legal = wanted
    for key in fields:
        legal = with_value(legal, ("spec", key), dig(old, "spec", key))
    if defer_template:
        pending.template = map_at(wanted, *TEMPLATE)
        legal = with_value(legal, TEMPLATE, dig(old, *TEMPLATE))
    elif Change.SELECTOR in changes and not along:
        pending.labels = map_at(wanted, *TEMPLATE_LABELS)
        for key in selectors.keys_of(map_at(old, "spec", "selector")):
            legal = with_value(legal, (*TEMPLATE_LABELS, key), dig(old, *TEMPLATE_LABELS, key))
    pending.base = _base(legal, pending)
    return legal, pending


def record(legal: Json, pending: Pending, writer: Writer) -> Json:
    """The legal part, with the pending change in its annotation."""
    admitted = with_annotation(stale_patches.marked(legal, writer), annotations.PENDING, stored.encode(pending))
    if writer.applies:
        # Argo CD's server-side diff ignores what the applier does not own, and would call the set synced.
        # Owning it also makes an apply of the old manifest remove it.
        entries = managed_fields.give(managed_fields.entries_of(admitted), PENDING_PATH, writer)
        admitted = with_value(admitted, ("metadata", "managedFields"), entries)
    return stored.labelled(admitted)


def deferred_path(pending: Pending) -> tuple[str, ...] | None:
    """Which part of the pod template is deferred until the recreate, if any."""
    return TEMPLATE if pending.template is not None else TEMPLATE_LABELS if pending.labels is not None else None


def _base(workload: Json, pending: Pending) -> str:
    path = deferred_path(pending)
    return digest(map_at(workload, *path)) if path else ""


def deferred_part_has_changed(workload: Json, pending: Pending) -> bool:
    """Whether somebody has edited what the pending change defers. Carrying it out would then undo their edit."""
    return _base(workload, pending) != pending.base


def for_create(workload: Json) -> Json:
    kept = map_at(stale_patches.unmarked(stored.labelled(workload)), "metadata")
    metadata = {key: value for key, value in kept.items() if key in _KEPT_METADATA}
    return {"metadata": metadata, "spec": workload["spec"]}
