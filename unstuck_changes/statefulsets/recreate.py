"""Creating the set anew around the pods and claims that the old one left. Each step is safe to repeat."""

import time

from unstuck_changes.journal import Book, Ending, Journal, Step, Waiting
from unstuck_changes.statefulsets import field_owners, ownership, pods, their_set
from unstuck_core import annotations, managed_fields, selectors, stored
from unstuck_core.config import Config
from unstuck_core.kube.client import Kube, KubeError, unless
from unstuck_core.kube.resources import NAMESPACE, POD, REVISION, STATEFUL_SET, Ref
from unstuck_core.objects import (
    Json,
    annotations_of,
    contains,
    format_time,
    is_deleting,
    labels_of,
    map_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
    with_annotation,
    with_value,
)
from unstuck_core.sets import differences, rewrite, statefulset
from unstuck_core.sets.statefulset import TEMPLATE_LABELS, WHEN_DELETED


async def create(kube: Kube, book: Book, journal: Journal, config: Config) -> None:
    old = with_annotation(journal.statefulset, annotations.PENDING, None)
    wanted = with_annotation(rewrite.join(old, journal.pending), annotations.ACCEPT, None)
    live = await kube.get(journal.ref)
    if not live and journal.ending is Ending.APPLIED:
        live = await _create_wanted(kube, book, journal, old, wanted)
    if not live:
        namespace = await kube.get(Ref(NAMESPACE, "", namespace_of(old)))
        if not namespace or is_deleting(namespace):
            journal.end(Ending.OVERTAKEN, "its namespace was deleted")
            return await book.save(journal, Step.FINISH)
        live = await _put_back(kube, journal, old, wanted)

    marker, as_wanted = stored.previous_of(live), not differences.between(live, wanted)
    ours = marker is not None and marker.replaced == uid_of(old)
    journal.uid = uid_of(live)
    if journal.cause or not ours:
        for labelled_for in (old, wanted):
            await _relabel(kube, labelled_for, live)
    if not ours:
        if not (as_wanted and journal.ending is Ending.APPLIED):
            their_set.give_way(journal, old, wanted, live, config)
        return await book.save(journal, Step.CLAIMS)
    # Another webhook may alter the new set as it is created, so a difference alone proves no refusal.
    if journal.cause and not as_wanted and journal.ending is Ending.APPLIED:
        journal.end(Ending.REFUSED, f"the new set was refused, so the old one was put back: {journal.cause}")
    with unless(409):  # the controller was quicker with its status; the next step tries again
        await field_owners.hand_back(kube, journal, live)
    return await book.save(journal, Step.ADOPT)


async def _create_wanted(kube: Kube, book: Book, journal: Journal, old: Json, wanted: Json) -> Json | None:
    """None if it is refused. From then on the pods keep the old labels until a set stands: Services select on them."""
    previous = stored.Previous(fields=statefulset.fingerprint(old), at=format_time(time.time()), replaced=uid_of(old))
    if not journal.cause:
        await _relabel(kube, old, wanted)
    try:
        return await _create(kube, journal, wanted, previous)
    except KubeError as error:
        if not _is_refusal(error):
            raise
        if not journal.cause:
            journal.cause = str(error)
            await book.save(journal)
    return None


async def _put_back(kube: Kube, journal: Journal, old: Json, wanted: Json) -> Json:
    earlier = stored.previous_of(old) or stored.Previous(fields="", at=format_time(0))
    previous = stored.Previous(fields=earlier.fields, at=earlier.at, replaced=uid_of(old))
    await _relabel(kube, wanted, old)
    try:
        return await _create(kube, journal, old, previous)
    except KubeError as error:
        if not (_is_refusal(error) and journal.ending is Ending.APPLIED):
            raise
        both = f"the new set was refused ({journal.cause}), and so is the old one: {error}"
        raise KubeError(error.status, both) from None


def _is_refusal(error: KubeError) -> bool:
    return not error.transient and error.status not in (401, 409)


async def _create(kube: Kube, journal: Journal, wanted: Json, previous: stored.Previous) -> Json:
    new = rewrite.for_create(with_annotation(wanted, annotations.PREVIOUS, stored.encode(previous)))
    new = managed_fields.packed(new, field_owners.for_new_set(journal, new), annotations_of(new))
    return await kube.create(STATEFUL_SET, with_value(new, WHEN_DELETED, "Retain"))


async def _relabel(kube: Kube, source: Json, target: Json) -> None:
    """Give what one selector finds the labels that another needs, or it is never adopted."""
    selector = map_at(target, "spec", "selector")
    if statefulset.frozen_fields(source)["selector"] == statefulset.frozen_fields(target)["selector"]:
        return
    patch = {"metadata": {"labels": {**dict.fromkeys(selectors.keys_of(selector)), **map_at(target, *TEMPLATE_LABELS)}}}
    for resource in (REVISION, POD):
        for found in await pods.parts_of(kube, source, resource):
            if not contains(found, patch):
                with unless(404):
                    await kube.patch(Ref.to(resource, found, unchanged=False), patch)


async def adopt(kube: Kube, book: Book, journal: Journal, live: Json) -> None:
    live = await field_owners.hand_back(kube, journal, live) if journal.uid != uid_of(journal.statefulset) else live
    await ownership.wait_until_observed(kube, live)
    pods.wait_until_owned(live, await pods.pods_of(kube, live))
    await ownership.put_back(kube, book, journal, live)


async def keep_current_revision(kube: Kube, journal: Journal, live: Json) -> None:
    """A new set takes its template for the current revision, and would restart pods below a partition on it.

    No rollout is under way at the delete, but a new template can still land on the terminating set.
    """
    current = text_at(journal.statefulset, "status", "currentRevision")
    if not statefulset.partition(live) or journal.uid == uid_of(journal.statefulset):
        return
    await ownership.wait_until_observed(kube, live)
    if text_at(live, "status", "currentRevision") == current:
        return
    below = statefulset.ordinals(live)[: statefulset.partition(live)]
    held = [pod for ordinal, pod in (await pods.pods_of(kube, live)).items() if ordinal in below]
    in_use = current in {labels_of(pod).get(pods.REVISION_LABEL) for pod in held}
    if in_use and current in map(name_of, await pods.parts_of(kube, live, REVISION)):
        # Unobserved, so that the next look waits for the controller's own word.
        status = {"currentRevision": current, "observedGeneration": 0}
        await kube.patch(Ref.to(STATEFUL_SET, live), {"status": status}, "status")
        raise Waiting("the new set is being told which revision is current")
