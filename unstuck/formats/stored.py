"""The formats that are stored in annotations. Every later release must be able to open them.

Each format has a version of its own, which is the default of its field `version`. A field that an older release may
safely ignore can be added without raising it. One whose default is UNSET is not written unless it has a value.
"""

from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from typing import TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.kube.objects import (
    TEMPLATE,
    TEMPLATE_LABELS,
    Json,
    annotations_of,
    canonical,
    labels_of,
    name_of,
    namespace_of,
    text_at,
    uid_of,
    with_annotation,
    with_value,
)

POLICY = "persistentVolumeReclaimPolicy"
_OF_ITS_LAST_MOMENTS = (
    annotations.UNUSED_SINCE,
    annotations.RENAMING,
    annotations.HELD,
    annotations.ALIVE,
    annotations.PENDING,
    annotations.ACCEPT,
    annotations.PAUSED,
    annotations.CANCEL,
)
# /validate selects these by a label, which costs an ordinary update nothing. Without it, a change is unchecked.
_LABELLED_WHILE_PENDING = ("PersistentVolumeClaim", "Job", "Service")
NOT_PENDING: Json = {"metadata": {part: {annotations.PENDING: None} for part in ("annotations", "labels")}}  # a patch
FINISH = "finish"  # the step that follows the last one of any table


class NewerFormat(UnstuckError):
    """A later release wrote this, so it is reported and left as it is."""


class Stored(msgspec.Struct, kw_only=True, rename="camel"):
    version: int = 1


class Pending(Stored, kw_only=True):
    """A change that was admitted and is still to be made."""

    version: int = 1
    uid: str
    fields: Json  # the wanted value of each immutable spec field that differs; null removes it
    changes: list[str] = []
    accepted: list[str] = []
    manager: str = ""
    template: Json | None = None  # the pod template, if it is deferred until the recreate
    labels: Json | None = None  # or only its labels
    base: str = ""  # a digest of what the live object has in place of the part that is deferred
    moves: list[str] | UnsetType = UNSET  # the claim templates whose data may be moved
    leaves: list[str] | UnsetType = UNSET  # the claim templates and plain claims that the workload stops mounting
    requester: str | UnsetType = UNSET  # as the API server named them
    at: str | UnsetType = UNSET  # when it was asked for, which tells it from the same change asked for again

    def applied_to(self, live: Json, frozen: Iterable[str]) -> Json:
        """The workload as it was asked for. Anyone may have written the annotation, so only `frozen` fields count."""
        wanted = with_annotation(live, annotations.PENDING, None)
        for key in frozen:
            if key in self.fields:
                wanted = with_value(wanted, ("spec", key), self.fields[key])
        if self.template is not None:
            return with_value(wanted, TEMPLATE, self.template)
        return wanted if self.labels is None else with_value(wanted, TEMPLATE_LABELS, self.labels)


class Previous(Stored, kw_only=True):
    """What a rollback returns to."""

    version: int = 1
    fields: str  # a digest of the immutable fields before the last change
    at: str
    replaced: str = ""  # the UID of the object that this one was made from
    moved: list[str] | UnsetType = UNSET  # the claim templates whose data that change could move
    # Whether the `leave-data` that git has on the workload has been used. If this is not recorded, it may have been.
    spent: bool | UnsetType = UNSET


class Keeping(StrEnum):
    OPEN = "open"  # the change has not ended
    PARKED = "parked"  # the workload was deleted before it had
    LEFT = "left"  # the workload no longer mounts the claim


class Kept(msgspec.Struct, rename="camel"):
    """That a volume was put on `Retain` in case its PVC is pruned. It is set aside only if that happens."""

    kind: str  # of the workload whose change this is for
    name: str
    state: Keeping
    names: list[str] = []  # that the PVC has, had or is to have
    goes_with_workload: bool = False  # by the workload's retention policy
    admitted_on: str = ""  # the resourceVersion of the workload that the update was made to


class SetAside(Stored, kw_only=True):
    """On a PersistentVolume: the PVC that was removed from it, and all that is needed to restore that PVC."""

    version: int = 1
    claim: Json
    at: str
    reclaim_policy: str
    name_reused: bool = False
    moved_to: str | UnsetType = UNSET  # the volume that has taken its place, with a copy of its data
    kept: Kept | UnsetType = UNSET


S = TypeVar("S", bound=Stored)


def encode(value: Stored) -> str:
    return canonical(value)


@cache
def newest_version(kind: type[Stored]) -> int:
    version: int = next(field.default for field in msgspec.structs.fields(kind) if field.name == "version")
    return version


def check_version(what: str, version: int, newest: int) -> None:
    if version > newest:
        raise NewerFormat(f"{what} has format version {version}, and this release reads up to {newest}")


def decode(kind: type[S], text: str | bytes | None, what: str) -> S | None:
    """None for what is missing or is not in this format at all."""
    if not text:
        return None
    try:
        check_version(what, msgspec.json.decode(text, type=Stored).version, newest_version(kind))
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError):
        return None


def _annotation(kind: type[S], obj: Json, key: str) -> S | None:
    return decode(kind, annotations_of(obj).get(key), f"the annotation {key}")


def pending_of(workload: Json) -> Pending | None:
    """A copy on another object, such as one restored from a backup, is void. So is one that lacks its label."""
    if workload.get("kind") in _LABELLED_WHILE_PENDING and annotations.PENDING not in labels_of(workload):
        return None
    pending = _annotation(Pending, workload, annotations.PENDING)
    return pending if pending and pending.uid == uid_of(workload) else None


def labelled(obj: Json) -> Json:
    """With the label `pending` if and only if its kind needs one, and it has that annotation."""
    needs = obj.get("kind") in _LABELLED_WHILE_PENDING and annotations.PENDING in annotations_of(obj)
    if needs == (annotations.PENDING in labels_of(obj)):
        return obj
    return with_value(obj, ("metadata", "labels", annotations.PENDING), "true" if needs else None)


def previous_of(workload: Json) -> Previous | None:
    return _annotation(Previous, workload, annotations.PREVIOUS)


def set_aside_of(volume: Json) -> SetAside | None:
    """A volume that is kept is set aside from the moment that its PVC has gone, whether or not an auditor runs."""
    record = record_on(volume)
    return None if record and record.kept and text_at(volume, "status", "phase") == "Bound" else record


def record_on(volume: Json) -> SetAside | None:
    return _annotation(SetAside, volume, annotations.SET_ASIDE) or _annotation(SetAside, volume, annotations.KEPT)


def has_record(volume: Json) -> bool:
    return not annotations_of(volume).keys().isdisjoint((annotations.SET_ASIDE, annotations.KEPT))


def put_back(policy: str) -> Json:
    """The merge patch that takes all that is ours off a volume, and gives it this reclaim policy."""
    notes = annotations.NO_RECORD | {annotations.RECLAIM_POLICY: None}
    return {"metadata": {"annotations": notes, "labels": {annotations.RETAINED: None}}, "spec": {POLICY: policy}}


def saved_claim(claim: Json) -> Json:
    """What `restore` needs of a PVC. With the PV controller's annotations, a restored PVC would be Lost at once."""
    notes = {
        key: value
        for key, value in annotations_of(claim).items()
        if not key.startswith("pv.kubernetes.io/") and key not in _OF_ITS_LAST_MOMENTS
    }
    names = {"namespace": namespace_of(claim), "name": name_of(claim), "uid": uid_of(claim)}
    labels = {key: value for key, value in labels_of(claim).items() if key not in _OF_ITS_LAST_MOMENTS}
    return {"metadata": {**names, "labels": labels, "annotations": notes}, "spec": claim["spec"]}
