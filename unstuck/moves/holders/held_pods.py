"""The pods that keep a replica from starting. Whoever finds one can release it, with no journal."""

import time
from collections.abc import Sequence

from unstuck.formats import annotations
from unstuck.kube import topology
from unstuck.kube.claims import Claim
from unstuck.kube.client import Kube, unless
from unstuck.kube.objects import (
    Json,
    claims_named_by,
    format_time,
    is_deleting,
    labels_of,
    maps_at,
    namespace_of,
    text_at,
)
from unstuck.kube.resources import CLAIM, POD, Ref
from unstuck.moves.volumes import pins


def is_gate(pod: Json) -> bool:
    return annotations.MOVE in labels_of(pod)


def is_held(pod: Json) -> bool:
    return not is_deleting(pod) if is_gate(pod) else is_deleting(pod) and pins.is_pinned(pod)


def sign_of_life() -> Json:
    """A patch of a held pod's metadata."""
    return {"annotations": {annotations.ALIVE: format_time(time.time())}}


async def unbound_claim(kube: Kube, pod: Json) -> str | None:
    """One that the pod's successor could find missing, and so start empty, if it were released now."""
    for name in claims_named_by(pod):
        claim = await kube.get(Ref(CLAIM, namespace_of(pod), name))
        if not claim or is_deleting(claim) or not Claim.of(claim).bound:
            return name
    return None


async def release(kube: Kube, pod: Json) -> None:
    if is_gate(pod):
        await pins.delete(kube, POD, pod)
    elif pins.is_pinned(pod) or annotations.HELD in labels_of(pod):
        with unless(404):
            unmarked = {"labels": {annotations.HELD: None}, "annotations": {annotations.ALIVE: None}}
            await kube.patch(Ref.to(POD, pod), {"metadata": unmarked | pins.unpinned(pod)})


async def let_past(kube: Kube, successor: Json, taints: Sequence[str]) -> None:
    """Lets the pod that follows a held one start on a Node that has taints with these keys."""
    has = maps_at(successor, "spec", "tolerations")
    lacks = [one for one in topology.tolerating(taints) if one not in has]
    if lacks and not text_at(successor, "spec", "nodeName"):
        await kube.patch(Ref.to(POD, successor), {"spec": {"tolerations": has + lacks}})
