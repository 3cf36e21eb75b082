"""Putting a volume on `Retain` for a while, and giving it its own reclaim policy back.

Under the reclaim policy `Delete`, a volume is destroyed when its claim goes. So it is on `Retain` while it changes
hands, and an annotation remembers what it was.
"""

import time

from msgspec import UNSET
from msgspec.structs import replace

from unstuck.formats import annotations, stored
from unstuck.formats.stored import POLICY
from unstuck.kube.claims import is_released
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, annotations_of, contains, finalizers_of, format_time, labels_of, uid_of
from unstuck.kube.resources import VOLUME, Ref
from unstuck.moves.volumes.kept import KeptVolume

_DELETES_THE_DISK = "external-provisioner.volume.kubernetes.io/finalizer"


def own_policy(volume: Json) -> str:
    """The one that it would have without us."""
    if volume["spec"][POLICY] != "Retain":
        return str(volume["spec"][POLICY])
    record = stored.record_on(volume)
    return annotations_of(volume).get(annotations.RECLAIM_POLICY) or (record.reclaim_policy if record else "Retain")


async def _send(kube: Kube, volume: Json, patch: Json) -> Json:
    return volume if not volume or contains(volume, patch) else await kube.patch(Ref.to(VOLUME, volume), patch)


async def _on_retain(kube: Kube, volume: Json, notes: Json, label: str = "", **spec: Json) -> Json:
    labels = {annotations.RETAINED: label or labels_of(volume).get(annotations.RETAINED, "true")}
    metadata: Json = {"annotations": notes, "labels": labels}
    if _DELETES_THE_DISK in finalizers_of(volume):
        # A CSI provisioner would remove it now, and adds it again under `Delete`. Where each node has one, all of them
        # try, and the writes that come too late look like a person's `Retain` to the webhook.
        metadata["finalizers"] = [one for one in finalizers_of(volume) if one != _DELETES_THE_DISK]
    return await _send(kube, volume, {"metadata": metadata, "spec": {POLICY: "Retain", **spec}})


async def retain(kube: Kube, volume: Json, *, then: str = "", **spec: Json) -> Json:
    """`then` is the policy that it is to have afterwards, if not its own."""
    notes = {annotations.RECLAIM_POLICY: then or own_policy(volume)}
    return await _on_retain(kube, volume, notes, "", **spec)


async def keep(kube: Kube, volume: Json, record: stored.SetAside, label: str) -> None:
    """Scripts go by the annotation `set-aside` to free volumes, so one that is in use never has it."""
    key = annotations.SET_ASIDE if is_released(volume) else annotations.KEPT
    notes = annotations.NO_RECORD | {key: stored.encode(record)}
    if record.kept and record.kept.state is stored.Keeping.LEFT:  # a handover that was under way will not be finished
        notes[annotations.RECLAIM_POLICY] = None
    await _on_retain(kube, volume, notes, label)


async def set_aside(kube: Kube, volume: Json, claim: Json, successor: str = "", *, is_copy: bool = True) -> Json:
    """`successor` is the volume that takes its place, and `is_copy` whether that has its data. Gives the volume."""
    record = stored.record_on(volume)
    if not (successor and record and record.moved_to == successor):
        # What an earlier claim has left on the volume does not say why it is on `Retain` today.
        is_stale = (
            record
            and uid_of(record.claim) != uid_of(claim)
            and annotations.RECLAIM_POLICY not in annotations_of(volume)
        )
        record = stored.SetAside(
            claim=stored.saved_claim(claim),
            at=format_time(time.time()),
            reclaim_policy=volume["spec"][POLICY] if is_stale else own_policy(volume),
            name_reused=not is_copy,
            moved_to=successor or UNSET,
        )
    notes = annotations.NO_RECORD | {annotations.SET_ASIDE: stored.encode(record), annotations.RECLAIM_POLICY: None}
    return await _on_retain(kube, volume, notes)


async def put_back(kube: Kube, volume: Json, policy: str = "") -> None:
    """Undoes any of those."""
    if volume:
        await _send(kube, volume, stored.put_back(policy or own_policy(volume)))


async def end_handover(kube: Kube, volume: Json, claim: Json) -> None:
    """Undoes `retain`. A volume that is kept stays so, since a deployer prunes by name and may still hit this claim."""
    if not (one := KeptVolume.of(volume)):
        return await put_back(kube, volume)
    record = replace(one.record, claim=stored.saved_claim(claim), reclaim_policy=own_policy(volume))
    notes = annotations.NO_RECORD | {annotations.KEPT: stored.encode(record), annotations.RECLAIM_POLICY: None}
    await _on_retain(kube, volume, notes)
    return None
