"""The specs of the two pods that a move makes: the mover, and one that takes the name of a replica that has no pod."""

from collections.abc import Sequence
from dataclasses import dataclass

from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import Json, byte_count, dig, map_at, maps_at, pruned, text_at, union
from unstuck.moves.interfaces import Usage
from unstuck.moves.move import Move
from unstuck.moves.state import Moving
from unstuck.moves.transfers import Transfer
from unstuck_mover import protocol
from unstuck_mover.protocol import Task

STOPPED = annotations.PREFIX + "stopped"  # on a mover: the UID of the held pod
# To keep owners, modes, device files and file capabilities. The level `baseline` allows them all.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"]
_NO_SIDECAR_LABELS = {"sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"}
_NOTES = {
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
_AS_THE_REPLICA = ("tolerations", "nodeSelector", "imagePullSecrets", "runtimeClassName", "schedulerName")
# With other values the kubelet or the runtime would relabel the volumes, or keep the mover out of them.
_OF_THE_VOLUMES = ("fsGroup", "supplementalGroups", "seLinuxOptions", "seLinuxChangePolicy")
_IDENTITY = ("runAsUser", "runAsGroup")


@dataclass(frozen=True)
class PodDesign:
    namespace: str
    replica: str
    like: Json  # the spec of the replica's pod, or of its template if it has none
    moving: Moving
    mark: str

    @classmethod
    def of(cls, move: Move, usage: Usage) -> "PodDesign":
        return cls(move.namespace, move.name, usage.like, move.state, move.mark)

    def context(self, transfers: Sequence[Transfer]) -> Json:
        """The security context of the first container that mounts one of the claims, over that of its pod."""
        claims, volumes = {one.name for one in transfers}, {one.template["metadata"]["name"] for one in transfers}
        for volume in maps_at(self.like, "volumes"):
            if text_at(volume, "persistentVolumeClaim", "claimName") in claims:
                volumes.add(volume["name"])
        containers = maps_at(self.like, "containers")
        users = (one for one in containers if volumes & {mount["name"] for mount in maps_at(one, "volumeMounts")})
        return map_at(self.like, "securityContext") | map_at(next(users, {}), "securityContext")

    def _pod(self, name: str, context: Json, **spec: object) -> Json:
        identity = {key: context.get(key) for key in _IDENTITY if context.get("runAsUser") != 0}
        identity |= dict(zip(_IDENTITY, self.moving.owner or (), strict=False))
        security = {key: context.get(key) for key in _OF_THE_VOLUMES} | identity
        security |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        # None of the replica's labels, or its Services would select this pod.
        labels = {annotations.MOVE: self.mark, **_NO_SIDECAR_LABELS}
        return {
            "metadata": {"namespace": self.namespace, "name": name, "labels": labels, "annotations": _NOTES},
            "spec": {
                **{key: self.like[key] for key in _AS_THE_REPLICA if key in self.like},
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 5,
                "automountServiceAccountToken": False,
                "enableServiceLinks": False,
                # It is never ready, so that no disruption budget counts it among the healthy pods.
                "readinessGates": [{"conditionType": annotations.PREFIX + "never"}],
                "securityContext": pruned(security | {"fsGroupChangePolicy": "OnRootMismatch"}),
                **spec,
            },
        }

    def _container(self, task: Task, arguments: Sequence[str], *, as_root: bool = False) -> Json:
        capabilities = {"drop": ["ALL"]} | ({"add": _CAPABILITIES} if as_root else {})
        security = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": capabilities}
        mover = self.moving.mover
        return {
            "name": task,
            "image": mover.image,
            "imagePullPolicy": mover.image_pull_policy,
            "resources": mover.resources,
            "command": ["python", "-m", "unstuck_mover"],
            "args": [task, *arguments, f"--bandwidth={mover.bandwidth}"],
            "securityContext": security,
            "terminationMessagePath": f"{protocol.ROOT}/{protocol.REPORT}",
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }

    def gate(self) -> Json:
        """It is never scheduled. While it exists, a scale-up cannot start this replica."""
        gates, containers = [{"name": annotations.MOVE}], [self._container(Task.FINISH, ())]
        pod = self._pod(self.replica, self.context(()), schedulingGates=gates, containers=containers)
        held: Json = union(pod, {"metadata": {"labels": {annotations.HELD: self.mark}}})
        return held

    def mover(self, transfers: Sequence[Transfer], tasks: Sequence[Task], stopped: str, *, as_root: bool) -> Json:
        volumes, mounts = _volumes(transfers, tasks)
        arguments = [f"{one.name}={byte_count(requested_size(one.template))}" for one in transfers]
        *first, last = (self._container(task, arguments, as_root=as_root) | {"volumeMounts": mounts} for task in tasks)
        spec = {"initContainers": first, "containers": [last], "volumes": volumes, "affinity": self._affinity()}
        pod = self._pod(mover_name(self.replica), self.context(transfers), **spec)
        root = {"runAsNonRoot": False, "runAsUser": 0, "runAsGroup": 0} if as_root else {}
        made: Json = union(pod, {"metadata": {"annotations": {STOPPED: stopped}}, "spec": {"securityContext": root}})
        return made

    def _affinity(self) -> Json:
        """With `nodeName` the pod would skip the scheduler, and a claim that waits for its first pod never bind."""
        if not (node := text_at(self.like, "nodeName")):
            return {"nodeAffinity": dig(self.like, "affinity", "nodeAffinity")}
        terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def mover_name(replica: str) -> str:
    return f"{replica}-mover"


def _volumes(transfers: Sequence[Transfer], tasks: Sequence[Task]) -> tuple[list[Json], list[Json]]:
    signal = {"path": protocol.STOPPED, "fieldRef": {"fieldPath": f"metadata.annotations['{STOPPED}']"}}
    by_path: dict[str, Json] = {protocol.SIGNALS: {"downwardAPI": {"items": [signal]}}}
    for one in transfers:
        # Read-only as a volume, and not only as a mount, or the kubelet would apply the fsGroup to the live files.
        source: Json = {"persistentVolumeClaim": {"claimName": one.name, "readOnly": True}}
        by_path[f"{protocol.SOURCES}/{one.name}"] = (
            {"emptyDir": {}} if one.is_exclusive and Task.CHECK in tasks else source
        )
        by_path[f"{protocol.COPIES}/{one.name}"] = {"persistentVolumeClaim": {"claimName": one.staging}}
    volumes = [{"name": f"v{number}", **source} for number, source in enumerate(by_path.values())]
    mounts = [
        {"name": f"v{number}", "mountPath": f"{protocol.ROOT}/{path}", "readOnly": path.startswith(protocol.SOURCES)}
        for number, path in enumerate(by_path)
    ]
    return volumes, mounts
