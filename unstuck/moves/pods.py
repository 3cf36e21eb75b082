"""The specs of the pods that a move makes: its movers, and one that takes the name of a replica that has no pod."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import Json, byte_count, map_at, maps_at, pruned, text_at, union
from unstuck.moves.interfaces import Usage
from unstuck.moves.move import Move
from unstuck.moves.state import Moving
from unstuck.moves.transfers import Transfer
from unstuck_mover import protocol
from unstuck_mover.protocol import Task

STOPPED = annotations.PREFIX + "stopped"  # on a mover: the UID of the held pod
PEER = annotations.PREFIX + "peer"  # on each of two movers: the other one's address and certificate
APART, NO_LEVEL = "--apart", "--no-level"
# To keep owners, modes, device files and file capabilities. The level `baseline` allows them all.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"]
_NO_SIDECAR_LABELS = {"sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"}
_NOTES = {
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
}
_AS_THE_REPLICA = ("tolerations", "imagePullSecrets", "runtimeClassName", "schedulerName", "priorityClassName")
# With other values the kubelet or the runtime would relabel the volumes, or keep the mover out of them.
_OF_THE_VOLUMES = ("fsGroup", "supplementalGroups", "seLinuxOptions", "seLinuxChangePolicy")
_IDENTITY = ("runAsUser", "runAsGroup")


def mover_name(replica: str) -> str:
    return f"{replica}-mover"


def reader_name(replica: str) -> str:
    return f"{replica}-reader"


@dataclass(frozen=True)
class Errand:
    """What one mover is for."""

    name: str
    tasks: Sequence[Task]
    due: Sequence[Transfer] = ()
    sources: Sequence[Transfer] = ()  # those whose old volume it mounts
    unmounted: Sequence[Transfer] = ()  # those whose old volume no mover does
    apart: bool = False  # it is one of two
    live: bool = True  # the holder may run meanwhile

    @property
    def copies(self) -> Sequence[Transfer]:
        """Those whose new volume it mounts."""
        return () if Task.SERVE in self.tasks else self.due

    @property
    def claims(self) -> set[str]:
        return {one.source for one in self.sources} | {one.staging for one in self.copies}


@dataclass(frozen=True)
class Placement:
    """What decides where the scheduler puts a mover."""

    spec: Json
    container: Json = field(default_factory=dict)  # of each of its containers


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

    @property
    def labels(self) -> Json:
        """None of the replica's, or its Services would select the pod."""
        return {annotations.MOVE: self.mark, **_NO_SIDECAR_LABELS}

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
        return {
            "metadata": {"namespace": self.namespace, "name": name, "labels": self.labels, "annotations": _NOTES},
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

    def mover(self, errand: Errand, placement: Placement, *, as_root: bool, read_only: bool = False) -> Json:
        """An old volume is published as it is for the replica, since some drivers cannot do both ways at once, and
        one makes the live device read-only. The kubelet would then apply an fsGroup to the live files, so the pod
        has that group only as a supplemental one. `read_only` is for where admission gives it an fsGroup anyway.
        """
        context, apart = self.context(errand.due), [APART] if errand.apart else []
        if errand.sources and "fsGroup" in context:
            context |= {
                "fsGroup": None,
                "supplementalGroups": [*context.get("supplementalGroups", ()), context["fsGroup"]],
            }
        volumes, mounts = _volumes(errand, read_only=read_only)
        arguments = [f"{one.name}={byte_count(requested_size(one.template))}" for one in errand.due]
        arguments += [*apart, *(f"--unmounted={one.name}" for one in errand.unmounted)]
        containers = [
            self._container(one, arguments, as_root=as_root) | {"volumeMounts": mounts} for one in errand.tasks
        ]
        # Under SELinux the runtime gives a pod with no level a random one, and relabels a container's volumes when it
        # creates that container. So one that mounts nothing comes first, and stops the pod if that is about to happen.
        has_level = text_at(context, "seLinuxOptions", "level") or context.get("privileged")
        flags = [*apart, *([NO_LEVEL] if errand.live and errand.sources and not has_level else ())]
        if flags or not containers:
            containers.insert(0, self._container(Task.PREPARE, flags))
        *first, last = (one | placement.container for one in containers)
        first = [{key: value for key, value in one.items() if key != "ports"} for one in first]
        pod = self._pod(errand.name, context, initContainers=first, containers=[last], volumes=volumes)
        root = {"runAsNonRoot": False, "runAsUser": 0, "runAsGroup": 0} if as_root else {}
        made: Json = union(pod, {"spec": placement.spec | {"securityContext": root}})
        return made


def _volumes(errand: Errand, *, read_only: bool) -> tuple[list[Json], list[Json]]:
    signals = [
        {"path": path, "fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}}
        for path, key in ((protocol.STOPPED, STOPPED), (protocol.PEER, PEER))
    ]
    by_path: dict[str, Json] = {protocol.SIGNALS: {"downwardAPI": {"items": signals}}}
    for one in errand.sources:
        claim = {"claimName": one.source} | ({"readOnly": True} if read_only else {})
        by_path[f"{protocol.SOURCES}/{one.name}"] = {"persistentVolumeClaim": claim}
    for one in errand.copies:
        by_path[f"{protocol.COPIES}/{one.name}"] = {"persistentVolumeClaim": {"claimName": one.staging}}
    volumes = [{"name": f"v{number}", **source} for number, source in enumerate(by_path.values())]
    mounts = [
        {"name": f"v{number}", "mountPath": f"{protocol.ROOT}/{path}", "readOnly": path.startswith(protocol.SOURCES)}
        for number, path in enumerate(by_path)
    ]
    return volumes, mounts
