"""Pods and the workloads that create them, as far as they bear on PVCs, hooks and pending changes."""

from contextlib import suppress
from dataclasses import dataclass

from unstuck.audit.cache import Input, Record, identity
from unstuck.audit.moments import POD_END_FIELDS, end_of_pod
from unstuck.formats import annotations, stored
from unstuck.kube import resources
from unstuck.kube.objects import (
    Json,
    annotations_of,
    condition_of,
    digest,
    finalizers_of,
    has_finished,
    is_deleting,
    labels_of,
    map_at,
    maps_at,
    name_of,
    parse_time,
    text_at,
)
from unstuck.kube.statefulset import FROZEN, templates_by_name

# Argo CD runs Helm's hooks as its own, unless the object has an Argo CD hook as well.
_HELM_POST_HOOKS = frozenset({"post-install", "post-upgrade"})


def _claims_in(pod_spec: Json, pod: str = "") -> tuple[str, ...]:
    names = []
    for volume in pod_spec.get("volumes") or ():
        if "persistentVolumeClaim" in volume:
            names.append(text_at(volume, "persistentVolumeClaim", "claimName"))
        elif pod and "ephemeral" in volume:
            names.append(f"{pod}-{volume['name']}")
    return tuple(names)


@dataclass(frozen=True, slots=True)
class Pod(Record):
    finished: bool
    claims: tuple[str, ...]
    held: bool = False  # by a move
    scheduled: bool = True
    gated: bool = False  # the scheduler is not to look at it yet
    ended: float | None = None


def _pod(raw: Json) -> Pod | None:
    finished = has_finished(raw)
    claims = _claims_in(raw["spec"], name_of(raw))
    held = is_deleting(raw) and annotations.MOVE in finalizers_of(raw)
    # No check that reads this input cares about a running pod with no PVC, and leaving those out saves memory.
    if not (finished or claims):
        return None
    spec = raw["spec"]
    scheduled, gated = bool(spec.get("nodeName")), bool(spec.get("schedulingGates"))
    return Pod(*identity(raw), finished, claims, held, scheduled, gated, end_of_pod(raw))


@dataclass(frozen=True, slots=True)
class Workload(Record):
    claims: tuple[str, ...]


def _workloads(resource: resources.Resource, *pod_spec: str) -> Input[Workload]:
    def compact(raw: Json) -> Workload | None:
        claims = _claims_in(map_at(raw, *pod_spec))
        if annotations.PENDING in annotations_of(raw) and (pending := _pending(raw)[0]):
            claims += tuple(_deferred_claims(pending.applied_to(raw, ())))
        return Workload(*identity(raw), claims) if claims else None

    return Input(resource, compact)


@dataclass(frozen=True, slots=True)
class Job(Workload):
    active: bool
    ended: float | None
    post_sync: bool
    hook_of_release: str


def _job(raw: Json) -> Job:
    notes, labels = annotations_of(raw), labels_of(raw)
    argo, helm = (
        {word.strip() for word in notes.get(key, "").split(",")} - {""}
        for key in ("argocd.argoproj.io/hook", "helm.sh/hook")
    )
    release = (
        notes.get("meta.helm.sh/release-name") or labels.get("app.kubernetes.io/instance") or labels.get("release", "")
    )
    ends = (condition_of(raw, kind) for kind in ("Complete", "Failed"))
    end = next((one for one in ends if one.get("status") == "True"), {})
    return Job(
        *identity(raw),
        claims=_claims_in(map_at(raw, "spec", "template", "spec")),
        active=not end,
        ended=parse_time(end.get("lastTransitionTime")),
        post_sync="PostSync" in argo if argo else bool(helm & _HELM_POST_HOOKS),
        hook_of_release=release if helm else "",
    )


@dataclass(frozen=True, slots=True)
class StatefulSet(Workload):
    templates: tuple[str, ...]
    pending: str  # a digest of the annotation; empty if no change is pending
    orders: str = ""


def _pending(raw: Json) -> tuple[stored.Pending | None, str]:
    """The pending change if it can be read, and a digest of the annotation unless that is void."""
    pending = None
    with suppress(stored.NewerFormat):
        if not (pending := stored.pending_of(raw)):
            return None, ""
    return pending, digest(annotations_of(raw)[annotations.PENDING])


@dataclass(frozen=True, slots=True)
class Changing(Record):
    pending: str  # a digest of the annotation
    orders: str = ""


def _orders(raw: Json) -> str:
    """It changes with each pause, continue and cancel."""
    notes = annotations_of(raw)
    return f"{notes.get(annotations.PAUSED, '')}{notes.get(annotations.CANCEL, '')}"


def with_pending_change(resource: resources.Resource) -> Input[Changing]:
    def compact(raw: Json) -> Changing | None:
        pending = _pending(raw | {"kind": resource.kind})[1]
        return Changing(*identity(raw), pending, _orders(raw)) if pending or _orders(raw) else None

    return Input(resource, compact, metadata_only=True)


def _stateful_set(raw: Json) -> StatefulSet:
    pending, its_digest = _pending(raw)
    versions = [raw, pending.applied_to(raw, FROZEN)] if pending else [raw]
    return StatefulSet(
        *identity(raw),
        claims=tuple(name for one in versions for name in _deferred_claims(one)),
        templates=tuple({name: None for one in versions for name in templates_by_name(one)}),
        pending=its_digest,
        orders=_orders(raw),
    )


def _deferred_claims(workload: Json) -> list[str]:
    """A deferred template has not been through the API server's validation, so nothing in it is taken on trust."""
    volumes = maps_at(workload, "spec", "template", "spec", "volumes")
    return [name for volume in volumes if (name := text_at(volume, "persistentVolumeClaim", "claimName"))]


PODS = Input(resources.POD, _pod, reads=("spec.volumes", "spec.nodeName", "spec.schedulingGates", *POD_END_FIELDS))
JOBS = Input(resources.JOB, _job)
STATEFUL_SETS = Input(resources.STATEFUL_SET, _stateful_set)
OTHER_WORKLOADS = (
    _workloads(resources.DEPLOYMENT, "spec", "template", "spec"),
    _workloads(resources.REPLICA_SET, "spec", "template", "spec"),
    _workloads(resources.DAEMON_SET, "spec", "template", "spec"),
    _workloads(resources.CRON_JOB, "spec", "jobTemplate", "spec", "template", "spec"),
)
