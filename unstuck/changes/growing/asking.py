"""Raising the claims' requests, once it is clear that all of them can be raised.

The webhook is not called for our own field manager. So Kubernetes alone judges these writes, and none can turn into a
move or a pending change, whatever has been accepted on the claim.
"""

from collections import Counter
from collections.abc import Sequence

from unstuck.changes.claims.completing import SIZE
from unstuck.changes.deciding import acceptance
from unstuck.changes.growing.choosing import Origin
from unstuck.changes.statefulsets import resizing
from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.formats.annotations import GROWN_FROM, Accept
from unstuck.kube import managed_fields
from unstuck.kube.claims import Claim, class_of, requested_size
from unstuck.kube.client import FIELD_MANAGER, Kube, KubeError, Query, unless
from unstuck.kube.objects import (
    Json,
    annotations_of,
    dig,
    is_deleting,
    labels_of,
    name_of,
    quantity,
    with_annotation,
    with_value,
)
from unstuck.kube.resources import CLAIM, QUOTA, STATEFUL_SET, Ref
from unstuck.text import count, kubectl, quoted
from unstuck.text import size as as_size

_ATTEMPTS = 10
_CANNOT_EXPAND = "must support resize"  # the end of Kubernetes' refusal, which has no reason of its own


def why_not_now(claim: Json) -> str:
    """Such a claim is not the one that is full, so it does not keep the others from growing."""
    if is_deleting(claim):
        return "it is stopped for a move" if annotations.HELD in labels_of(claim) else "it is being deleted"
    return "" if Claim.of(claim).bound else "it is not bound, and only a bound claim can grow"


async def is_due(kube: Kube, claim: Json, size: str) -> bool:
    """A request is lowered only if the driver cannot meet it, as after a mistyped size. The volume still grows."""
    known = Claim.of(claim)
    if why_not_now(claim):
        return False
    if resizing.asks_too_much(known, size):
        _, blocked = await resizing.state_of(kube, claim)
        return blocked
    return known.size < quantity(size)


async def check(kube: Kube, origin: Origin, claims: Sequence[Json], size: str) -> None:
    """Raises unless every one of these claims may ask for the size."""
    for claim in claims:
        path = CLAIM.path(origin.ref.namespace, name_of(claim))
        try:
            await kube.request("PATCH", path, _patch(origin, claim, size), {"dryRun": "All"})
        except KubeError as error:
            if error.transient:
                raise
            why = _in_a_fixed_class(origin, claim, size) if _CANNOT_EXPAND in str(error) else str(error)
            raise UnstuckError(
                f"nothing was changed, since {Ref.to(CLAIM, claim)} cannot grow to {size}: {why}"
            ) from None
    if len(claims) > 1:  # each dry run has had all the room to itself
        with unless(403):
            quotas = await kube.select(Query(QUOTA, origin.ref.namespace))
            if why := why_no_room(quotas, claims, size):
                raise UnstuckError(f"nothing was changed, since {why}")


def why_no_room(quotas: Sequence[Json], claims: Sequence[Json], size: str) -> str:
    more: Counter[str] = Counter()
    for claim in claims:
        counted = max(quantity(requested_size(claim)), quantity(dig(claim, "status", "allocatedResources", "storage")))
        for prefix in ("", f"{class_of(claim)}.storageclass.storage.k8s.io/"):
            more[f"{prefix}requests.storage"] += max(quantity(size) - counted, 0)
    for quota in (one for one in quotas if not dig(one, "spec", "scopeSelector")):
        for key, amount in (+more).items():
            hard, needed = dig(quota, "status", "hard", key), quantity(dig(quota, "status", "used", key)) + amount
            if hard is not None and needed > quantity(hard):
                return (
                    f"the ResourceQuota {name_of(quota)} has no room for {count(len(claims), 'claim')} of {size}. "
                    f"Raise its {key} from {hard} to {as_size(needed / 1000)}, or grow only the full one, as pvc/NAME."
                )
    return ""


def _in_a_fixed_class(origin: Origin, claim: Json, size: str) -> str:
    name = class_of(claim)
    why = (
        f"its storage class {quoted(name)} does not allow volume expansion, or is gone. If the driver can expand "
        "volumes, have allowVolumeExpansion set on that class."
        if name
        else "it has no storage class."
    )
    if origin.resource not in (STATEFUL_SET, CLAIM):
        return why
    ref, flags = origin.ref, acceptance.flags_to_last(origin.owner)
    words = ("annotate", "--overwrite", ref.resource.short_name, ref.name, f"{annotations.ACCEPT}={Accept.MOVE_DATA}")
    return (
        f"{why}\nTo have kube-unstuck copy the data to a larger volume, which restarts the pods, run this and then "
        f"deploy {ref} with {size}:\n  {kubectl(ref.namespace, *words, *flags)}"
    )


def _patch(origin: Origin, claim: Json, size: str) -> Json:
    patch = with_value({}, SIZE, size)
    before = requested_size(claim)
    if quantity(before) > quantity(size):  # a mistyped one, which no manifest has
        before = annotations_of(claim).get(GROWN_FROM) or dig(claim, "status", "capacity", "storage")
    return with_annotation(patch, GROWN_FROM, before) if origin.resource == CLAIM else patch


async def ask(kube: Kube, origin: Origin, claim: Json, size: str) -> None:
    """Only at a version that has been checked, or it could lower what somebody else has just asked for."""
    for _ in range(_ATTEMPTS):
        with unless(409):
            await kube.patch(Ref.to(CLAIM, claim), _patch(origin, claim, size))
            return
        claim = await kube.get(Ref.to(CLAIM, claim)) or {}
        if not await is_due(kube, claim, size):
            return
    raise UnstuckError(f"something else keeps writing to {Ref.to(CLAIM, claim)}. Run this again.")


async def disown_size(kube: Kube, claim: Json) -> None:
    """A write makes the field ours, and a server-side apply of any other size or spelling would conflict with us.

    That takes a request of its own, since the API server hands out the field after it has read `managedFields`.
    """
    ref = Ref.to(CLAIM, claim)
    for _ in range(_ATTEMPTS):
        live = await kube.get(ref) or {}
        entries = managed_fields.entries_of(live)
        if FIELD_MANAGER not in {one.manager for one in managed_fields.owners(entries, SIZE)}:
            return
        with unless(409):
            # An empty list would mean no change.
            left = managed_fields.disown(entries, SIZE) or [{}]
            await kube.patch(Ref.to(CLAIM, live), {"metadata": {"managedFields": left}})
            return
    raise UnstuckError(f"something else keeps writing to {ref}. Run this again.")
