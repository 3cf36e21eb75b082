"""How far the move of each claim is."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from unstuck.changes import overview
from unstuck.changes.overview import Key, UnderWay
from unstuck.kube.client import Kube

_NAMESPACES_ONE_BY_ONE = 20


@dataclass(frozen=True)
class ClaimProgress:
    step: str  # of the claim's replica once that has a row, and until then of the whole change
    copied: int  # in bytes
    total: int
    waiting: str


async def under_way(kube: Kube, install_namespace: str, namespaces: Collection[str]) -> dict[Key, UnderWay]:
    """Each look lists every kind of workload, so it is taken only where something shows that a change is under way."""
    places = namespaces if len(namespaces) <= _NAMESPACES_ONE_BY_ONE else [""]
    seen = await asyncio.gather(*(overview.changes(kube, install_namespace, one) for one in places))
    return {one.key: one for changes, _ in seen for one in changes}


def progress_of(claim: str, change: UnderWay) -> ClaimProgress:
    replica = next((one for one in change.replicas if claim == one.name or claim.endswith(f"-{one.name}")), None)
    if not replica:
        return ClaimProgress(change.step, 0, 0, change.waiting)
    return ClaimProgress(
        replica.phase, replica.copied, replica.total, "" if replica.phase == "done" else change.waiting
    )
