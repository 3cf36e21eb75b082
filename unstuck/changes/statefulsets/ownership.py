"""Keeping a set's PVCs from being deleted with it, and giving them to the new set afterwards.

Under `whenDeleted: Delete` each PVC has an ownerReference to its set. Deleting the set with orphans is not enough to
save them: a controller that lags can put the reference back after the set has gone, and the garbage collector then
deletes the PVC. So the set is first put on `Retain`, and is deleted only once the controller has seen that.
"""

from unstuck.changes.recreating import deployers, managers, preconditions
from unstuck.changes.statefulsets import field_owners
from unstuck.changes.statefulsets.journal import DeletePolicy, SetRun, StatefulSetJournal
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import managed_fields
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json, annotations_of, digest, namespace_of, owners_of, uid_of
from unstuck.kube.resources import CLAIM, STATEFUL_SET, Ref
from unstuck.kube.statefulset import WHEN_DELETED, deletes_claims

_NOT_CAUGHT_UP = "the StatefulSet controller has not caught up with it"


async def wait_until_observed(kube: Kube, live: Json) -> None:
    await preconditions.wait_until_observed(kube, STATEFUL_SET, live)


def note_policy(journal: StatefulSetJournal, live: Json) -> None:
    """Remember a `Delete` to put back, and forget it if the user has since chosen `Retain` themselves."""
    owners = [one for one in managed_fields.owners(entries_of(live), WHEN_DELETED) if one != managers.US]
    manifest = managed_fields.last_applied(live)
    if deletes_claims(live):
        theirs = [(one.manager, one.applies) for one in owners]
        journal.policy = DeletePolicy(theirs, digest(manifest), marked=True, announced=True)
    elif journal.policy and (
        owners
        or (journal.policy.announced and annotations.RETAINED not in annotations_of(live))
        or field_owners.was_left_out(live, journal.policy)
        or (manifest and digest(manifest) != journal.policy.last_applied and not deletes_claims(manifest))
    ):
        journal.policy = None


async def _owned_claims(kube: Kube, live: Json) -> list[Json]:
    return await kube.select(
        Query(CLAIM, namespace_of(live), metadata_only=True), lambda claim: _reference_to_set(claim, live)
    )


def _reference_to_set(claim: Json, live: Json) -> Json | None:
    return next((owner for owner in owners_of(claim) if owner.get("uid") == uid_of(live)), None)


async def protect_claims(run: SetRun) -> None:
    """Returns once no PVC can be deleted with the set."""
    kube, journal, live = run.kube, run.journal, run.live
    note_policy(journal, live)
    retained = field_owners.while_retained(entries_of(live), journal.policy)
    if not deletes_claims(live):
        if managers.US in managed_fields.owners(entries_of(live), WHEN_DELETED) or managers.is_packed(live):
            await managers.replace_ours(run, live, retained)
            raise Waiting(_NOT_CAUGHT_UP)
        # Until then, the controller may still add ownerReferences under the old policy.
        await wait_until_observed(kube, live)
    owned = await _owned_claims(kube, live)
    if owned or deletes_claims(live):
        journal.claim_owners |= {uid_of(claim): _reference_to_set(claim, live) or {} for claim in owned}
        await run.save()
    if deletes_claims(live):
        await field_owners.set_policy(kube, live, "Retain", retained)
        raise Waiting(_NOT_CAUGHT_UP)
    # The controller removes the references itself, but not behind an unready pod, nor after a scale-down.
    for claim in owned:
        others = [owner for owner in owners_of(claim) if owner.get("uid") != uid_of(live)]
        with unless(404):
            await kube.patch(Ref.to(CLAIM, claim), {"metadata": {"ownerReferences": others or None}})


async def restore(run: SetRun) -> None:
    """Undo `protect_claims`, on whichever set exists now."""
    kube, journal, live = run.kube, run.journal, run.live
    if journal.policy and not deletes_claims(live):
        note_policy(journal, live)
        # Helm 3 leaves no trace when it asks for the `Retain` that is already there.
        by_helm = journal.policy and any(managed_fields.is_helm(manager) for manager, _ in journal.policy.owners)
        asked = await deployers.in_newest_release(kube, run.rules, live) if by_helm else None
        if asked and not deletes_claims(asked):
            journal.policy = None
        if journal.policy:
            restored = field_owners.once_restored(entries_of(live), journal.policy)
            live = await field_owners.set_policy(kube, live, "Delete", restored)
        else:
            await run.save()
    if annotations.RETAINED in annotations_of(live):
        live = await kube.patch(Ref.to(STATEFUL_SET, live), {"metadata": {"annotations": {annotations.RETAINED: None}}})
    entries = entries_of(live)
    if journal.policy and managers.US in managed_fields.owners(entries, WHEN_DELETED):
        entries = field_owners.once_restored(entries, journal.policy)
    live = await managers.replace_ours(run, live, entries)
    if deletes_claims(live) and journal.claim_owners:
        # The controller starts with the lowest pod's PVCs. If that write conflicts with ours, its retry takes a pod
        # that lacks an added claim for one that has it. It then rolls the highest pod, which it cannot create again.
        await wait_until_observed(kube, live)
        query = Query(CLAIM, namespace_of(live), metadata_only=True)
        for claim in await kube.select(query, lambda claim: uid_of(claim) in journal.claim_owners):
            owners, reference = owners_of(claim), {**journal.claim_owners[uid_of(claim)], "uid": uid_of(live)}
            # A PVC that a pod has come to own is being scaled away, and a second owner would keep it.
            if not any(
                owner.get("uid") == reference["uid"] or owner.get("kind") == "Pod" or owner.get("controller")
                for owner in owners
            ):
                with unless(404):
                    await kube.patch(Ref.to(CLAIM, claim), {"metadata": {"ownerReferences": [*owners, reference]}})
