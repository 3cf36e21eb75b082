"""Giving a volume to a claim, which may have another name than the last one.

A `claimRef` with a name and no UID reserves the volume: whoever then creates a claim of that name gets it, even the
StatefulSet controller.
"""

from typing import NoReturn

from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import managed_fields, prune_marks
from unstuck.kube.claims import PROTECTION, SELECTED_NODE, Claim, belongs_to, selected_node, volume_of
from unstuck.kube.client import FIELD_MANAGER, Kube, Query, unless
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    contains,
    dig,
    finalizers_of,
    has_finished,
    is_deleting,
    labels_of,
    map_at,
    name_of,
    namespace_of,
    owners_of,
    quantity,
    text_at,
    uid_of,
    union,
    version_of,
    with_value,
)
from unstuck.kube.resources import CLAIM, POD, VOLUME, Ref
from unstuck.moves.volumes import pins, policy
from unstuck.text import kubectl

_OF_THE_BINDING = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/", annotations.RENAMED_FROM)
_REQUEST = ("resources", "requests", "storage")
_AS_THE_VOLUME = ("storageClassName", "volumeMode", "volumeAttributesClassName")


def claim_for(name: str, volume: Json, shaped_as: Json, *marked_as: Json) -> Json:
    """A claim that takes this volume, with the labels, annotations and lasting owners of the last arguments.

    The StatefulSet controller makes its set an owner again itself. A reference that we copied could be to a set that
    has gone since, and the garbage collector would then delete the claim.
    """
    node = selected_node(shaped_as)  # by which TopoLVM finds the claims of a Node
    metadata = {
        "namespace": text_at(volume, "spec", "claimRef", "namespace"),
        "name": name,
        "labels": {key: value for one in marked_as for key, value in labels_of(one).items() if key != annotations.MOVE},
        "annotations": {
            key: value
            for one in marked_as
            for key, value in annotations_of(one).items()
            if not key.startswith(_OF_THE_BINDING) and key != annotations.MOVE
        }
        | ({SELECTED_NODE: node} if node else {}),
        "ownerReferences": [
            owner for one in marked_as for owner in owners_of(one) if owner["kind"] not in ("StatefulSet", "Pod")
        ],
    }
    spec = {key: shaped_as["spec"][key] for key in ("accessModes", "resources")}
    size, has = dig(spec, *_REQUEST), dig(volume, "spec", "capacity", "storage")
    if quantity(size) > quantity(has):  # its expansion is not over, and a claim that asks for more would not bind
        spec = with_value(spec, _REQUEST, has)
    spec |= {"storageClassName": ""} | {key: volume["spec"][key] for key in _AS_THE_VOLUME if key in volume["spec"]}
    return {"metadata": metadata, "spec": spec | {"volumeName": name_of(volume)}}


def is_in_place(claim: Json, wanted: Json) -> bool:
    return bool(claim) and not is_deleting(claim) and Claim.of(claim).bound and volume_of(claim) == volume_of(wanted)


async def bind(kube: Kube, wanted: Json, holder: str, *, seen: str = "") -> None:
    """Returns when the claim is as `claim_for` made it, and bound. `holder` had its volume before, and is deleted.

    The caller sees to it that no pod can start on a claim of this name meanwhile. With `seen`, an old claim of this
    name goes only at that version. If `wanted` has managedFields, the claim gets them.
    """
    namespace, name = namespace_of(wanted), name_of(wanted)
    claim = await kube.get(Ref(CLAIM, namespace, name)) or {}
    volume = await kube.get(Ref(VOLUME, "", volume_of(wanted))) or {}
    bound_to = map_at(volume, "spec", "claimRef")
    if bound_to.get("namespace") != namespace or bound_to.get("name") not in (name, holder):
        fate = "now belongs to another claim" if volume else "has been deleted"
        raise Waiting(f"the volume {volume_of(wanted)}, which has the data of {name}, {fate}", blocked=True)
    if is_deleting(claim) or not belongs_to(volume, claim):
        volume = await policy.retain(kube, volume, claimRef={"name": name, "uid": None, "resourceVersion": None})
    if holder != name and volume_of(former := await kube.get(Ref(CLAIM, namespace, holder)) or {}) == name_of(volume):
        await pins.delete(kube, CLAIM, former)
    if claim and (is_deleting(claim) or volume_of(claim) != name_of(volume)):
        if is_deleting(claim) and pins.is_pinned(claim) and seen not in ("", version_of(claim)):
            raise Waiting(f"the claim {name} has just changed", within=0)
        await _clear(kube, claim, volume)
        claim = {}
    if not is_in_place(claim, wanted):
        await _get_bound(kube, claim, wanted, volume)
    marked = {key: {**map_at(wanted, "metadata", key)} for key in ("labels", "annotations")}
    marked["labels"] |= {annotations.MOVE: None, annotations.MANAGED_FIELDS: None}
    marked["annotations"] |= dict.fromkeys((annotations.MOVE, annotations.MANAGED_FIELDS, annotations.RENAMED_FROM))
    await policy.end_handover(kube, volume, union(wanted, {"metadata": {"uid": uid_of(claim)}}))
    # The fields that we have only copied must not be ours, or a server-side apply of the claim would conflict on them.
    theirs = [entry for entry in entries_of(claim) if entry.get("manager") != FIELD_MANAGER]
    if annotations.MANAGED_FIELDS in labels_of(claim):  # no webhook has put them in place
        theirs = managed_fields.united(entries_of(wanted), theirs)
    if pins.is_pinned(claim) or not contains(claim, {"metadata": marked}) or theirs != entries_of(claim):
        metadata = marked | pins.unpinned(claim) | {"managedFields": theirs or [{}]}
        await kube.patch(Ref.to(CLAIM, claim), {"metadata": metadata})


async def lend(kube: Kube, borrower: Json) -> None:
    """Gives a claim from `claim_for` a volume whose own claim stays, and is Lost meanwhile. It is left on `Retain`."""
    claim = await kube.get(Ref(CLAIM, namespace_of(borrower), name_of(borrower))) or {}
    volume = await kube.get(Ref(VOLUME, "", volume_of(borrower))) or {}
    if is_deleting(claim):
        raise Waiting(f"the claim {name_of(claim)} is being deleted")
    if not belongs_to(volume, claim):
        volume = await policy.retain(
            kube, volume, claimRef={"name": name_of(borrower), "uid": None, "resourceVersion": None}
        )
    if not is_in_place(claim, borrower):
        await _get_bound(kube, claim, borrower, volume)


async def displace(kube: Kube, claim: Json, successor: str) -> NoReturn:
    """Frees the name of a claim that a deployer has made anew. Nothing proves it empty, so its volume stays."""
    name = name_of(claim)
    for pod in await kube.select(Query(POD, namespace_of(claim)), lambda pod: name in claims_named_by(pod)):
        if text_at(pod, "spec", "nodeName") and not has_finished(pod):
            raise Waiting(f"the claim {name} is to get the volume {successor}, but the pod {name_of(pod)} mounts it")
    volume = await kube.get(Ref(VOLUME, "", volume_of(claim))) if volume_of(claim) else None
    if volume and belongs_to(volume, claim):
        await policy.set_aside(kube, volume, claim, successor, is_copy=False)
    if not is_deleting(claim):
        await kube.delete(Ref.to(CLAIM, claim))  # at this version, so that no volume has been bound unseen
    raise Waiting(f"the claim {name} is being replaced")


def reservation_for(claim: Json, volume: Json, mark: str) -> Json:
    """A claim from `claim_for` that only keeps its name taken, since another has the volume. No pod starts on it."""
    notes = {annotations.RENAMED_FROM: text_at(volume, "spec", "claimRef", "name")}
    return prune_marks.marked(union(claim, {"metadata": {"labels": {annotations.MOVE: mark}, "annotations": notes}}))


async def give_up(kube: Kube, reservation: Json) -> None:
    await pins.delete(kube, CLAIM, reservation)
    await pins.unpin(kube, CLAIM, await kube.get(Ref.to(CLAIM, reservation)) or {})


async def _clear(kube: Kube, claim: Json, volume: Json) -> None:
    """Frees the name. Kubernetes would protect the old claim for as long as the held pod exists, running or not."""
    name = name_of(claim)
    if not is_deleting(claim):
        if not volume_of(claim) and belongs_to(volume, claim):
            raise Waiting(f"the claim {name} is being bound")
        if Claim.of(claim).may_hold_data:
            delete = kubectl(namespace_of(claim), "delete", "pvc", name, "--wait=false")
            raise Waiting(
                f"somebody has created the claim {name} anew, on another volume. Its data is on {name_of(volume)}. "
                f"If the new claim holds nothing, go on with: {delete}",
                blocked=True,
            )
        await kube.delete(Ref.to(CLAIM, claim))
        raise Waiting(f"the claim {name} is being replaced")
    left = pins.unpinned(claim, PROTECTION)
    if left["finalizers"] != finalizers_of(claim):
        with unless(404):
            await kube.patch(Ref.to(CLAIM, claim), {"metadata": left})
    if left["finalizers"]:
        raise Waiting(f"the old claim {name} is terminating (finalizers: {left['finalizers']})")


async def _get_bound(kube: Kube, claim: Json, wanted: Json, volume: Json) -> None:
    """The volume controller looks at a claim when that changes, and else only every 15 s.

    It can also stop half-way until then, with the volume bound and the claim not.
    """
    if not claim:
        entries, bare = entries_of(wanted), with_value(wanted, ("metadata", "managedFields"), None)
        await kube.create(CLAIM, managed_fields.packed(bare, entries, annotations_of(bare)) if entries else bare)
    elif text_at(volume, "status", "phase") in ("Available", "Bound"):
        touch = {"metadata": {"annotations": {annotations.MOVE: version_of(volume)}}}
        if not contains(claim, touch):
            await kube.patch(Ref.to(CLAIM, claim, unchanged=False), touch)
    raise Waiting(f"the claim {name_of(wanted)} is being bound to {name_of(volume)}")
