"""The Events of a change. They are for people, and nothing reads them."""

from unstuck.kube import events
from unstuck.kube.client import Kube
from unstuck.kube.resources import Ref

STARTED, WAITING, BLOCKED, APPLIED = "ChangeStarted", "ChangeWaiting", "ChangeBlocked", "ChangeApplied"
DROPPED, FAILED = "ChangeDropped", "ChangeFailed"
COPYING, HELD, MOVED, RELEASED = "ReplicaCopying", "ReplicaHeld", "ReplicaMoved", "ReplicaReleased"
CREATED, MOVER_LOST = "ReplicaCreated", "MoverLost"


async def tell(kube: Kube, about: Ref, reason: str, message: str) -> None:
    await events.record(kube, about, reason, message, warning=reason in (BLOCKED, DROPPED, FAILED))
