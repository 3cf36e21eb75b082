"""Telling a volume that is still being expanded from one whose expansion has failed.

Kubernetes has no one place for this. Depending on its version and on the driver, a failure shows as a condition of the
PVC, in its `allocatedResourceStatuses`, or only in an Event.
"""

import time

from unstuck.kube.claims import Claim, requested_size
from unstuck.kube.client import Kube
from unstuck.kube.events import last_seen, read_events
from unstuck.kube.objects import Json, dig, maps_at, name_of, namespace_of, parse_time, quantity, text_at, uid_of

ON_THE_NODE = "FileSystemResizePending"
_STAGES = ("Resizing", ON_THE_NODE)
_ERRORS = ("ControllerResizeError", "NodeResizeError")
# The kubelet looks at a pod's volumes about once a minute, and some disks take minutes to grow.
_PATIENCE_SECONDS = 10 * 60
_FAILURES = ("VolumeResizeFailed", "FileSystemResizeFailed")
_SUCCESSES = ("FileSystemResizeRequired", "VolumeResizeSuccessful", "FileSystemResizeSuccessful")
_LOST_RACE = "the object has been modified"  # a resizer reports this as a failure too, and tries again at once


def asks_too_much(claim: Claim, size: str) -> bool:
    """Whether it asks for more than this size and has less, so that its request could still be lowered to it."""
    return claim.capacity is not None and claim.capacity < quantity(size) < claim.size


def shortfall(claim: Json, size: str, state: str) -> str:
    has = dig(claim, "status", "capacity", "storage")
    return f"the claim {name_of(claim)} has {has or 'no volume'} and is to have {size} ({state})"


def is_given_up(claim: Json) -> bool:
    """Whether the driver has refused for good the size that the claim asks for now."""
    tried = dig(claim, "status", "allocatedResources", "storage") or requested_size(claim)
    return bool(_final_status(claim)) and quantity(tried) == quantity(requested_size(claim))


def _final_status(claim: Json) -> str:
    status = text_at(claim, "status", "allocatedResourceStatuses", "storage")
    return status if status.endswith(("Infeasible", "Failed")) else ""


async def state_of(kube: Kube, claim: Json) -> tuple[str, bool]:
    """Words for how far it is, and whether it is unlikely to finish without a person."""
    conditions = [one for one in maps_at(claim, "status", "conditions") if one.get("type") in (*_STAGES, *_ERRORS)]
    words = [f"{one['type']}: {text_at(one, 'message')}".rstrip(": ") for one in conditions]
    errors = await _last_failure(kube, claim)
    if status := _final_status(claim):
        errors.append(status)
    now = time.time()
    moved = max((parse_time(one.get("lastTransitionTime")) or now for one in conditions), default=now)
    blocked = bool(errors) or any(one["type"] in _ERRORS for one in conditions) or now - moved > _PATIENCE_SECONDS
    return "; ".join((*words, *errors)) or "the storage has not started on it", blocked


async def _last_failure(kube: Kube, claim: Json) -> list[str]:
    """Most drivers report a failed expansion only in an Event. A later success means that it is over."""
    found = await read_events(
        kube,
        namespace_of(claim),
        lambda event: event.get("reason") in (*_FAILURES, *_SUCCESSES) and _LOST_RACE not in text_at(event, "message"),
        f"involvedObject.uid={uid_of(claim)}",
    )
    found.sort(key=lambda event: (last_seen(event)[0], event["reason"] in _SUCCESSES))
    return [text_at(event, "message") for event in found[-1:] if event["reason"] in _FAILURES]
