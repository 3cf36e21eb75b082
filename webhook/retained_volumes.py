"""/retained-volumes: notice that somebody sets `Retain` on a volume which has it already, for our sake.

Such a write changes nothing, so only admission sees it. Unnoticed, it would be undone when `Delete` is put back.
"""

from contextlib import suppress

from msgspec.structs import replace

from unstuck.formats import annotations, stored
from unstuck.formats.stored import POLICY
from unstuck.kube import managed_fields
from unstuck.kube.objects import Json, annotations_of, finalizers_of, labels_of, map_at, text_at, with_annotation
from webhook import review
from webhook.review import Review


async def answer(asked: Review) -> Json:
    admitted = asked.new
    if not (asked.old and _asks_for_retain(asked.old, admitted, asked.field_manager)):
        return review.allow()
    if annotations.RECLAIM_POLICY in annotations_of(admitted):
        admitted = with_annotation(admitted, annotations.RECLAIM_POLICY, "Retain")
    with suppress(stored.NewerFormat):
        if record := stored.record_on(admitted):
            text = stored.encode(replace(record, reclaim_policy="Retain"))
            key = annotations.SET_ASIDE if annotations.SET_ASIDE in annotations_of(admitted) else annotations.KEPT
            admitted = with_annotation(admitted, key, text)
    return review.rewrite(asked.new, admitted, ())


def _asks_for_retain(old: Json, new: Json, manager: str) -> bool:
    if text_at(new, "spec", POLICY) != "Retain":
        return False
    stated = managed_fields.stated_by(new, managed_fields.find_writer(old, new, manager))
    if stated is not None:
        return POLICY in map_at(stated, "spec")
    return (
        all(part(old) == part(new) for part in (labels_of, annotations_of, finalizers_of))
        and old["spec"] == new["spec"]
    )
