"""Whether an added claim, which starts empty, takes the place of data that the pods see today."""

import posixpath
from typing import NamedTuple

from unstuck_core.objects import TEMPLATE, Json, dig, map_at, maps_at, text_at
from unstuck_core.sets.statefulset import templates_by_name
from unstuck_core.text import quoted

# What these hold goes with the pod, or is kept elsewhere. Any other source, known or not, may hold the only copy.
_HOLD_NO_DATA = frozenset(
    {"name", "emptyDir", "ephemeral", "configMap", "secret", "downwardAPI", "projected", "image", "gitRepo"}
)


class Mount(NamedTuple):
    container: str
    path: str
    volume: str


def hidden_by(added: str, old: Json, new: Json) -> str | None:
    """Why the pods would lose sight of data, if they would."""
    lasting, before, after = _lasting_volumes(old), _mounts(old), _mounts(new)
    if added in lasting:
        return f"it takes the name of the volume that holds {lasting[added]}"
    for mount in (one for one in after if one.volume == added):
        beside = [one for one in before if one.container == mount.container]
        # Of the mounts at or above the new one, the deepest holds what is there today.
        above = [one for one in beside if _is_within(mount.path, one.path)]
        above = above or [one for one in before if one.path == mount.path]
        taken_over = [one for one in beside if _is_within(one.path, mount.path) and one not in after]
        for hidden in (*sorted(above, key=lambda one: one.path)[-1:], *taken_over):
            if hidden.volume in lasting:
                return f"its mount at {quoted(mount.path)} hides data of {lasting[hidden.volume]}"
    return None


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _lasting_volumes(statefulset: Json) -> dict[str, str]:
    """By volume name, words for each storage that outlives a pod."""
    volumes = maps_at(statefulset, *TEMPLATE, "spec", "volumes")
    found = {text_at(volume, "name"): words for volume in volumes if (words := _storage_of(volume))}
    return found | {name: f"the claim {quoted(name)}" for name in templates_by_name(statefulset)}


def _storage_of(volume: Json) -> str | None:
    kind = next((key for key, source in volume.items() if key not in _HOLD_NO_DATA and source is not None), None)
    match kind:
        case None:
            return None
        case "persistentVolumeClaim":
            return f"the claim {quoted(text_at(volume, kind, 'claimName'))}"
        case "hostPath":
            return f"the host path {quoted(text_at(volume, kind, 'path'))}"
        case "nfs":
            return f"the NFS export {quoted(text_at(volume, kind, 'server') + ':' + text_at(volume, kind, 'path'))}"
        case "csi":  # one that is read-only serves secrets or certificates
            return None if dig(volume, kind, "readOnly") else f"a volume of {quoted(text_at(volume, kind, 'driver'))}"
        case _:
            return f"a volume of the type {quoted(kind)}"


def _mounts(statefulset: Json) -> list[Mount]:
    pod = map_at(statefulset, *TEMPLATE, "spec")
    return [
        Mount(text_at(container, "name"), posixpath.normpath("/" + text_at(one, key).lstrip("/")), text_at(one, "name"))
        for container in (*maps_at(pod, "initContainers"), *maps_at(pod, "containers"))
        for kind, key in (("volumeMounts", "mountPath"), ("volumeDevices", "devicePath"))
        for one in maps_at(container, kind)
    ]
