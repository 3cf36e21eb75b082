"""Keeping claims, and the record of who owns each field, safe across the recreate."""

from auditor.changes import deployers
from auditor.changes.journal import Book, Journal, Policy, Waiting
from unstuck_core import annotations
from unstuck_core.kube.client import FIELD_MANAGER, Kube, Query, unless
from unstuck_core.kube.resources import CLAIM, STATEFUL_SET, Ref
from unstuck_core.objects import Json, dig, digest, namespace_of, owners_of, uid_of, with_value
from unstuck_core.sets import managed_fields
from unstuck_core.sets.managed_fields import Writer
from unstuck_core.sets.statefulset import WHEN_DELETED, deletes_claims

_US = Writer(FIELD_MANAGER)
_NOT_CAUGHT_UP = "the StatefulSet controller has not caught up with the set"


async def wait_until_observed(kube: Kube, live: Json) -> None:
    observed, generation = dig(live, "status", "observedGeneration") or 0, live["metadata"]["generation"]
    if observed > generation:
        # A status meant for the set's predecessor has landed on it, and the controller never lowers this number.
        await kube.patch(Ref.to(STATEFUL_SET, live), {"status": {"observedGeneration": 0}}, "status")
    if observed != generation:
        raise Waiting(_NOT_CAUGHT_UP)


def note_policy(journal: Journal, live: Json) -> None:
    """Remember a `Delete` to put back, and forget it if the user has since chosen `Retain` themselves."""
    owners = [one for one in managed_fields.owners(managed_fields.entries_of(live), WHEN_DELETED) if one != _US]
    manifest = managed_fields.last_applied(live)
    if deletes_claims(live):
        journal.policy = Policy([(one.manager, one.applies) for one in owners], digest(manifest))
    elif journal.policy and (
        owners or (manifest and digest(manifest) != journal.policy.last_applied and not deletes_claims(manifest))
    ):
        journal.policy = None


async def _tied_claims(kube: Kube, live: Json) -> list[Json]:
    return await kube.select(Query(CLAIM, namespace_of(live), metadata_only=True), lambda claim: _tie(claim, live))


def _tie(claim: Json, live: Json) -> Json | None:
    return next((owner for owner in owners_of(claim) if owner.get("uid") == uid_of(live)), None)


async def untie_claims(kube: Kube, book: Book, journal: Journal, live: Json) -> None:
    """Returns once no claim can be collected with the set."""
    note_policy(journal, live)
    if not deletes_claims(live):
        if _US in managed_fields.owners(managed_fields.entries_of(live), WHEN_DELETED):
            # While the field is ours, every server-side apply of the user's manifest conflicts on it.
            await _set_entries(kube, live, _without_ours(managed_fields.entries_of(live)))
            raise Waiting(_NOT_CAUGHT_UP)
        # Until then, the controller may still tie claims to the set under the old policy.
        await wait_until_observed(kube, live)
    tied = await _tied_claims(kube, live)
    if tied or deletes_claims(live):
        journal.claim_owners |= {uid_of(claim): _tie(claim, live) or {} for claim in tied}
        await book.save(journal)
    if deletes_claims(live):
        await kube.patch(Ref.to(STATEFUL_SET, live), with_value({}, WHEN_DELETED, "Retain"))
        raise Waiting(_NOT_CAUGHT_UP)
    # The controller unties only the claims that it gets to: not those behind an unready pod, or of a past scale-down.
    for claim in tied:
        others = [owner for owner in owners_of(claim) if owner.get("uid") != uid_of(live)]
        with unless(404):
            await kube.patch(Ref.to(CLAIM, claim), {"metadata": {"ownerReferences": others or None}})


def _without_ours(entries: list[Json]) -> list[Json]:
    return [entry for entry in entries if managed_fields.writer_of(entry) != _US]


async def _set_entries(kube: Kube, live: Json, entries: list[Json]) -> Json:
    if entries == managed_fields.entries_of(live):
        return live
    # An empty list would mean "leave them alone".
    return await kube.patch(Ref.to(STATEFUL_SET, live), {"metadata": {"managedFields": entries or [{}]}})


async def hand_back_fields(kube: Kube, journal: Journal, live: Json) -> Json:
    """Creating the set made every field ours, and the next server-side apply would conflict on each that it changes."""
    entries = managed_fields.entries_of(live)
    if _US not in managed_fields.owners(entries, ("spec", "selector")):
        return live
    saved = managed_fields.entries_of(journal.statefulset)
    gone = [
        ("metadata", "annotations", key)
        for key in (annotations.PENDING, annotations.ACCEPT)
        if not dig(live, "metadata", "annotations", key)
    ]
    for path in (*gone, *([WHEN_DELETED] if journal.policy else [])):
        saved = managed_fields.disown(saved, path)
    # Whoever has written to the new set since has the truer entry.
    by_writer = {(managed_fields.writer_of(entry), entry.get("subresource")): entry for entry in (*saved, *entries)}
    return await _set_entries(kube, live, _without_ours(list(by_writer.values())))


async def put_back(kube: Kube, book: Book, journal: Journal, live: Json) -> None:
    if journal.policy and not deletes_claims(live):
        note_policy(journal, live)
        # Helm 3 leaves no trace when it asks for the `Retain` that is already there.
        by_helm = journal.policy and any("helm" in manager for manager, _ in journal.policy.owners)
        if by_helm and await deployers.now_retains_claims(kube, live):
            journal.policy = None
        if journal.policy:
            live = await kube.patch(Ref.to(STATEFUL_SET, live), with_value({}, WHEN_DELETED, "Delete"))
        else:
            await book.save(journal)
    entries = managed_fields.entries_of(live)
    if journal.policy and _US in managed_fields.owners(entries, WHEN_DELETED):
        for owner in journal.policy.owners:
            entries = managed_fields.give(entries, WHEN_DELETED, Writer(*owner))
    await _set_entries(kube, live, _without_ours(entries))
    if deletes_claims(live) and journal.claim_owners:
        query = Query(CLAIM, namespace_of(live), metadata_only=True)
        for claim in await kube.select(query, lambda claim: uid_of(claim) in journal.claim_owners):
            owners, tie = owners_of(claim), {**journal.claim_owners[uid_of(claim)], "uid": uid_of(live)}
            # One that a pod has come to own is being scaled away, and a second owner would keep it.
            if not any(
                owner.get("uid") == tie["uid"] or owner.get("kind") == "Pod" or owner.get("controller")
                for owner in owners
            ):
                with unless(404):
                    await kube.patch(Ref.to(CLAIM, claim), {"metadata": {"ownerReferences": [*owners, tie]}})
