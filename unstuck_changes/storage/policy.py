"""Putting a volume on `Retain` for a while, and giving it its own reclaim policy back.

Under the reclaim policy `Delete`, a volume is destroyed when its claim goes. So it is on `Retain` while it changes
hands, and an annotation remembers what it was.
"""

import time

from unstuck_core import annotations, stored
from unstuck_core.kube.client import Kube
from unstuck_core.kube.resources import VOLUME, Ref
from unstuck_core.objects import Json, annotations_of, contains, format_time

POLICY = "persistentVolumeReclaimPolicy"


def own_policy(volume: Json) -> str:
    return str(annotations_of(volume).get(annotations.RECLAIM_POLICY) or volume["spec"][POLICY])


async def _patch(kube: Kube, volume: Json, policy: str, notes: Json, **spec: Json) -> Json:
    patch = {"metadata": {"annotations": notes}, "spec": {POLICY: policy, **spec}}
    return volume if not volume or contains(volume, patch) else await kube.patch(Ref.to(VOLUME, volume), patch)


async def retain(kube: Kube, volume: Json, **spec: Json) -> Json:
    return await _patch(kube, volume, "Retain", {annotations.RECLAIM_POLICY: own_policy(volume)}, **spec)


async def set_aside(kube: Kube, volume: Json, claim: Json, successor: str) -> None:
    earlier = stored.set_aside_of(volume)
    record = stored.SetAside(
        claim=stored.saved_claim(claim),
        at=format_time(time.time()),
        reclaim_policy=own_policy(volume),
        moved_to=successor,
    )
    record = earlier if earlier and earlier.moved_to == successor else record
    notes = {annotations.SET_ASIDE: stored.encode(record), annotations.RECLAIM_POLICY: None}
    await _patch(kube, volume, "Retain", notes)


async def put_back(kube: Kube, volume: Json, policy: str = "") -> None:
    """Undoes either of those."""
    if volume:
        aside = stored.set_aside_of(volume)
        notes = dict.fromkeys((annotations.RECLAIM_POLICY, annotations.SET_ASIDE))
        await _patch(kube, volume, policy or (aside.reclaim_policy if aside else own_policy(volume)), notes)
