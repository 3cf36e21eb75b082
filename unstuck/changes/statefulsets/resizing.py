"""Telling a volume that is still being expanded from one whose expansion has failed."""

import time

from unstuck.kube import expansion
from unstuck.kube.claims import Claim
from unstuck.kube.client import Kube
from unstuck.kube.events import read_events
from unstuck.kube.objects import Json, dig, maps_at, name_of, namespace_of, parse_time, quantity, text_at, uid_of

_ERRORS = (expansion.CONTROLLER_ERROR, expansion.NODE_ERROR)
# The kubelet looks at a pod's volumes about once a minute, and some disks take minutes to grow.
_PATIENCE_SECONDS = 10 * 60


def asks_too_much(claim: Claim, size: str) -> bool:
    """Whether it asks for more than this size and has less, so that its request could still be lowered to it."""
    return claim.capacity is not None and claim.capacity < quantity(size) < claim.size


def shortfall(claim: Json, size: str, state: str) -> str:
    has = dig(claim, "status", "capacity", "storage")
    return f"the claim {name_of(claim)} has {has or 'no volume'} and is to have {size} ({state})"


async def state_of(kube: Kube, claim: Json) -> tuple[str, bool]:
    """Words for how far it is, and whether it is unlikely to finish without a person."""
    conditions = [one for one in maps_at(claim, "status", "conditions") if one.get("type") in expansion.CONDITIONS]
    words = [f"{one['type']}: {text_at(one, 'message')}".rstrip(": ") for one in conditions]
    events = await read_events(kube, namespace_of(claim), bool, f"involvedObject.uid={uid_of(claim)}")
    errors = list(filter(None, (expansion.last_failure(events), expansion.final_status(claim))))
    now = time.time()
    moved = max((parse_time(one.get("lastTransitionTime")) or now for one in conditions), default=now)
    blocked = bool(errors) or any(one["type"] in _ERRORS for one in conditions) or now - moved > _PATIENCE_SECONDS
    return "; ".join((*words, *errors)) or "the storage has not started on it", blocked
