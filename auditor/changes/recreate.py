"""Deleting the set without its pods and claims, and creating it anew. Each step is safe to repeat."""

import time
from contextlib import aclosing

from auditor.changes import field_owners, ownership, pods
from auditor.changes.journal import Book, Ending, Journal, Step, Waiting
from unstuck_core import annotations, selectors, stored
from unstuck_core.kube.client import Kube, KubeError, Query, unless
from unstuck_core.kube.resources import NAMESPACE, POD, REVISION, STATEFUL_SET, Ref
from unstuck_core.objects import (
    Json,
    annotations_of,
    contains,
    controller_of,
    dig,
    format_time,
    is_deleting,
    map_at,
    name_of,
    namespace_of,
    uid_of,
    version_of,
    with_annotation,
    with_value,
)
from unstuck_core.sets import differences, managed_fields, statefulset, wish
from unstuck_core.sets.statefulset import TEMPLATE_LABELS, WHEN_DELETED

_WATCH_SECONDS = 5
_WITHDRAWN = "it was cancelled or replaced before the set was recreated"


def _still_wanted(journal: Journal, live: Json) -> bool:
    return stored.pending_of(live) == journal.pending and not wish.is_overtaken(live, journal.pending)


async def delete(kube: Kube, book: Book, journal: Journal) -> None:
    live = await kube.get(journal.ref)
    if live and uid_of(live) == journal.uid and not is_deleting(live):
        if not _still_wanted(journal, live):
            journal.end(Ending.CANCELLED, _WITHDRAWN)
            return await book.save(journal, Step.ADOPT)
        await ownership.untie_claims(kube, book, journal, live)
        standing = await pods.pods_of(kube, live)
        pods.wait_until_owned(live, standing)
        await pods.wait_for_turn(kube, live, wish.join(live, journal.pending), standing)
        journal.statefulset = live
        await book.save(journal, Step.DELETE)
        # At the very version that was checked. After a 409 this step starts again.
        await kube.delete(Ref.to(STATEFUL_SET, live), propagationPolicy="Orphan")

    last = await _last_state(kube, journal) if journal.step is Step.DELETE else None
    # Without that finalizer it was not our deletion, and whoever made it wants the set gone.
    if last is None or (
        last is not journal.statefulset and "orphan" not in (dig(last, "metadata", "finalizers") or ())
    ):
        journal.end(Ending.OVERTAKEN, "somebody else deleted the set")
        return await book.save(journal, Step.FINISH)
    if not _still_wanted(journal, last):
        journal.end(Ending.CANCELLED, _WITHDRAWN)
    ownership.note_policy(journal, last)
    journal.statefulset = last
    await book.save(journal, Step.CREATE)
    return await create(kube, book, journal)


async def _last_state(kube: Kube, journal: Journal) -> Json:
    """The set as it was when it vanished: a scale can still land on it while it is terminating."""
    ref = journal.ref
    query = Query(STATEFUL_SET, ref.namespace, fields=f"metadata.name={ref.name}")
    known = journal.statefulset
    while True:
        with unless(410):
            async with aclosing(kube.watch(query, version_of(known), _WATCH_SECONDS)) as events:
                async for kind, seen in events:
                    if kind == "DELETED" and uid_of(seen) == journal.uid:
                        return seen
        live = await kube.get(ref)
        if not live or uid_of(live) != journal.uid:
            return known  # the API server no longer remembers the deletion
        if version_of(live) == version_of(known) or known is not journal.statefulset:
            raise Waiting(f"the old set is still terminating (finalizers: {dig(live, 'metadata', 'finalizers')})")
        known = live


async def create(kube: Kube, book: Book, journal: Journal) -> None:
    old = with_annotation(journal.statefulset, annotations.PENDING, None)
    wanted = with_annotation(wish.join(old, journal.pending), annotations.ACCEPT, None)
    live, refusal = await kube.get(journal.ref), ""
    if not live and journal.ending is Ending.APPLIED:
        previous = stored.Previous(
            fields=statefulset.fingerprint(old), at=format_time(time.time()), replaced=uid_of(old)
        )
        await _relabel(kube, old, wanted)
        try:
            live = await _create(kube, journal, wanted, previous)
        except KubeError as error:
            if error.transient or error.status in (401, 409):
                raise
            refusal = str(error)
    if not live:
        namespace = await kube.get(Ref(NAMESPACE, "", namespace_of(old)))
        if not namespace or is_deleting(namespace):
            journal.end(Ending.OVERTAKEN, "its namespace was deleted")
            return await book.save(journal, Step.FINISH)
        earlier = stored.previous_of(old) or stored.Previous(fields="", at=format_time(0))
        await _relabel(kube, wanted, old)
        live = await _create(
            kube, journal, old, stored.Previous(fields=earlier.fields, at=earlier.at, replaced=uid_of(old))
        )

    marker, as_wanted = stored.previous_of(live), not differences.between(live, wanted)
    journal.uid = uid_of(live)
    if not marker or marker.replaced != uid_of(old):
        # Theirs stands as it is. It still needs the pods, and if it is what was wished for, the rest of the work.
        for labelled_for in (old, wanted):
            await _relabel(kube, labelled_for, live)
        if not as_wanted:
            _give_way(journal, old, live)
        return await book.save(journal, Step.CLAIMS)
    if not as_wanted and journal.ending is Ending.APPLIED:
        journal.end(Ending.REFUSED, f"the new set was refused, so the old one was put back: {refusal}".rstrip(": "))
    with unless(409):  # the controller was quicker with its status; the next step tries again
        await field_owners.hand_back(kube, journal, live)
    return await book.save(journal, Step.ADOPT)


def _give_way(journal: Journal, old: Json, theirs: Json) -> None:
    """Admission never saw their set as a change, so nothing is done to pods or claims for its sake."""
    cause = "somebody else created the set meanwhile, and theirs stands"
    if fields := ", ".join(one.field for one in differences.between(old, theirs)):
        journal.end(Ending.OVERTAKEN, f"{cause}. Its pods and claims may not match it in: {fields}")
    else:
        journal.end(Ending.CANCELLED, cause)


async def _create(kube: Kube, journal: Journal, wanted: Json, previous: stored.Previous) -> Json:
    new = wish.for_create(with_annotation(wanted, annotations.PREVIOUS, stored.encode(previous)))
    new = managed_fields.packed(new, field_owners.for_new_set(journal, new), annotations_of(new))
    return await kube.create(STATEFUL_SET, with_value(new, WHEN_DELETED, "Retain"))


async def _relabel(kube: Kube, source: Json, target: Json) -> None:
    """Give what one selector finds the labels that another needs, or it is never adopted."""
    selector = map_at(target, "spec", "selector")
    if statefulset.frozen_fields(source)["selector"] == statefulset.frozen_fields(target)["selector"]:
        return
    patch = {"metadata": {"labels": {**dict.fromkeys(selectors.keys_of(selector)), **map_at(target, *TEMPLATE_LABELS)}}}
    name = name_of(source)
    for resource in (REVISION, POD):
        for found in await kube.select(pods.selected_by(source, resource, metadata_only=True)):
            stem, _, suffix = name_of(found).rpartition("-")
            owner = controller_of(found)
            belongs = (
                stem == name and (resource is REVISION or suffix.isdecimal()) and (not owner or owner["name"] == name)
            )
            if belongs and not contains(found, patch):
                with unless(404):
                    await kube.patch(Ref.to(resource, found, unchanged=False), patch)


async def adopt(kube: Kube, book: Book, journal: Journal, live: Json) -> None:
    live = await field_owners.hand_back(kube, journal, live) if journal.uid != uid_of(journal.statefulset) else live
    await ownership.wait_until_observed(kube, live)
    pods.wait_until_owned(live, await pods.pods_of(kube, live))
    await ownership.put_back(kube, book, journal, live)
