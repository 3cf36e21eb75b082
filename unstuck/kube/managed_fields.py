"""Reading and editing `metadata.managedFields`, the API server's record of which client owns which field.

Server-side apply goes by this record. It reports a conflict on a field that another manager owns, and it removes a
field that its own manager owns and the manifest no longer has. So the record must come through a recreate unchanged.
"""

from dataclasses import dataclass
from typing import Any

import msgspec

from unstuck.formats import annotations
from unstuck.kube.objects import (
    Json,
    annotations_of,
    canonical,
    dig,
    digest,
    map_at,
    maps_at,
    text_at,
    union,
    with_value,
)

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
Path = tuple[str, ...]
_PACKED = ("metadata", "annotations", annotations.MANAGED_FIELDS)
_CALLS_THE_WEBHOOK = ("metadata", "labels", annotations.MANAGED_FIELDS)


@dataclass(frozen=True, slots=True)
class Writer:
    manager: str = ""
    applies: bool = False  # by server-side apply


def is_helm(manager: str) -> bool:
    """Helm's manager is the name of its program, such as `helm`, `helm3` or Flux's `helm-controller`."""
    return "helm" in manager


def is_argo_cd(manager: str) -> bool:
    return manager.startswith("argocd")


def runs_hooks(manager: str) -> bool:
    return is_helm(manager) or is_argo_cd(manager)


def entries_of(obj: Json) -> list[Json]:
    return maps_at(obj, "metadata", "managedFields")


def writer_of(entry: Json) -> Writer:
    return Writer(str(entry.get("manager", "")), entry.get("operation") == "Apply")


def find_writer(old: Json, new: Json, named: str) -> Writer:
    """Who makes this request. The API server has brought `managedFields` up to date before admission."""
    before = entries_of(old)
    entries = [entry for entry in entries_of(new) if not entry.get("subresource")]
    # An entry also changes when another writer takes its fields, but only the writer's gets a new time.
    changed = sorted((e for e in entries if e not in before), key=lambda e: str(e.get("time") or ""), reverse=True)
    for entry in (*changed, *entries) if named else changed:
        if not named or entry.get("manager") == named:
            return writer_of(entry)
    return Writer(named)


def _key(path: Path) -> Path:
    return ("fieldsV1", *(f"f:{step}" for step in path))


def owners(entries: list[Json], path: Path) -> list[Writer]:
    return [writer_of(entry) for entry in entries if dig(entry, *_key(path)) is not None]


def _with(entries: list[Json], writer: Writer, key: Path, value: Json | None) -> list[Json]:
    return [
        with_value(entry, key, value) if writer_of(entry) == writer and not entry.get("subresource") else entry
        for entry in entries
    ]


def give(entries: list[Json], path: Path, writer: Writer) -> list[Json]:
    return _with(entries, writer, _key(path), {})


def give_itself(entries: list[Json], path: Path, writer: Writer) -> list[Json]:
    """The mapping at the path, as opposed to what is in it."""
    return _with(entries, writer, (*_key(path), "."), {})


def disown_itself(entries: list[Json], path: Path, writer: Writer) -> list[Json]:
    return _with(entries, writer, (*_key(path), "."), None)


def owns_itself(entry: Json, path: Path) -> bool:
    fields = dig(entry, *_key(path))
    return fields is not None and (not fields or "." in fields)


def disown(entries: list[Json], path: Path) -> list[Json]:
    """Nobody owns the path any more. An empty parent would read as owning that parent, so it goes too."""

    def without(tree: Json, steps: Path) -> Json:
        below = without(tree[steps[0]], steps[1:]) if steps[1:] else {}
        return with_value(tree, steps[:1], below or None)

    left = (entry if dig(entry, *_key(path)) is None else without(entry, _key(path)) for entry in entries)
    return [entry for entry in left if entry.get("fieldsV1")]


def united(earlier: list[Json], later: list[Json]) -> list[Json]:
    """One entry for each writer, with the fields of both."""
    by_writer: dict[tuple[Writer, str | None], Json] = {}
    for entry in (*earlier, *later):
        key = writer_of(entry), entry.get("subresource")
        by_writer[key] = union(by_writer.get(key), entry)
    return list(by_writer.values())


def packed(body: Json, entries: list[Json], beside: Json) -> Json:
    """The write, with a request to the webhook to store these entries, if that fits `beside` the other annotations."""
    text = canonical(entries)
    if not annotations.fit({**beside, annotations.MANAGED_FIELDS: text}):
        return body
    return with_value(with_value(body, _PACKED, text), _CALLS_THE_WEBHOOK, "packed")


def unpacked(obj: Json) -> Json | None:
    try:
        entries = msgspec.json.decode(text_at(obj, *_PACKED), type=list[dict[str, Any]])
    except (ValueError, RecursionError):
        return None
    bare = with_value(with_value(obj, _PACKED, None), _CALLS_THE_WEBHOOK, None)
    return with_value(bare, ("metadata", "managedFields"), entries)


def unless_only_times_differ(old: Json, new: Json) -> Json:
    """Entries are sorted by time, so an empty write can reorder them, and then counts as a change."""
    before, after = (sorted(canonical({**entry, "time": None}) for entry in entries_of(one)) for one in (old, new))
    return with_value(new, ("metadata", "managedFields"), entries_of(old)) if before and before == after else new


def last_applied(obj: Json) -> Json | None:
    try:
        return msgspec.json.decode(annotations_of(obj).get(LAST_APPLIED) or "", type=dict)
    except (ValueError, RecursionError):
        return None


def last_write(obj: Json, manager: str) -> str:
    """A digest that changes when this manager changes the object."""
    times = [entry.get("time") for entry in entries_of(obj) if entry.get("manager") == manager]
    return digest([sorted(map(str, times)), annotations_of(obj).get(LAST_APPLIED)])


def stated_by(obj: Json, writer: Writer) -> Json | None:
    """The outline of the manifest that the writer sent, where the object shows it."""
    if writer.applies:
        entry = next((entry for entry in entries_of(obj) if writer_of(entry) == writer), {})
        outline: Json = _outline(map_at(entry, "fieldsV1"))
        return outline
    by_writer = writer in owners(entries_of(obj), ("metadata", "annotations", LAST_APPLIED))
    return last_applied(obj) if by_writer else None


def _outline(fields: Json) -> Any:
    items = [{**_outline(below), **msgspec.json.decode(key[2:])} for key, below in fields.items() if key[:2] == "k:"]
    return items or {key[2:]: _outline(below) for key, below in fields.items() if key[:2] == "f:"}


def manifest_names(obj: Json, field: str) -> bool:
    """Whether a deployer would ask for this field's present value again."""
    found = owners(entries_of(obj), ("spec", field))
    is_deployed = any(one.applies or runs_hooks(one.manager) for one in found)
    return bool(dig(obj, "spec", field) and (is_deployed or dig(last_applied(obj), "spec", field)))
