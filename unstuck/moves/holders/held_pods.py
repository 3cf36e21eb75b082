"""The pods that a move stops. Whoever finds one that keeps a replica from starting can release it, with no journal."""

import time
from collections.abc import Sequence

from unstuck.formats import annotations
from unstuck.kube import topology
from unstuck.kube.claims import Claim
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.objects import (
    Json,
    claims_named_by,
    condition_of,
    container_statuses,
    dig,
    format_time,
    is_deleting,
    labels_of,
    map_at,
    maps_at,
    namespace_of,
    parse_time,
    text_at,
)
from unstuck.kube.resources import CLAIM, POD, Ref
from unstuck.moves.volumes import pins

_KUBERNETES_SECONDS = 3  # to stop a pod, exchange its volumes and start another
_LONGEST_START_SECONDS = 300  # a pod that turned ready later than this has lost its readiness in between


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


def restart_seconds(pod: Json) -> float:
    """Its successor is expected to take as long to become ready as it did, init containers included."""
    ready = condition_of(pod, "Ready")
    ready_at = parse_time(ready.get("lastTransitionTime")) if ready.get("status") == "True" else None
    states = (state for one in container_statuses(pod) for state in map_at(one, "state").values())
    starts = filter(None, (parse_time(dig(state, "startedAt")) for state in states))
    took = [ready_at - start for start in starts] if ready_at else []
    return _KUBERNETES_SECONDS + max((one for one in took if 0 <= one <= _LONGEST_START_SECONDS), default=0)


def why_not_evicted(name: str, refusal: KubeError) -> str:
    said = "".join(f": {cause.get('message')}" for cause in maps_at(refusal.body, "details", "causes")[:1])
    return f"a disruption budget does not let {name} stop yet{said}"
