"""What an apply makes of an object.

Client-side apply, server-side apply and Helm agree on the rule: a field that the manifest states is set, one that only
the previous manifest stated is removed, and one that neither states stays, whoever put it there.

A null is a statement too. It clears the field, whoever set it, and so does taking that null out of the manifest again.
Only server-side apply spares what others have put into a mapping or a list that is merged.
"""

from collections import Counter
from typing import Any

from unstuck.kube.objects import Json, dig

# The lists of a pod that are merged item by item, and the field that identifies an item. Other lists are replaced.
LIST_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes", "imagePullSecrets"), "name"),
    **dict.fromkeys(("schedulingGates", "resourceClaims"), "name"),
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}
_REPLACED_WHOLE = ("selector", "roleRef", "dataSource", "dataSourceRef")


def by_key(items: Any, under: str) -> dict[str, Any]:
    """The items of a list, by what identifies them. A key that comes twice, as a port's may, is numbered."""
    found: dict[str, Any] = {}
    seen: Counter[str] = Counter()
    for item in items if isinstance(items, list) else ():
        seen[key := str(dig(item, LIST_KEYS.get(under, "name")))] += 1
        found[key if seen[key] == 1 else f"{key}#{seen[key]}"] = item
    return found


def has_null(obj: Any, *path: str) -> bool:
    """Whether a null stands at the end of the path, or on the way there."""
    for key in path:
        if not isinstance(obj, dict) or key not in obj:
            return False
        if (obj := obj[key]) is None:
            return True
    return False


def merged(live: Any, previous: Any, manifest: Any, under: str = "", *, server_side: bool = False) -> Any:
    """None stands for a value that is absent, on the way in and on the way out."""
    if manifest is None and previous is None:
        return live
    if isinstance(live, dict) and isinstance(manifest, dict | None) and not (manifest and under in _REPLACED_WHOLE):
        left = _merged_maps(live, previous, manifest or {}, server_side)
        return left if manifest is not None else left or None
    if isinstance(live, list) and isinstance(manifest, list | None) and under in LIST_KEYS:
        before, dropped, after = (by_key(items, under) for items in (live, previous, manifest))
        # The manifest's items take their places in its order. Those that others have added keep theirs.
        wanted = iter(after)
        order = [next(wanted) if key in after else key for key in before if key in after or key not in dropped]
        keys = (*order, *wanted)
        return [merged(before.get(key), dropped.get(key), after.get(key), server_side=server_side) for key in keys]
    return manifest


def _merged_maps(live: Json, previous: Any, manifest: Json, server_side: bool) -> Json:
    def is_cleared(key: str) -> bool:
        is_shared = key in LIST_KEYS or (isinstance(live.get(key), dict) and key not in _REPLACED_WHOLE)
        return has_null(manifest if key in manifest else previous, key) and not (server_side and is_shared)

    values = {
        key: merged(live.get(key), dig(previous, key), manifest.get(key), key, server_side=server_side)
        for key in live | manifest
        if not is_cleared(key)
    }
    return {key: value for key, value in values.items() if value is not None}
