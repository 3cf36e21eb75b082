"""Deleting the set without its pods and claims, and telling that deletion from one that somebody else made."""

from contextlib import aclosing

from unstuck_changes.journal import Book, Ending, Journal, Step, Waiting
from unstuck_changes.statefulsets import ownership, pods
from unstuck_changes.statefulsets.conditions import Conditions, Unwanted
from unstuck_core import stored
from unstuck_core.kube.client import Kube, KubeError, Query, unless
from unstuck_core.kube.resources import REVISION, STATEFUL_SET, Ref
from unstuck_core.objects import Json, controller_of, dig, is_deleting, uid_of, version_of
from unstuck_core.sets import rewrite

_WATCH_SECONDS = 5
_WITHDRAWN = "it was cancelled or replaced before the set was recreated"


async def delete(kube: Kube, book: Book, journal: Journal, conditions: Conditions) -> None:
    """Safe to repeat. It leaves the journal at the step `create` once the set has gone."""
    live = await kube.get(journal.ref)
    if live and uid_of(live) == journal.uid and not is_deleting(live):
        if not await _may_delete(kube, book, journal, conditions, live):
            return await book.save(journal, Step.ADOPT)
        await _orphan(kube, book, journal, live)

    last = await _last_state(kube, journal) if journal.step is Step.DELETE else None
    if last is None:
        journal.end(Ending.OVERTAKEN, "somebody else deleted the set")
        return await book.save(journal, Step.FINISH)
    if not _still_wanted(journal, last):
        journal.end(Ending.CANCELLED, _WITHDRAWN)
    ownership.note_policy(journal, last)
    journal.statefulset = last
    return await book.save(journal, Step.CREATE)


def _still_wanted(journal: Journal, live: Json) -> bool:
    return stored.pending_of(live) == journal.pending and not rewrite.is_overtaken(live, journal.pending)


async def _may_delete(kube: Kube, book: Book, journal: Journal, conditions: Conditions, live: Json) -> bool:
    if not _still_wanted(journal, live):
        journal.end(Ending.CANCELLED, _WITHDRAWN)
        return False
    await ownership.untie_claims(kube, book, journal, live)
    pods.wait_until_owned(live, await pods.pods_of(kube, live))
    try:
        journal.work, journal.summary = await conditions.check_all(live, journal.pending, journal.inherited)
    except (Waiting, Unwanted) as why:
        # It could take days, so the set gets its retention policy back, and the change is pending as before.
        journal.end(Ending.CANCELLED, str(why))
        journal.postponed = True
    return not journal.postponed


async def _orphan(kube: Kube, book: Book, journal: Journal, live: Json) -> None:
    first_try, journal.statefulset = journal.step is Step.PROTECT, live
    await book.save(journal, Step.DELETE)
    try:
        await kube.delete(Ref.to(STATEFUL_SET, live), propagationPolicy="Orphan")  # at the version that was checked
    except KubeError as error:
        if first_try and error.status in (404, 409) and not error.repeated:
            await book.save(journal, Step.PROTECT)  # no delete of ours has landed, so one that follows is not ours
        raise


async def _last_state(kube: Kube, journal: Journal) -> Json | None:
    """The set as it was when it vanished, since a scale can still land on it. None if somebody wanted it gone."""
    last = await _when_gone(kube, journal)
    # `orphan` is not the last finalizer to go if the set has another, and the API server may have forgotten it all.
    if "orphan" in (dig(last, "metadata", "finalizers") or ()):
        return last
    revisions = await pods.parts_of(kube, last, REVISION)
    left_behind = any((controller_of(one) or {}).get("uid") != journal.uid for one in revisions)
    return last if left_behind else None


async def _when_gone(kube: Kube, journal: Journal) -> Json:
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
