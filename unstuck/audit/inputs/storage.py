"""PVCs and PersistentVolumes."""

import sys
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from unstuck.audit.cache import Input, Reach, Record, identity
from unstuck.audit.scopes import NO_NAMESPACE, Scope
from unstuck.formats import annotations, stored
from unstuck.kube import prune_marks
from unstuck.kube.claims import PROTECTION, class_of, is_block, requested_size
from unstuck.kube.managed_fields import LAST_APPLIED, entries_of, is_argo_cd
from unstuck.kube.objects import (
    Json,
    annotations_of,
    byte_count,
    canonical,
    condition_of,
    dig,
    finalizers_of,
    labels_of,
    map_at,
    name_of,
    owners_of,
    parse_time,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM, VOLUME

# A PVC with one of the following labels or annotations counts as in use, even if nothing mounts it.
# These say that Helm, Argo CD or Flux deploys it. If it were deleted, they would create it again, empty.
_DECLARING_KEYS = frozenset(
    {
        "meta.helm.sh/release-name",
        "argocd.argoproj.io/tracking-id",
        "argocd.argoproj.io/instance",
        "kustomize.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/name",
    }
)
# These are the domains of systems that leave PVCs unmounted by design.
_SYSTEM_DOMAINS = (
    "cnpg.io",
    "strimzi.io",
    "kubevirt.io",
    "hub.jupyter.org",
    "velero.io",
    "volsync.backube",
    "tekton.dev",
)
_SYSTEM_KEYS = frozenset({"persistent-state-for", annotations.MOVE})  # KubeVirt, and a move that is under way
# With one of these words in its value, such a key says that the PVC must stay, or names such a system.
_KEEPING_VALUES = {
    "helm.sh/resource-policy": {"keep"},
    "argocd.argoproj.io/sync-options": {"prune=false", "delete=false", "prune=confirm", "delete=confirm"},
    "kustomize.toolkit.fluxcd.io/prune": {"disabled"},
    "app": {"containerized-data-importer"},
    "component": {"singleuser-storage"},  # JupyterHub
    "app.kubernetes.io/created-by": {"volsync"},
}


# The field managers under which a StatefulSet's controller runs, and the beginnings of those that never are one.
_SET_CONTROLLERS = ("kube-controller-manager", "k3s", "kubelite", "kruise-manager")
_TOOLS = ("kubectl", "terraform", "hashicorp", "pulumi", "helm", "rancher", "mozilla", "manager")


class Maker(Enum):
    """Who created a PVC, by its `managedFields`. A backup tool or an admission webhook can hide that."""

    SET_CONTROLLER = auto()
    TOOL = auto()
    UNKNOWN = auto()


def _creators(raw: Json) -> list[str]:
    """Access modes are required and immutable, so their manager is the one that created the PVC."""
    entries = (one for one in entries_of(raw) if "f:accessModes" in map_at(one, "fieldsV1", "f:spec"))
    return [text_at(one, "manager").lower() for one in entries]


def _maker(raw: Json, managers: list[str]) -> Maker:
    if any(one in _SET_CONTROLLERS for one in managers):
        return Maker.SET_CONTROLLER
    by_tool = LAST_APPLIED in annotations_of(raw) or any(one.startswith(_TOOLS) for one in managers)
    return Maker.TOOL if by_tool else Maker.UNKNOWN


@lru_cache(maxsize=1024)
def _key_keeps(key: str) -> bool:
    domain = "." + key.rpartition("/")[0]
    return key in _DECLARING_KEYS or key in _SYSTEM_KEYS or any(domain.endswith("." + one) for one in _SYSTEM_DOMAINS)


def _is_kept(raw: Json) -> bool:
    for marks in (labels_of(raw), annotations_of(prune_marks.unmarked(raw))):
        for key, value in marks.items():
            if _key_keeps(key):
                return True
            if key in _KEEPING_VALUES and _KEEPING_VALUES[key] & {word.strip() for word in value.lower().split(",")}:
                return True
    return bool(owners_of(raw))


@lru_cache(maxsize=4096)
def _shared(value: tuple[Any, ...]) -> tuple[Any, ...]:
    """The same tuple as before for an equal one, since the PVCs of a set have the same labels."""
    return value


@lru_cache(maxsize=1024)
def _bytes(amount: str | None) -> int:
    try:
        return byte_count(amount)
    except ValueError:
        return 0


@dataclass(frozen=True, slots=True)
class PersistentVolumeClaim(Record):
    volume: str
    size: int
    kept: bool  # it has an ownerReference or one of the labels and annotations above, or Argo CD made it
    labels: tuple[tuple[str, str], ...]
    clones: tuple[str, str] | None  # the namespace and name of the PVC that is its data source
    has_unused_since: bool  # it has that annotation, even if its value is not a time
    unused_since: float | None
    # When its `Unused` condition last changed, if that is now True, or else if it is now False.
    unmounted_at: float | None
    mounted_at: float | None
    maker: Maker
    has_data_source: bool
    phase: str
    storage_class: str | None
    requested: int
    selected_node: bool  # the scheduler has chosen a Node for its first consumer
    provisioner: str  # that which has been asked for its volume
    finalizers: tuple[str, ...]  # but for the one that every PVC has
    move: str  # the mark of the move that has made it for the time being

    @property
    def never_bound(self) -> bool:
        return self.phase == "Pending" and not self.volume

    @property
    def scopes(self) -> tuple[str, ...]:
        return (
            (self.namespace, self.clones[0]) if self.clones and self.clones[0] != self.namespace else (self.namespace,)
        )


def _claim(raw: Json) -> PersistentVolumeClaim:
    who, spec, creators = identity(raw), raw["spec"], _creators(raw)
    source = spec.get("dataSourceRef") or spec.get("dataSource") or {}
    notes, phase, storage_class = annotations_of(raw), text_at(raw, "status", "phase"), class_of(raw)
    unused_since, unused = notes.get(annotations.UNUSED_SINCE), condition_of(raw, "Unused")
    use_changed = parse_time(unused.get("lastTransitionTime")) if unused else None
    return PersistentVolumeClaim(
        *who,
        volume=spec.get("volumeName", ""),
        size=_bytes(dig(raw, "status", "capacity", "storage") or requested_size(raw)),
        # The label by which Argo CD may track a PVC is also in most selectors, so it shows nothing.
        kept=_is_kept(raw) or any(map(is_argo_cd, creators)),
        labels=_shared(tuple(map(_shared, labels_of(raw).items()))),
        clones=(source.get("namespace") or who[0], source["name"]) if source.get("kind") == CLAIM.kind else None,
        has_unused_since=unused_since is not None,
        unused_since=parse_time(unused_since) if unused_since else None,
        unmounted_at=use_changed if unused.get("status") == "True" else None,
        mounted_at=use_changed if unused.get("status") == "False" else None,
        maker=_maker(raw, creators),
        has_data_source=bool(source),
        phase=sys.intern(phase),
        storage_class=storage_class and sys.intern(storage_class),
        requested=_bytes(requested_size(raw)),
        selected_node="volume.kubernetes.io/selected-node" in notes,
        provisioner=sys.intern(notes.get("volume.kubernetes.io/storage-provisioner", "")),
        finalizers=tuple(one for one in finalizers_of(raw) if one != PROTECTION),
        move=labels_of(raw).get(annotations.MOVE, ""),
    )


@dataclass(frozen=True, slots=True)
class SetAsideMark:
    """What the checks need of a volume's `set-aside` annotation."""

    claim: str
    claim_uid: str
    at: float
    reclaim_policy: str
    name_reused: bool
    text: str
    moved_to: str  # the volume that has taken its place
    pruned: bool  # it was kept for a change, and somebody else deleted its claim

    @property
    def moved(self) -> bool:
        return bool(self.moved_to)


@dataclass(frozen=True, slots=True)
class Volume(Record):
    phase: str
    phase_since: float | None
    size: int
    claim_namespace: str
    claim: str
    claim_uid: str
    aside: SetAsideMark | None
    changing_hands: bool  # a change may be about to give it to another claim
    newer_format: str  # if a newer release wrote its `set-aside` annotation, the message that says so
    node_affinity: str  # the terms of which a Node must match one, as JSON; empty if any Node will do
    block: bool
    storage_class: str
    policy: str  # its reclaim policy, as it is now
    provisioned: bool  # a provisioner has made it, and deletes it under the policy `Delete`
    csi: bool

    @property
    def is_marked(self) -> bool:
        """Whether kube-unstuck has set it aside, or is at work on it."""
        return bool(self.aside or self.newer_format or self.changing_hands)

    @property
    def scopes(self) -> tuple[Scope, ...]:
        return (self.claim_namespace or NO_NAMESPACE,)


def _volume(raw: Json) -> Volume:
    aside, newer_format, claim = None, "", map_at(raw, "spec", "claimRef")
    terms = dig(raw, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
    phase, phase_since = text_at(raw, "status", "phase"), parse_time(dig(raw, "status", "lastPhaseTransitionTime"))
    changing_hands = annotations.RECLAIM_POLICY in annotations_of(raw)
    try:
        if (record := stored.set_aside_of(raw)) and (at := parse_time(record.at)) is not None:
            at = max(at, phase_since or 0) if record.kept else at  # its claim may have stayed for months
            changing_hands = changing_hands or bool(record.kept and record.kept.state is stored.Keeping.OPEN)
            text = annotations_of(raw).get(annotations.SET_ASIDE) or annotations_of(raw)[annotations.KEPT]
            aside = SetAsideMark(
                name_of(record.claim),
                uid_of(record.claim),
                at,
                record.reclaim_policy,
                record.name_reused,
                text,
                record.moved_to or "",
                bool(record.kept),
            )
            claim = claim or {"namespace": text_at(record.claim, "metadata", "namespace")}
    except stored.NewerFormat as error:
        newer_format = str(error)
    return Volume(
        *identity(raw),
        phase=sys.intern(phase),
        phase_since=phase_since,
        size=_bytes(dig(raw, "spec", "capacity", "storage")),
        claim_namespace=sys.intern(claim.get("namespace", "")),
        claim=claim.get("name", ""),
        claim_uid=claim.get("uid", ""),
        aside=aside,
        changing_hands=changing_hands,
        newer_format=newer_format,
        node_affinity=sys.intern(canonical(terms)) if terms else "",
        block=is_block(raw),
        storage_class=sys.intern(class_of(raw) or ""),
        policy=sys.intern(text_at(raw, "spec", stored.POLICY)),
        provisioned="pv.kubernetes.io/provisioned-by" in annotations_of(raw),
        csi=bool(dig(raw, "spec", "csi")),
    )


# PVCs are read in every namespace, because a PVC in one can clone a PVC in another.
CLAIMS = Input(CLAIM, _claim, Reach.CLUSTER_IF_ALLOWED)
VOLUMES = Input(VOLUME, _volume, Reach.CLUSTER)
