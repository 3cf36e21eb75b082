"""Putting a volume on `Retain` for a while, and giving it its own reclaim policy back.

Under the reclaim policy `Delete`, a volume is destroyed when its claim goes. So it is on `Retain` while it changes
hands, and an annotation remembers what it was.
"""

import time

from msgspec.structs import replace

from unstuck.formats import annotations, stored
from unstuck.kube.claims import is_released
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, annotations_of, contains, format_time, labels_of
from unstuck.kube.resources import VOLUME, Ref
from unstuck.moves.volumes.kept import KeptVolume

POLICY = "persistentVolumeReclaimPolicy"


def own_policy(volume: Json) -> str:
    """The one that it would have without us."""
    if volume["spec"][POLICY] != "Retain":
        return str(volume["spec"][POLICY])
    record = stored.record_on(volume)
    return annotations_of(volume).get(annotations.RECLAIM_POLICY) or (record.reclaim_policy if record else "Retain")


async def _patch(kube: Kube, volume: Json, policy: str, notes: Json, label: str | None, **spec: Json) -> Json:
    metadata = {"annotations": notes, "labels": {annotations.RETAINED: label}}
    patch = {"metadata": metadata, "spec": {POLICY: policy, **spec}}
    return volume if not volume or contains(volume, patch) else await kube.patch(Ref.to(VOLUME, volume), patch)


def _label_of(volume: Json) -> str:
    return str(labels_of(volume).get(annotations.RETAINED, "true"))


async def retain(kube: Kube, volume: Json, *, then: str = "", **spec: Json) -> Json:
    """`then` is the policy that it is to have afterwards, if not its own."""
    notes = {annotations.RECLAIM_POLICY: then or own_policy(volume)}
    return await _patch(kube, volume, "Retain", notes, _label_of(volume), **spec)


async def keep(kube: Kube, volume: Json, record: stored.SetAside, label: str) -> None:
    """Scripts go by the annotation `set-aside` to free volumes, so one that is in use never has it."""
    key = annotations.SET_ASIDE if is_released(volume) else annotations.KEPT
    notes = annotations.NO_RECORD | {key: stored.encode(record)}
    if record.kept and record.kept.state is stored.Keeping.LEFT:  # a handover that was under way will not be finished
        notes[annotations.RECLAIM_POLICY] = None
    await _patch(kube, volume, "Retain", notes, label)


async def set_aside(kube: Kube, volume: Json, claim: Json, successor: str) -> None:
    earlier = stored.record_on(volume)
    record = stored.SetAside(
        claim=stored.saved_claim(claim),
        at=format_time(time.time()),
        reclaim_policy=own_policy(volume),
        moved_to=successor,
    )
    record = earlier if earlier and earlier.moved_to == successor else record
    notes = annotations.NO_RECORD | {annotations.SET_ASIDE: stored.encode(record), annotations.RECLAIM_POLICY: None}
    await _patch(kube, volume, "Retain", notes, _label_of(volume))


async def put_back(kube: Kube, volume: Json, policy: str = "") -> None:
    """Undoes any of those."""
    if volume:
        notes = annotations.NO_RECORD | {annotations.RECLAIM_POLICY: None}
        await _patch(kube, volume, policy or own_policy(volume), notes, None)


async def end_handover(kube: Kube, volume: Json, claim: Json) -> None:
    """Undoes `retain`. A volume that is kept stays so, since a deployer prunes by name and may still hit this claim."""
    if not (one := KeptVolume.of(volume)):
        return await put_back(kube, volume)
    record = replace(one.record, claim=stored.saved_claim(claim), reclaim_policy=own_policy(volume))
    notes = annotations.NO_RECORD | {annotations.KEPT: stored.encode(record), annotations.RECLAIM_POLICY: None}
    await _patch(kube, volume, "Retain", notes, _label_of(volume))
    return None
