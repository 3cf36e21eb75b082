"""Which volume a PVC has, or is waiting for."""

from unstuck.formats import annotations
from unstuck.kube.objects import Json, annotations_of, labels_of, name_of, owners_of, text_at, uid_of

PROTECTION = "kubernetes.io/pvc-protection"  # the finalizer that every PVC has


def volume_of(claim: Json | None) -> str:
    return text_at(claim, "spec", "volumeName")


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


def is_scaled_away(claim: Json) -> bool:
    """Under `whenScaled: Delete`, a claim goes with the pod that has come to own it."""
    return any(owner.get("kind") == "Pod" for owner in owners_of(claim))


def is_released(volume: Json) -> bool:
    return text_at(volume, "status", "phase") == "Released"
