"""Giving a volume to a claim of another name, and keeping it safe meanwhile.

Under the reclaim policy `Delete`, a volume is destroyed when its claim goes. So it is on `Retain` while it changes
hands, and an annotation remembers what it was. A `claimRef` with a name and no UID reserves it: whoever then creates a
claim of that name gets this volume, even the StatefulSet controller.
"""

import time

from unstuck_changes.statefulsets.journal import SetRun
from unstuck_changes.statefulsets.moving import marks
from unstuck_changes.steps import Waiting
from unstuck_core import annotations, stored
from unstuck_core.decisions.facts import Claim
from unstuck_core.kube.client import Kube, unless
from unstuck_core.kube.resources import CLAIM, VOLUME, Ref
from unstuck_core.objects import (
    Json,
    annotations_of,
    contains,
    finalizers_of,
    format_time,
    is_deleting,
    labels_of,
    map_at,
    name_of,
    owners_of,
    text_at,
    uid_of,
    version_of,
)
from unstuck_core.sets.move_sources import volume_of
from unstuck_core.sets.statefulset import PROTECTION
from unstuck_core.text import kubectl

POLICY = "persistentVolumeReclaimPolicy"
_OF_THE_BINDING = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/", annotations.RENAMED_FROM)
_AS_THE_VOLUME = ("storageClassName", "volumeMode", "volumeAttributesClassName")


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


def belongs_to(volume: Json, claim: Json) -> bool:
    return bool(claim) and text_at(volume, "spec", "claimRef", "uid") == uid_of(claim)


def claim_for(name: str, volume: Json, shaped_as: Json, *marked_as: Json) -> Json:
    """A claim that takes this volume, with the labels, annotations and lasting owners of the last arguments.

    The StatefulSet controller makes its set an owner again itself. A reference that we copied could be to a set that
    has gone since, and the garbage collector would then delete the claim.
    """
    metadata = {
        "namespace": text_at(volume, "spec", "claimRef", "namespace"),
        "name": name,
        "labels": {key: value for one in marked_as for key, value in labels_of(one).items() if key != annotations.MOVE},
        "annotations": {
            key: value
            for one in marked_as
            for key, value in annotations_of(one).items()
            if not key.startswith(_OF_THE_BINDING) and key != annotations.MOVE
        },
        "ownerReferences": [
            owner for one in marked_as for owner in owners_of(one) if owner["kind"] not in ("StatefulSet", "Pod")
        ],
    }
    spec = {key: shaped_as["spec"][key] for key in ("accessModes", "resources")}
    spec |= {"storageClassName": ""} | {key: volume["spec"][key] for key in _AS_THE_VOLUME if key in volume["spec"]}
    return {"metadata": metadata, "spec": spec | {"volumeName": name_of(volume)}}


def is_in_place(claim: Json, wanted: Json) -> bool:
    return bool(claim) and not is_deleting(claim) and Claim.of(claim).bound and volume_of(claim) == volume_of(wanted)


async def bind(run: SetRun, wanted: Json, holder: str) -> None:
    """Returns when the claim is as `claim_for` made it, and bound. `holder` had its volume before, and is deleted.

    The caller sees to it that no pod can start on a claim of this name meanwhile.
    """
    kube, name = run.kube, name_of(wanted)
    claim, volume = await marks.get(run, CLAIM, name), await marks.get(run, VOLUME, volume_of(wanted))
    bound_to = map_at(volume, "spec", "claimRef")
    if bound_to.get("namespace") != run.ref.namespace or bound_to.get("name") not in (name, holder):
        fate = "now belongs to another claim" if volume else "has been deleted"
        raise Waiting(f"the volume {volume_of(wanted)}, which has the data of {name}, {fate}", blocked=True)
    if is_deleting(claim) or not belongs_to(volume, claim):
        volume = await retain(kube, volume, claimRef={"name": name, "uid": None, "resourceVersion": None})
    if holder != name and volume_of(former := await marks.get(run, CLAIM, holder)) == name_of(volume):
        await marks.delete(kube, CLAIM, former)
    if claim and (is_deleting(claim) or volume_of(claim) != name_of(volume)):
        await _clear(run, claim, volume)
        claim = {}
    if not is_in_place(claim, wanted):
        await _get_bound(run, claim, wanted, volume)
    marked = {key: map_at(wanted, "metadata", key) for key in ("labels", "annotations")}
    marked["labels"] |= {annotations.MOVE: None}
    marked["annotations"] |= {annotations.MOVE: None, annotations.RENAMED_FROM: None}
    await put_back(kube, volume)
    if marks.is_pinned(claim) or not contains(claim, {"metadata": marked}):
        await kube.patch(Ref.to(CLAIM, claim), {"metadata": marked | marks.unpinned(claim)})


async def _clear(run: SetRun, claim: Json, volume: Json) -> None:
    """Frees the name. Kubernetes would protect the old claim for as long as the held pod exists, running or not."""
    name = name_of(claim)
    if not is_deleting(claim):
        if not volume_of(claim) and belongs_to(volume, claim):
            raise Waiting(f"the claim {name} is being bound")
        if Claim.of(claim).may_hold_data:
            delete = kubectl(run.ref.namespace, "delete", "pvc", name, "--wait=false")
            raise Waiting(
                f"somebody has created the claim {name} anew, on another volume. Its data is on {name_of(volume)}. "
                f"If the new claim holds nothing, go on with: {delete}",
                blocked=True,
            )
        await run.kube.delete(Ref.to(CLAIM, claim))
        raise Waiting(f"the claim {name} is being replaced")
    left = marks.unpinned(claim, PROTECTION)
    if left["finalizers"] != finalizers_of(claim):
        with unless(404):
            await run.kube.patch(Ref.to(CLAIM, claim), {"metadata": left})
    if left["finalizers"]:
        raise Waiting(f"the old claim {name} is terminating (finalizers: {left['finalizers']})")


async def _get_bound(run: SetRun, claim: Json, wanted: Json, volume: Json) -> None:
    """The volume controller looks at a claim when that changes, and else only every 15 s.

    It can also stop half-way until then, with the volume bound and the claim not.
    """
    if not claim:
        await run.kube.create(CLAIM, wanted)
    elif text_at(volume, "status", "phase") in ("Available", "Bound"):
        touch = {"metadata": {"annotations": {annotations.MOVE: version_of(volume)}}}
        if not contains(claim, touch):
            await run.kube.patch(Ref.to(CLAIM, claim, unchanged=False), touch)
    raise Waiting(f"the claim {name_of(wanted)} is being bound to {name_of(volume)}")
