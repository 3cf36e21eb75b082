"""An acceptance is used once. It goes with the change that it was given for, even if that change is cancelled."""

from unstuck_core import annotations, managed_fields
from unstuck_core.objects import Json, annotations_of, with_value
from unstuck_core.stored import Pending

_PATH = ("metadata", "annotations", annotations.ACCEPT)


def goes_with(workload: Json, pending: Pending) -> bool:
    """Whether the annotation is removed when this change is cancelled. One that is in the manifest stays."""
    owners = managed_fields.owners(managed_fields.entries_of(workload), _PATH)
    in_manifest = pending.manager in {owner.manager for owner in owners}
    return bool(pending.accepted and annotations.accept_words(workload)) and not in_manifest


def removed_from(workload: Json) -> Json:
    """Its entry in managedFields goes too, or it would conflict with an apply that adds the annotation again."""
    bare = with_value(workload, _PATH, None)
    gone = _PATH if annotations_of(bare) else _PATH[:-1]
    return with_value(bare, ("metadata", "managedFields"), managed_fields.disown(managed_fields.entries_of(bare), gone))
