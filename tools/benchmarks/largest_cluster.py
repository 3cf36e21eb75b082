"""A cluster of the largest size that Kubernetes supports, with objects as its controllers and kubelets leave them."""

from collections.abc import Iterator

from tools.benchmarks import load
from tools.benchmarks.stamping import stamp, uid_for
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.kube import resources
from unstuck.kube.objects import Json, union
from unstuck.kube.resources import CLAIM, DEPLOYMENT, POD, REPLICA_SET, STATEFUL_SET, Resource

NODES, PODS, CLAIMS, NAMESPACES = 5_000, 150_000, 30_000, 500
_REPLICAS, _DEPLOYMENTS = 5, 4_000
ORPHANS = CLAIMS // 100
_SETS = CLAIMS // _REPLICAS
_GONE = ORPHANS // _REPLICAS  # the first sets, of which only the claims are left
IN_WORDS = (
    f"{PODS:,} pods, {NODES:,} Nodes, {CLAIMS:,} claims ({ORPHANS} orphaned), volumes and attachments, and "
    f"{_SETS - _GONE + _DEPLOYMENTS:,} workloads with a Service each, in {NAMESPACES} namespaces"
)

# What differs from one copy to the next. A replica's ordinal is the z.
_TEAM, _SET, _REPLICA, _WEB, _SERIAL, _NODE = "team-nnn", "db-ssss", "db-ssss-z", "web-wwww", "zzzzzz", "node-mmmm"
_CLAIM, _UID, _TIME = f"data-{_REPLICA}", "uuuuuuuu-uuuu-uuuu-uuuu-uuuuuuuuuuuu", "2026-01-01T00:00:00Z"


def namespace(number: int) -> str:
    return f"team-{number % NAMESPACES:03}"


def fill(cluster: Cluster) -> None:
    for name in (_TEAM, *map(namespace, range(NAMESPACES))):
        cluster.api.namespace(name)
    cluster.controllers.kill()
    nodes = ({_NODE: f"node-{number:04}"} for number in range(NODES))
    stamp(cluster, resources.NODE, load.node(_NODE) | {"status": _node_status()}, nodes)
    _fill_sets(cluster)
    _fill_deployments(cluster)


def _fill_sets(cluster: Cluster) -> None:
    def replicas(first_set: int, uid_of: Resource) -> Iterator[dict[str, str]]:
        for number in range(first_set * _REPLICAS, CLAIMS):
            where, name = namespace(number // _REPLICAS), f"db-{number // _REPLICAS:04}"
            replica, node = f"{name}-{number % _REPLICAS}", f"node-{number % NODES:04}"
            uid = uid_for(uid_of, where, f"data-{replica}" if uid_of is CLAIM else name)
            yield {_TEAM: where, _REPLICA: replica, _SET: name, _NODE: node, _UID: uid}

    marks = {"labels": {"app.kubernetes.io/instance": _SET}, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = union(load.bound_claim(_TEAM, _CLAIM), {"metadata": marks})
    volume = union(load.volume(_TEAM, _CLAIM), {"spec": {"claimRef": {"uid": _UID}}, "status": {"phase": "Bound"}})
    stamp(cluster, CLAIM, _in_team(claim), replicas(0, CLAIM))
    stamp(cluster, resources.VOLUME, volume, replicas(0, CLAIM))
    stamp(cluster, resources.ATTACHMENT, load.attachment(_TEAM, _CLAIM, _NODE), replicas(0, CLAIM))
    stamp(cluster, POD, _running_pod(_REPLICA, _CLAIM, STATEFUL_SET, _SET), replicas(_GONE, STATEFUL_SET))
    sets = [{_TEAM: namespace(number), _SET: f"db-{number:04}"} for number in range(_GONE, _SETS)]
    stamp(cluster, STATEFUL_SET, _in_team(load.statefulset(_SET, "1Gi", _REPLICAS)), sets)
    _fill_services(cluster, _SET, sets)


def _fill_deployments(cluster: Cluster) -> None:
    webs = [{_TEAM: namespace(number), _WEB: f"web-{number:04}"} for number in range(_DEPLOYMENTS)]
    for resource in (DEPLOYMENT, REPLICA_SET):
        stamp(cluster, resource, _in_team(load.workload("Deployment", _WEB, 30) | {"kind": resource.kind}), webs)
    _fill_services(cluster, _WEB, webs)

    def pods() -> Iterator[dict[str, str]]:
        for number in range(PODS - CLAIMS + ORPHANS):
            web = webs[number % _DEPLOYMENTS]
            owner = uid_for(REPLICA_SET, web[_TEAM], web[_WEB])
            yield web | {_SERIAL: f"{number:06}", _NODE: f"node-{number % NODES:04}", _UID: owner}

    stamp(cluster, POD, _running_pod(f"{_WEB}-7c9d5f6b48-{_SERIAL}", None, REPLICA_SET, _WEB), pods())


def _fill_services(cluster: Cluster, name: str, copies: list[dict[str, str]]) -> None:
    stamp(cluster, resources.SERVICE, _in_team(load.service(name)), copies)
    stamp(cluster, resources.ENDPOINT_SLICE, _in_team(load.endpoint_slice(name)), copies)


def _in_team(obj: Json) -> Json:
    return union(obj, {"metadata": {"namespace": _TEAM}})


def _running_pod(name: str, claim: str | None, kind: Resource, owner: str) -> Json:
    owners = [{"apiVersion": kind.api_version, "kind": kind.kind, "name": owner, "uid": _UID, "controller": True}]
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    container = {
        "name": "db",
        "image": "postgres:16.4",
        "imageID": f"registry.example.com/postgres@sha256:{'5e' * 32}",
        "containerID": f"containerd://{'c4' * 32}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": _TIME}},
    }
    status = {
        "phase": "Running",
        "conditions": [{"type": one, "status": "True", "lastTransitionTime": _TIME} for one in conditions],
        "containerStatuses": [container],
        "hostIP": "192.0.2.1",
        "podIP": "198.51.100.1",
        "startTime": _TIME,
    }
    more = {"metadata": {"ownerReferences": owners}, "spec": {"nodeName": _NODE}, "status": status}
    return _in_team(union(load.pod(name, claim), more))


def _node_status() -> Json:
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    room = {"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "200Gi"}
    names = (f"registry.example.com/team/image-{number}" for number in range(25))
    return {
        "conditions": [{"type": kind, "status": state, "lastHeartbeatTime": _TIME} for kind, state in states.items()],
        "capacity": room,
        "allocatable": room,
        "images": [{"names": [f"{name}@sha256:{'5e' * 32}", f"{name}:1.0"], "sizeBytes": 10**8} for name in names],
    }
