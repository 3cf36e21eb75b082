"""Namespaces, Nodes and Argo CD's Applications."""

import sys
from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, Record, identity
from unstuck.audit.findings import Fix, Patch
from unstuck.audit.scopes import NO_NAMESPACE, OnNode, Scope
from unstuck.kube import topology
from unstuck.kube.objects import Json, labels_of, map_at, maps_at, parse_time, text_at
from unstuck.kube.resources import APPLICATION, NAMESPACE, NODE, Ref

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_FINISHED_PHASES = ("Succeeded", "Failed", "Error")
_WORKLOADS = ("StatefulSet", "Deployment", "DaemonSet", "PersistentVolumeClaim")
_THIS_CLUSTER = (("https://kubernetes.default.svc", ""), ("", "in-cluster"))  # a destination's server and name


@dataclass(frozen=True, slots=True)
class Namespace(Record):
    @property
    def scopes(self) -> tuple[str, ...]:
        return (self.name,)


@dataclass(frozen=True, slots=True)
class Node(Record):
    @property
    def scopes(self) -> tuple[Scope, ...]:
        return (OnNode(self.name),)


@dataclass(frozen=True, slots=True)
class NodeState(Node):
    ready: bool
    cordoned: bool
    out_of_service: bool
    labels: tuple[str, ...]  # each as `key=value`, since most Nodes can then share them


def _node_state(raw: Json) -> NodeState:
    return NodeState(
        *identity(raw),
        ready=topology.is_ready(raw),
        cordoned=topology.is_cordoned(raw),
        out_of_service=any(taint["key"] == OUT_OF_SERVICE for taint in maps_at(raw, "spec", "taints")),
        labels=tuple(sys.intern(f"{key}={value}") for key, value in labels_of(raw).items()),
    )


@dataclass(frozen=True, slots=True)
class Application(Record):
    destination: str
    in_this_cluster: bool
    namespaces: frozenset[str]  # its destination, and those of its resources and hooks
    phase: str
    syncing: bool
    sync_requested: bool  # until the sync starts, Argo CD may show no phase at all
    failing: bool  # an attempt has failed, but the phase stays `Running` until the retries are spent
    moved_on: bool  # it is in sync at another revision than that of its last sync
    started: float | None
    finished: float | None
    past_pre_sync: bool  # its sync is under way, and one of its PreSync hooks has succeeded
    pre_sync_jobs: frozenset[tuple[str, str]]
    workloads: frozenset[tuple[str, str, str]]  # the kind, namespace and name of each that it syncs
    applied: frozenset[tuple[str, str, str]]  # those that the newest attempt at a sync has got to

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """A hook may have taken a lock in any namespace."""
        return (*self.namespaces, NO_NAMESPACE) if self.past_pre_sync else tuple(self.namespaces)


def deploys_to_this_cluster(application: Json) -> bool:
    """False also for this cluster under another name or address, which only Argo CD's own Secrets could reveal."""
    destination = map_at(application, "spec", "destination")
    return (text_at(destination, "server").rstrip("/"), text_at(destination, "name")) in _THIS_CLUSTER


def revisions_of(status: Json) -> str:
    """One for each of an Application's sources."""
    several = status.get("revisions")
    return ",".join(map(str, several)) if several and isinstance(several, list) else text_at(status, "revision")


def running_in_sync(application: Json) -> list[Json]:
    """The resources and hooks that a sync to this cluster waits for, each with its namespace."""
    state, default = (
        map_at(application, "status", "operationState"),
        text_at(application, "spec", "destination", "namespace"),
    )
    # With `finishedAt`, the attempt is over and a retry waits. Its hooks are then made afresh.
    is_waiting = application.get("operation") and state.get("phase") == "Running" and not state.get("finishedAt")
    results = maps_at(state, "syncResult", "resources") if is_waiting and deploys_to_this_cluster(application) else []
    return [
        one | {"namespace": text_at(one, "namespace") or default}
        for one in results
        if one.get("hookPhase") == "Running"
    ]


def ending_the_sync(application: Ref) -> Fix:
    end = Patch(application, {"status": {"operationState": {"phase": "Terminating"}}})
    return Fix("ended the sync, as `argocd app terminate-op` does", (end,))


def _application(raw: Json) -> Application:
    state, destination = map_at(raw, "status", "operationState"), text_at(raw, "spec", "destination", "namespace")
    synced, status = maps_at(state, "syncResult", "resources"), map_at(raw, "status", "sync")
    known = [*maps_at(raw, "status", "resources"), *synced]
    pre_sync = [resource for resource in synced if resource.get("hookType") == "PreSync"]

    def names(resources: list[Json], kind: str) -> frozenset[tuple[str, str]]:
        return frozenset(
            (text_at(r, "namespace") or destination, text_at(r, "name")) for r in resources if r.get("kind") == kind
        )

    def workloads(resources: list[Json]) -> frozenset[tuple[str, str, str]]:
        return frozenset((kind, *key) for kind in _WORKLOADS for key in names(resources, kind))

    # `finishedAt` does not show that a sync is over, because Argo CD also sets it while a retry waits.
    syncing = bool(state) and state.get("phase") not in _FINISHED_PHASES
    return Application(
        *identity(raw),
        destination=destination,
        in_this_cluster=deploys_to_this_cluster(raw),
        namespaces=frozenset({destination, *(text_at(r, "namespace") or destination for r in known)}),
        phase=text_at(state, "phase"),
        syncing=syncing,
        sync_requested=bool(raw.get("operation")),
        failing=syncing and (bool(state.get("finishedAt")) or any(r.get("status") == "SyncFailed" for r in synced)),
        moved_on=status.get("status") == "Synced" and revisions_of(status) != revisions_of(map_at(state, "syncResult")),
        started=parse_time(state.get("startedAt")),
        finished=parse_time(state.get("finishedAt")),
        past_pre_sync=syncing and any(hook.get("hookPhase") == "Succeeded" for hook in pre_sync),
        pre_sync_jobs=names(pre_sync, "Job"),
        workloads=workloads(known),
        applied=workloads(synced),
    )


NAMESPACES = Input(NAMESPACE, lambda raw: Namespace(*identity(raw)), Reach.THE_NAMESPACE_ITSELF, metadata_only=True)
NODES = Input(NODE, lambda raw: Node(*identity(raw)), Reach.CLUSTER, metadata_only=True, reads=())
NODE_STATES = Input(NODE, _node_state, Reach.CLUSTER, reads=("spec.taints", "spec.unschedulable", "status.conditions"))
APPLICATIONS = Input(APPLICATION, _application, Reach.CLUSTER, custom=True)
