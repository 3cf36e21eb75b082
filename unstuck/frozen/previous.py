"""Finding out what the previous manifest of an object stated, since an apply removes that and nothing else.

Client-side apply keeps the manifest in an annotation. Server-side apply and Helm leave its outline in `managedFields`,
which the API server writes before admission, so what a mutating webhook adds is not in it.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from unstuck.frozen.merging import LIST_KEYS
from unstuck.frozen.stored import FREE_MAPS
from unstuck.kube.managed_fields import entries_of, is_helm, last_applied, writer_of
from unstuck.kube.objects import Json, dig, map_at, text_at, with_value

# An entry with nothing below it owns the whole value, but for these it means that the manifest had an empty one.
_OWNED_KEY_BY_KEY = (FREE_MAPS - {"nodeSelector"}) | {"metadata", "spec", "resources", "securityContext", "affinity"}
# The server derives these from other fields, so Helm 3 owns them whether its manifest stated them or not.
_DERIVED = (("spec", "template", "spec", "serviceAccount"),)
# And these are filled in later: by admission, by a controller, or from a field that says the same.
_FILLED_IN = (
    *("storageClassName", "volumeName", "dataSource", "dataSourceRef"),
    *("clusterIP", "clusterIPs", "loadBalancerClass"),
    *("nodeName", "priority", "preemptionPolicy", "serviceAccountName"),
)
_TOKEN_VOLUME = "kube-api-access-"


@dataclass(frozen=True)
class PreviousManifest:
    stated: Json
    server_side: bool = False  # whether it was applied so


def is_from_a_cluster(obj: Json) -> bool:
    """Whether this is a live object or the output of `kubectl get`, as opposed to a manifest."""
    marks = ("uid", "resourceVersion", "creationTimestamp", "managedFields")
    return any(dig(obj, "metadata", mark) for mark in marks) or bool(dig(obj, "status", "phase"))


def recorded(old: Json, new: Json) -> PreviousManifest | None:
    """The previous manifest, as far as the object shows it. None if the record has been left out of an export."""
    if not is_from_a_cluster(old):
        return PreviousManifest(old)
    records = [PreviousManifest(stated)] if (stated := last_applied(old)) else []
    for entry in entries_of(old):
        writer = writer_of(entry)
        if (writer.applies or is_helm(writer.manager)) and not entry.get("subresource"):
            owned = _owned(old, map_at(entry, "fieldsV1"), "")
            records.append(PreviousManifest(owned if writer.applies else _without_defaults(owned, new), writer.applies))
    # Controllers apply too. The manifest's own applier is the one that has most in common with it.
    return max(
        records, key=lambda one: _overlap(one.stated, new), default=PreviousManifest({}) if entries_of(old) else None
    )


def guessed(old: Json, new: Json) -> Json:
    """Without a record, whatever the server does not fill in is taken to have come from the manifest."""
    stated = {key: value for key, value in _without_defaults(old, new).items() if key not in ("metadata", "status")}
    for field in _FILLED_IN:
        stated = with_value(stated, ("spec", field), None)
    return stated | {"spec": _without_token(stated["spec"])} if old.get("kind") == "Pod" else stated


def _without_token(value: Any) -> Any:
    """Admission gives a Pod a volume with its service account's token, and each container a mount of it."""
    if isinstance(value, list):
        return [_without_token(item) for item in value if not text_at(item, "name").startswith(_TOKEN_VOLUME)]
    return {key: _without_token(item) for key, item in value.items()} if isinstance(value, dict) else value


def _without_defaults(stated: Json, new: Json) -> Json:
    """Other defaults may stay in: once removed, they are filled in again with the same value."""
    unsure: list[tuple[str, ...]] = [*_DERIVED]
    if dig(stated, "spec", "completions") == 1:
        unsure += [("spec", key) for key in ("completions", "parallelism") if dig(stated, "spec", key) == 1]
    if new.get("stringData") and not new.get("data"):
        unsure.append(("data",))  # a key that came from stringData stays in data when the manifest drops it
    for path in unsure:
        stated = with_value(stated, path, None)
    return stated


def _owned(value: Any, fields: Json, under: str) -> Any:
    below = {key: map_at(fields, key) for key in fields if key != "."}
    if isinstance(value, dict) and (fields or under in _OWNED_KEY_BY_KEY or not under):
        return {key: _owned(item, below[f"f:{key}"], key) for key, item in value.items() if f"f:{key}" in below}
    if isinstance(value, list) and (fields or under in LIST_KEYS):
        return [_owned(item, below[key], "") for item in value for key in below if _identifies(key, item)]
    return value


def _identifies(key: str, item: Any) -> bool:
    with suppress(ValueError, AttributeError, RecursionError):
        return key.startswith("k:") and all(dig(item, name) == value for name, value in json.loads(key[2:]).items())
    return False


def _overlap(record: Any, new: Any) -> int:
    if not (isinstance(record, dict) and isinstance(new, dict)):
        return 0
    return sum(1 + _overlap(record[key], new[key]) for key in record.keys() & new.keys() - {"apiVersion", "kind"})
