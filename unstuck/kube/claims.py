"""What a PVC asks for, and which volume it has or is waiting for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from unstuck.formats import annotations
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    dig,
    has_finished,
    labels_of,
    name_of,
    owners_of,
    quantity,
    text_at,
    uid_of,
)
from unstuck.text import kubectl_patch

PROTECTION = "kubernetes.io/pvc-protection"  # the finalizer that every PVC has
ONE_POD = "ReadWriteOncePod"
# The old way to name a class. It still wins over the field, and cannot change on a claim.
CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
SELECTED_NODE = "volume.kubernetes.io/selected-node"  # tells the provisioner where the volume is needed
DATA_SOURCES = ("dataSource", "dataSourceRef")
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


def volume_of(claim: Json | None) -> str:
    return text_at(claim, "spec", "volumeName")


def selected_node(claim: Json) -> str:
    return str(annotations_of(claim).get(SELECTED_NODE, ""))


def is_reservation(claim: Json) -> bool:
    """Whether it was made to keep a name free, and the auditor is not through with it."""
    return annotations.RENAMED_FROM in annotations_of(claim) and annotations.MOVE in labels_of(claim)


def is_reserved(claim: Json) -> bool:
    """Whether it only keeps a new name free, until its replica's volume is bound to it."""
    return annotations.RENAMED_FROM in annotations_of(claim) and text_at(claim, "status", "phase") != "Bound"


def origin_of(claim: Json) -> str:
    """The claim that has this one's volume now."""
    return str(annotations_of(claim)[annotations.RENAMED_FROM]) if is_reserved(claim) else name_of(claim)


def belongs_to(volume: Json, claim: Json) -> bool:
    return bool(claim) and text_at(volume, "spec", "claimRef", "uid") == uid_of(claim)


def command_to_retain(volume: str) -> str:
    return kubectl_patch("", "pv", volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})


def is_scaled_away(claim: Json) -> bool:
    """Under `whenScaled: Delete`, a claim goes with the pod that has come to own it."""
    return any(owner.get("kind") == "Pod" for owner in owners_of(claim))


def is_released(volume: Json) -> bool:
    return text_at(volume, "status", "phase") == "Released"


def requested_size(claim: Json) -> Any:
    return dig(claim, "spec", "resources", "requests", "storage")


def access_modes(claim: Json) -> set[str]:
    return set(dig(claim, "spec", "accessModes") or ())


def class_of(claim: Json) -> str | None:
    """None asks for the default class, and "" for no class."""
    found: str | None = annotations_of(claim).get(CLASS_ANNOTATION, dig(claim, "spec", "storageClassName"))
    return found


def is_block(claim: Json) -> bool:
    return text_at(claim, "spec", "volumeMode") == "Block"


@dataclass(frozen=True, slots=True)
class Claim:
    name: str
    size: int  # the larger of what it asks for and what it has, in thousandths
    storage_class: str | None
    bound: bool
    may_hold_data: bool
    capacity: int | None = None  # what it has, if that is less than it asks for

    @classmethod
    def of(cls, raw: Json) -> "Claim":
        phase = text_at(raw, "status", "phase")
        asks, has = quantity(requested_size(raw)), quantity(dig(raw, "status", "capacity", "storage"))
        return cls(
            name_of(raw),
            max(asks, has),
            class_of(raw),
            bound=phase == "Bound",
            may_hold_data=phase != "Pending"
            or BIND_COMPLETED in annotations_of(raw)
            or any(dig(raw, "spec", key) for key in ("volumeName", *DATA_SOURCES)),
            capacity=has if 0 < has < asks else None,
        )


@dataclass(frozen=True, slots=True)
class StorageClasses:
    expanding: frozenset[str]
    default: str | None

    @classmethod
    def of(cls, classes: list[Json]) -> "StorageClasses":
        defaults = [one for one in classes if any(annotations_of(one).get(key) == "true" for key in _DEFAULT_CLASS)]
        # Of several defaults, Kubernetes takes the newest.
        newest = max(defaults, key=lambda one: text_at(one, "metadata", "creationTimestamp"), default=None)
        expanding = frozenset(name_of(one) for one in classes if one.get("allowVolumeExpansion"))
        return cls(expanding, name_of(newest) if newest else None)


def claims_used_by(pod: Json) -> set[str]:
    """Those of a mover do not count."""
    return set() if annotations.MOVE in labels_of(pod) else set(claims_named_by(pod))


def shared_with(claim: str, pods: Iterable[Json]) -> Iterator[str]:
    for pod in pods:
        if not has_finished(pod) and claim in claims_used_by(pod):
            yield f"the pod {name_of(pod)} mounts the claim {claim} too, and could write to it during the move"


def has_never_bound(claim: Json) -> bool:
    """And has no data source that may have begun to fill a volume for it."""
    is_pending = text_at(claim, "status", "phase") == "Pending" and BIND_COMPLETED not in annotations_of(claim)
    return is_pending and not any(dig(claim, "spec", key) for key in DATA_SOURCES)


def is_of_the_binding(annotation: str) -> bool:
    """Whether the cluster has put it on a claim, for the volume that this has or is to get."""
    domains = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/")
    return annotation.startswith(domains) and annotation != CLASS_ANNOTATION
