"""The step `delete`: delete the set, but not its pods and PVCs.

A delete with the propagation policy Orphan is not over when the API server answers. The set stays, terminating, until
the garbage collector has removed its ownerReferences from everything else, and it can still be scaled in that time.
And after a crash, a set that is missing may have been deleted by us, and must come back, or by its owner, and must not.
"""

import math
from contextlib import aclosing

from unstuck_changes.statefulsets import conditions, ownership, pods
from unstuck_changes.statefulsets.journal import SetRun
from unstuck_changes.steps import CalledOff, Gone, Waiting, read_workload
from unstuck_core.kube.client import KubeError, Query, unless
from unstuck_core.kube.resources import REVISION, STATEFUL_SET, Ref
from unstuck_core.objects import Json, controller_of, dig, is_deleting, uid_of, version_of


async def is_safe(run: SetRun) -> None:
    """Every condition of the change once more, all on the one version of the set that is then deleted."""
    protected = version_of(run.live)  # empty unless `protect` has run just now
    if not await read_workload(run):
        if run.resumed:
            return  # an earlier try may have deleted it
        raise Gone(conditions.DELETED_BY_ANOTHER)
    await conditions.is_still_pending(run)
    if version_of(run.live) != protected:
        await ownership.protect_claims(run)
    try:
        release = await conditions.still_asked(run, None)
        rulings = await conditions.decide_again(run, await conditions.claims_to_grow(run))
        existing = await conditions.safe_now(run, rulings, release)
    except (Waiting, CalledOff) as why:
        # It could take days, so the set gets its retention policy back, and the change is pending as before.
        raise CalledOff(str(why), postponed=True) from None
    pods.wait_until_owned(run.live, existing)
    run.journal.workload = run.live


async def delete(run: SetRun) -> None:
    journal = run.journal
    if uid_of(run.live) == journal.uid and not is_deleting(run.live):
        await _send_delete(run)
    run.live = await _when_gone(run)
    if not await _was_orphaning(run, run.live):
        raise Gone(conditions.DELETED_BY_ANOTHER)
    ownership.note_policy(journal, run.live)
    journal.workload, journal.deleted = run.live, True
    await conditions.is_still_pending(run)


async def _send_delete(run: SetRun) -> None:
    try:
        await run.kube.delete(Ref.to(STATEFUL_SET, run.live), propagationPolicy="Orphan")
    except KubeError as error:
        if error.status in (404, 409) and not (run.resumed or error.repeated):
            run.journal.step = "protect"  # no delete of ours has landed, so one that follows is not ours
            await run.save()
        raise


async def _was_orphaning(run: SetRun, last: Json) -> bool:
    """Whether the delete left the set's pods behind, as ours does. Any other was meant to remove the set."""
    # `orphan` is not the last finalizer to go if the set has another, and the API server may have forgotten it all.
    if "orphan" in (dig(last, "metadata", "finalizers") or ()):
        return True
    revisions = await pods.parts_of(run.kube, last, REVISION)
    return any((controller_of(one) or {}).get("uid") != run.journal.uid for one in revisions)


async def _when_gone(run: SetRun) -> Json:
    """The set as it was when it vanished."""
    kube, ref, journal = run.kube, run.ref, run.journal
    query = Query(STATEFUL_SET, ref.namespace, fields=f"metadata.name={ref.name}")
    known = journal.workload
    while True:
        with unless(410):
            async with aclosing(
                kube.watch(query, version_of(known), math.ceil(run.inquiry.config.timings.poll))
            ) as events:
                async for kind, seen in events:
                    if kind == "DELETED" and uid_of(seen) == journal.uid:
                        return seen
        live = await kube.get(ref)
        if not live or uid_of(live) != journal.uid:
            return known  # the API server no longer remembers the deletion
        if version_of(live) == version_of(known) or known is not journal.workload:
            raise Waiting(f"the old set is still terminating (finalizers: {dig(live, 'metadata', 'finalizers')})")
        known = live
