"""A cluster of 30,000 claims in which a storage class is being retired, and the records that a month of that leaves."""

import time

from tools.benchmarks import load
from tools.benchmarks.stamping import stamp, uid_for
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.formats import annotations, stored
from unstuck.history import record as records
from unstuck.history import writing
from unstuck.history.record import ChangeRecord, Phase, ReplicaRecord, Spec, Status, Type, VolumeLeft
from unstuck.kube.client import each
from unstuck.kube.objects import TEMPLATE, Json, format_time, union, with_annotation, with_value
from unstuck.kube.resources import CLAIM, DEPLOYMENT, STATEFUL_SET, VOLUME, Ref

CLAIMS, OLD_VOLUMES, QUEUED_CLAIMS, RECORDS = 30_000, 600, 200, 10_000
_NAMESPACES, _REPLICAS, _DEPLOYMENTS, _BUSY_NAMESPACES, _NAMESPACES_WITH_RECORDS = 500, 5, 2_000, 6, 20
_SETS, _QUEUED = (CLAIMS - _DEPLOYMENTS) // _REPLICAS, QUEUED_CLAIMS // _REPLICAS
IN_WORDS = (
    f"{CLAIMS:,} claims with their volumes, {_SETS:,} StatefulSets and {_DEPLOYMENTS:,} Deployments in {_NAMESPACES} "
    f"namespaces; {OLD_VOLUMES} old volumes, and {_QUEUED} moves pending in {_BUSY_NAMESPACES} namespaces"
)

# What differs from one copy to the next. A replica's ordinal is the z.
_TEAM, _SET, _REPLICA, _WEB = "team-nnn", "db-ssss", "db-ssss-z", "web-wwww"
_UID, _OLD_UID = "uuuuuuuu-uuuu-uuuu-uuuu-uuuuuuuuuuuu", "oooooooo-oooo-oooo-oooo-oooooooooooo"
_DRIVER = "disks.example.com"


def _namespace(number: int) -> str:
    return f"team-{number % _NAMESPACES:03}"


def fill(cluster: Cluster) -> None:
    for name in (_TEAM, *map(_namespace, range(_NAMESPACES))):
        cluster.api.namespace(name)
    cluster.controllers.kill()
    sets = [{_TEAM: _namespace(number), _SET: f"db-{number:04}"} for number in range(_SETS)]
    webs = [{_TEAM: _namespace(number), _WEB: f"web-{number:04}"} for number in range(_DEPLOYMENTS)]
    replicas = [{_REPLICA: f"{one[_SET]}-{ordinal}"} | one for one in sets for ordinal in range(_REPLICAS)]
    of_sets = [one | {_UID: uid_for(CLAIM, one[_TEAM], f"data-{one[_REPLICA]}")} for one in replicas]
    plain = [one | {_UID: uid_for(CLAIM, one[_TEAM], one[_WEB])} for one in webs]

    moved = (one | {_OLD_UID: uid_for(VOLUME, "", one[_UID])} for one in of_sets[-OLD_VOLUMES:])
    stamp(cluster, VOLUME, _old_volume(f"data-{_REPLICA}"), moved)
    stamp(cluster, VOLUME, _volume(f"data-{_REPLICA}", _UID), of_sets)
    stamp(cluster, VOLUME, _volume(_WEB, _UID), plain)
    stamp(cluster, CLAIM, _claim(f"data-{_REPLICA}"), of_sets)
    stamp(cluster, CLAIM, _in_release(_claim(_WEB), _WEB), plain)
    stamp(cluster, STATEFUL_SET, _in_release(load.statefulset(_SET, "1Gi", _REPLICAS), _SET), sets)
    mounts = [{"name": "data", "persistentVolumeClaim": {"claimName": _WEB}}]
    deployment = with_value(load.workload("Deployment", _WEB, 1), (*TEMPLATE, "spec", "volumes"), mounts)
    stamp(cluster, DEPLOYMENT, _in_release(deployment, _WEB), webs)
    for one in [one for one in sets if one[_TEAM] < _namespace(_BUSY_NAMESPACES)][:_QUEUED]:
        uid = uid_for(STATEFUL_SET, one[_TEAM], one[_SET])
        pending = stored.encode(stored.Pending(uid=uid, fields={}, changes=["storage-class"]))
        cluster.api.patch(STATEFUL_SET, one[_TEAM], one[_SET], with_annotation({}, annotations.PENDING, pending))


def _in_release(obj: Json, name: str) -> Json:
    notes = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": _TEAM}
    return union(obj, {"metadata": {"namespace": _TEAM, "annotations": notes}})


def _claim(name: str) -> Json:
    notes = {
        "pv.kubernetes.io/bind-completed": "yes",
        "pv.kubernetes.io/bound-by-controller": "yes",
        "volume.kubernetes.io/storage-provisioner": _DRIVER,
    }
    spec = {"storageClassName": "gp3", "volumeName": f"pvc-{_UID}"}
    return union(load.bound_claim(_TEAM, name), {"metadata": {"namespace": _TEAM, "annotations": notes}, "spec": spec})


def _volume(claim: str, uid: str) -> Json:
    metadata = {"name": f"pvc-{uid}", "annotations": {"pv.kubernetes.io/provisioned-by": _DRIVER}}
    spec = {"storageClassName": "gp3", stored.POLICY: "Delete", "claimRef": {"uid": uid}}
    return union(load.volume(_TEAM, claim), {"metadata": metadata, "spec": spec, "status": {"phase": "Bound"}})


def _old_volume(claim: str) -> Json:
    saved = stored.saved_claim(union(_claim(claim), {"metadata": {"uid": _OLD_UID}}))
    record = stored.SetAside(claim=saved, at=format_time(time.time()), reclaim_policy="Delete", moved_to=f"pvc-{_UID}")
    metadata = {"annotations": {annotations.SET_ASIDE: stored.encode(record)}, "labels": {annotations.RETAINED: "true"}}
    spec = {"storageClassName": "gp2", stored.POLICY: "Retain"}
    return union(_volume(claim, _OLD_UID), {"metadata": metadata, "spec": spec, "status": {"phase": "Released"}})


def namespaces_for_records(cluster: Cluster) -> list[str]:
    return [cluster.api.namespace(_namespace(number)) for number in range(_NAMESPACES_WITH_RECORDS)]


def add_records(cluster: Cluster, namespaces: list[str]) -> None:
    async def write(number: int) -> None:
        await writing.write(cluster.api.kube, _record(namespaces[number % len(namespaces)], number))

    cluster.api.call(each(write, range(RECORDS)))


def _record(namespace: str, number: int) -> ChangeRecord:
    ref = Ref(STATEFUL_SET, namespace, f"orders-postgresql-{number}")
    names = [f"{ref.name}-{ordinal}" for ordinal in range(3)]
    summary = "volumeClaimTemplates[data]: storageClassName gp2 to gp3, and 500Gi to 100Gi"
    spec = Spec(
        type=Type.MOVE,
        object=records.subject(ref),
        requested_at=format_time(time.time() - number * 60, "microseconds"),
        requester="system:serviceaccount:argocd:argocd-application-controller",
        manager="argocd-controller",
        changes=["storage-class", "shrink"],
        accepted=["move-data", "restart-pods"],
        summary=summary,
    )
    done = 40 << 30
    status = Status(
        phase=Phase.SUCCEEDED,
        message=f"{summary}. {', '.join(names)} are on their new volumes, and the old ones are set aside",
        replicas=[
            ReplicaRecord(
                name=one, phase="done", copied_bytes=done, total_bytes=done, down_seconds=6.4, estimate_seconds=7.1
            )
            for one in names
        ],
        volumes_left=[VolumeLeft(name=f"pvc-{uid_for(VOLUME, namespace, one)}", claim=f"data-{one}") for one in names],
    )
    return ChangeRecord(namespace, records.name_for(ref, number), spec, status)
