"""Whether an added claim, which starts empty, takes the place of data that the pods see today, and of which."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from unstuck.kube.objects import TEMPLATE, Json, dig, map_at, maps_at, text_at
from unstuck.kube.statefulset import ordinals, templates_by_name
from unstuck.text import quoted

# What these hold goes with the pod, or is kept elsewhere. Any other source, known or not, may hold the only copy.
_HOLD_NO_DATA = frozenset(
    {"name", "emptyDir", "ephemeral", "configMap", "secret", "downwardAPI", "projected", "image", "gitRepo"}
)


class Mount(NamedTuple):
    container: str
    path: str
    volume: str
    sub_path: str


def hidden_by(added: str, old: Json, new: Json) -> str | None:
    """Why the pods would lose sight of data, if they would."""
    lasting, before, after = _lasting_volumes(old), _mounts(old), _mounts(new)
    kept = {one[:3] for one in after}
    if added in lasting:
        return f"it takes the name of the volume that holds {lasting[added]}"
    for mount in (one for one in after if one.volume == added):
        beside = [one for one in before if one.container == mount.container]
        # Of the mounts at or above the new one, the deepest holds what is there today.
        above = [one for one in beside if _is_within(mount.path, one.path)]
        above = above or [one for one in before if one.path == mount.path]
        taken_over = [one for one in beside if _is_within(one.path, mount.path) and one[:3] not in kept]
        for hidden in (*sorted(above, key=lambda one: one.path)[-1:], *taken_over):
            if hidden.volume in lasting:
                return f"its mount at {quoted(mount.path)} hides data of {lasting[hidden.volume]}"
    # Wherever the new claim is mounted, the application may be about to look for its data there.
    for volume, claim in only_in(old, new).items():
        if volume not in successions(old, new).values():
            return f"the pods no longer mount the claim {quoted(claim)}"
    return None


def only_in(statefulset: Json, other: Json) -> dict[str, str]:
    """By volume name, the plain claims that the other set does not mount."""
    theirs = plain_claims(other).values()
    return {volume: claim for volume, claim in plain_claims(statefulset).items() if claim not in theirs}


def successions(old: Json, new: Json) -> dict[str, str]:
    """By volume name, the storage that could get the volumes of what was in its place. One of the two is a template."""
    before, after = templates_by_name(old), templates_by_name(new)
    # Several replicas would share a plain claim, and only one of them could have it.
    is_single = len(ordinals(old)) <= 1
    going = [*(before.keys() - after), *(only_in(old, new) if is_single else ())]
    coming = [*(after.keys() - before), *(only_in(new, old) if is_single and len(ordinals(new)) <= 1 else ())]
    found = successors(going, coming, old, new)
    return {name: source for name, source in found.items() if name in after or source in before}


def successors(going: Sequence[str], coming: Sequence[str], old: Json, new: Json) -> dict[str, str]:
    """For each volume that comes, the one that goes from the very same place, if there is no doubt which that is."""
    before, after = _mounts(old), _mounts(new)

    def places(mounts: list[Mount], volume: str) -> set[tuple[str, str]]:
        return {(one.path, one.sub_path) for one in mounts if one.volume == volume}

    def succeeds(name: str, source: str) -> bool:
        were, are = places(before, source), places(after, name)
        shared = {path for path, _ in were} & {path for path, _ in are}
        # Under another subPath the replica would not find its files.
        return bool(shared) and not any(path in shared for path, _ in were ^ are)

    pairs = [(name, source) for name in coming for source in going if succeeds(name, source)]
    names, sources = Counter(name for name, _ in pairs), Counter(source for _, source in pairs)
    return {name: source for name, source in pairs if names[name] == sources[source] == 1}


def plain_claims(statefulset: Json) -> dict[str, str]:
    """By volume name, the PVCs that the pod template names itself. A claim template of that name wins over one."""
    templates = templates_by_name(statefulset)
    return {
        text_at(volume, "name"): claim
        for volume in maps_at(statefulset, *TEMPLATE, "spec", "volumes")
        if (claim := text_at(volume, "persistentVolumeClaim", "claimName")) and text_at(volume, "name") not in templates
    }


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
        Mount(
            text_at(container, "name"),
            posixpath.normpath("/" + text_at(one, key).lstrip("/")),
            text_at(one, "name"),
            text_at(one, "subPath") or text_at(one, "subPathExpr"),
        )
        for container in (*maps_at(pod, "initContainers"), *maps_at(pod, "containers"))
        for kind, key in (("volumeMounts", "mountPath"), ("volumeDevices", "devicePath"))
        for one in maps_at(container, kind)
    ]
