"""The steps `create`, `adopt` and `claims`: create the set again around the pods and PVCs that the old one left.

A new StatefulSet adopts the pods and ControllerRevisions that match its selector, and finds its PVCs by name. So with
the same pod template it restarts nothing. But the name is free for a moment, and another writer may take it.
"""

import time

from unstuck_changes.journal import Ending
from unstuck_changes.statefulsets import claims, field_owners, ownership, pods, their_set
from unstuck_changes.statefulsets.journal import SetRun, StatefulSetJournal
from unstuck_changes.steps import Gone, Waiting
from unstuck_core import annotations, managed_fields, selectors, stored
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


async def create(run: SetRun) -> None:
    """Creates the old set instead if the change has been called off, or if the new one is refused."""
    kube, journal = run.kube, run.journal
    old = with_annotation(journal.workload, annotations.PENDING, None)
    wanted = with_annotation(rewrite.join(old, journal.pending), annotations.ACCEPT, None)
    live = await kube.get(run.ref)
    if not live and journal.ending is Ending.APPLIED:
        live = await _create_wanted(run, old, wanted)
    if not live:
        namespace = await kube.get(Ref(NAMESPACE, "", namespace_of(old)))
        if not namespace or is_deleting(namespace):
            raise Gone("its namespace was deleted")
        live = await _put_back(kube, journal, old, wanted)

    previous, as_wanted = stored.previous_of(live), not differences.between(live, wanted)
    ours = previous is not None and previous.replaced == uid_of(old)
    journal.uid = uid_of(live)
    if journal.cause or not ours:
        for labelled_for in (old, wanted):
            await _relabel(kube, labelled_for, live)
    if not ours:
        if not (as_wanted and journal.ending is Ending.APPLIED):
            their_set.give_way(journal, old, wanted, live, run.inquiry.config)
        journal.created_by_another = True
        return
    # Another webhook may alter the new set as it is created, so a difference alone proves no refusal.
    if journal.cause and not as_wanted and journal.ending is Ending.APPLIED:
        journal.end(Ending.REFUSED, f"the new set was refused, so the old one was put back: {journal.cause}")
    with unless(409):  # the controller was quicker with its status; the next step tries again
        await field_owners.restore_after_create(kube, journal, live)


async def _create_wanted(run: SetRun, old: Json, wanted: Json) -> Json | None:
    """None if it is refused. From then on the pods keep the old labels until a set exists: Services select on them."""
    kube, journal = run.kube, run.journal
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
            await run.save()
    return None


async def _put_back(kube: Kube, journal: StatefulSetJournal, old: Json, wanted: Json) -> Json:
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


async def _create(kube: Kube, journal: StatefulSetJournal, wanted: Json, previous: stored.Previous) -> Json:
    new = rewrite.for_create(with_annotation(wanted, annotations.PREVIOUS, stored.encode(previous)))
    new = managed_fields.packed(new, field_owners.for_new_set(journal, new), annotations_of(new))
    return await kube.create(STATEFUL_SET, with_value(new, WHEN_DELETED, "Retain"))


async def _relabel(kube: Kube, source: Json, target: Json) -> None:
    """Give the pods and revisions of one set the labels that the other's selector needs, or it never adopts them."""
    selector = map_at(target, "spec", "selector")
    if statefulset.frozen_fields(source)["selector"] == statefulset.frozen_fields(target)["selector"]:
        return
    patch = {"metadata": {"labels": {**dict.fromkeys(selectors.keys_of(selector)), **map_at(target, *TEMPLATE_LABELS)}}}
    for resource in (REVISION, POD):
        for found in await pods.parts_of(kube, source, resource):
            if not contains(found, patch):
                with unless(404):
                    await kube.patch(Ref.to(resource, found, unchanged=False), patch)


async def adopt(run: SetRun) -> None:
    if run.journal.uid != uid_of(run.journal.workload):
        run.live = await field_owners.restore_after_create(run.kube, run.journal, run.live)
    await ownership.wait_until_observed(run.kube, run.live)
    pods.wait_until_owned(run.live, await pods.pods_of(run.kube, run.live))
    await ownership.restore(run)


def has_something_to_pass_on(journal: StatefulSetJournal) -> bool:
    may_have_partition = journal.created_by_another or statefulset.partition(journal.workload) > 0
    return may_have_partition or any(todo.labels or todo.annotations for todo in journal.work.claims.values())


async def pass_on(run: SetRun) -> None:
    """What Kubernetes does not carry over by itself: the current revision, and a claim template's new metadata."""
    await _keep_current_revision(run.kube, run.journal, run.live)
    await claims.relabel(run.kube, run.live, run.journal.work)


async def _keep_current_revision(kube: Kube, journal: StatefulSetJournal, live: Json) -> None:
    """A new set takes its template for the current revision, and would restart pods below a partition on it.

    No rollout is under way at the delete, but a new template can still land on the terminating set.
    """
    current = text_at(journal.workload, "status", "currentRevision")
    if not statefulset.partition(live) or journal.uid == uid_of(journal.workload):
        return
    await ownership.wait_until_observed(kube, live)
    if text_at(live, "status", "currentRevision") == current:
        return
    below = statefulset.ordinals(live)[: statefulset.partition(live)]
    held = [pod for ordinal, pod in (await pods.pods_of(kube, live)).items() if ordinal in below]
    in_use = current in {labels_of(pod).get(pods.REVISION_LABEL) for pod in held}
    if in_use and current in map(name_of, await pods.parts_of(kube, live, REVISION)):
        # With observedGeneration reset, the next try waits until the controller has written the status itself.
        status = {"currentRevision": current, "observedGeneration": 0}
        await kube.patch(Ref.to(STATEFUL_SET, live), {"status": status}, "status")
        raise Waiting("the new set is being told which revision is current")
