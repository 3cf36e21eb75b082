"""The Events of a change. Each says which change it is about, so that `status` can follow one by Events alone."""

from unstuck.formats import annotations, stored
from unstuck.kube import events, managed_fields
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, digest
from unstuck.kube.resources import Ref

STARTED, WAITING, BLOCKED, APPLIED = "ChangeStarted", "ChangeWaiting", "ChangeBlocked", "ChangeApplied"
COPYING, HELD, MOVED, RELEASED = "ReplicaCopying", "ReplicaHeld", "ReplicaMoved", "ReplicaReleased"
CREATED, MOVER_LOST = "ReplicaCreated", "MoverLost"
NOT_MADE = (events.CHANGE_DROPPED, events.CHANGE_FAILED)


def of(
    pending: stored.Pending, *, step: str = "", live: Json | None = None, cancelled: bool = False
) -> stored.Progress:
    """Give `live` for a change that was not made, so that a later write by its author can be told."""
    return stored.Progress(
        change=digest(pending),
        changes=pending.changes,
        manager=pending.manager,
        step=step,
        cancelled=cancelled,
        last_write=managed_fields.last_write(live, pending.manager) if live else "",
    )


async def record(kube: Kube, about: Ref, reason: str, message: str, progress: stored.Progress | None) -> None:
    notes = {annotations.PROGRESS: stored.encode(progress)} if progress else {}
    await events.record(kube, about, reason, message, warning=reason in (BLOCKED, *NOT_MADE), notes=notes)
