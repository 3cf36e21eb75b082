"""How far the expansion of a claim has come.

Kubernetes has no one place for this. Depending on its version and on the driver, a failure shows as a condition of the
PVC, in its `allocatedResourceStatuses`, or only in an Event.
"""

from collections.abc import Iterable

from unstuck.kube.claims import requested_size
from unstuck.kube.objects import Json, dig, last_seen, quantity, text_at

RESIZING, ON_THE_NODE = "Resizing", "FileSystemResizePending"
CONTROLLER_ERROR, NODE_ERROR = "ControllerResizeError", "NodeResizeError"
CONDITIONS = (RESIZING, ON_THE_NODE, CONTROLLER_ERROR, NODE_ERROR)
_FAILURES = ("VolumeResizeFailed", "FileSystemResizeFailed")
_SUCCESSES = ("FileSystemResizeRequired", "VolumeResizeSuccessful", "FileSystemResizeSuccessful")
_LOST_RACE = "the object has been modified"  # a resizer reports this as a failure too, and tries again at once


def final_status(claim: Json) -> str:
    status = text_at(claim, "status", "allocatedResourceStatuses", "storage")
    return status if status.endswith(("Infeasible", "Failed")) else ""


def is_given_up(claim: Json) -> bool:
    """Whether the driver has refused for good the size that the claim asks for now."""
    tried = dig(claim, "status", "allocatedResources", "storage") or requested_size(claim)
    return bool(final_status(claim)) and quantity(tried) == quantity(requested_size(claim))


def last_failure(events: Iterable[Json]) -> str:
    """Most drivers report a failed expansion only in an Event. A later success means that it is over."""
    ends = (
        one
        for one in events
        if one.get("reason") in (*_FAILURES, *_SUCCESSES) and _LOST_RACE not in text_at(one, "message")
    )
    last = max(ends, key=lambda one: (last_seen(one)[0], one["reason"] in _SUCCESSES, last_seen(one)), default={})
    return text_at(last, "message") if last.get("reason") in _FAILURES else ""
