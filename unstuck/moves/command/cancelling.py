"""`unstuck move --cancel`, for a move that the auditor makes. It needs no rights outside the set's namespace.

The request is an annotation on the claims that the move has made. It goes with them, so it never reaches a later move.
"""

import asyncio

from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.kube.claims import is_reservation, volume_of
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.objects import Json, annotations_of, with_annotation
from unstuck.kube.resources import CLAIM, Ref
from unstuck.moves.move import command_for, mark_of
from unstuck.text import command

_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.2


async def cancel(kube: Kube, ref: Ref) -> str | None:
    """Says what became of the move, or None if the auditor has none for this set."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            before, said = await kube.get(ref), await _cancel(kube, ref)
            return _too_late(ref) if said and volume_of(before) != volume_of(await kube.get(ref)) else said
    except TimeoutError:
        status = command("unstuck", "status", "-n", ref.namespace)
        raise UnstuckError(
            f"the move of {ref} is cancelled, but the auditor has not ended it yet. See: {status}"
        ) from None


async def _cancel(kube: Kube, ref: Ref) -> str | None:
    said, label = None, f"{annotations.MOVE}={mark_of(ref)}"
    while True:
        live, made = await kube.get(ref) or {}, await kube.select(Query(CLAIM, ref.namespace, label))
        pending = stored.pending_of(live)
        if pending and pending.moves:
            with unless(404, 409):
                await kube.patch(Ref.to(ref.resource, live), stored.NOT_PENDING)
                keeps = "the claim keeps its volume" if ref.resource == CLAIM else "the set keeps its claim templates"
                said = f"the pending change is cancelled, and {keeps}"
        elif not made:
            return said
        elif not said and any(map(is_reservation, made)):
            raise UnstuckError(
                f"{ref} has its new claim names already, and cannot run with only some of its claims renamed. "
                "To go back, apply the old manifest."
            )
        else:
            await _mark(kube, made)
            said = said or _too_late(ref)
        await asyncio.sleep(_POLL_SECONDS)


def _too_late(ref: Ref) -> str:
    if ref.resource == CLAIM:
        return "its data has been moved already. To go back, apply the old manifest"
    return (
        "the move is cancelled. The replicas that had not moved keep their old volumes, but the set has the "
        f"new templates. Apply the old manifest, or go on later with: {command_for(ref)}"
    )


async def _mark(kube: Kube, claims: list[Json]) -> None:
    for claim in claims:
        if annotations.CANCEL not in annotations_of(claim) and not is_reservation(claim):
            with unless(404, 409):
                await kube.patch(Ref.to(CLAIM, claim, unchanged=False), with_annotation({}, annotations.CANCEL, "true"))
