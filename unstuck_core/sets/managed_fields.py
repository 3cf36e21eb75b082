"""Who owns which field. Server-side apply conflicts, or prunes the wrong thing, unless this stays true."""

from dataclasses import dataclass
from typing import Any

import msgspec

from unstuck_core.objects import Json, annotations_of, canonical, dig, map_at, maps_at, with_value

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
Path = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Writer:
    manager: str = ""
    applies: bool = False  # by server-side apply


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


def give(entries: list[Json], path: Path, writer: Writer) -> list[Json]:
    return [
        with_value(entry, _key(path), {}) if writer_of(entry) == writer and not entry.get("subresource") else entry
        for entry in entries
    ]


def disown(entries: list[Json], path: Path) -> list[Json]:
    """Nobody owns the path any more. An empty parent would read as owning that parent, so it goes too."""

    def without(tree: Json, steps: Path) -> Json:
        if steps[0] not in tree:
            return tree
        below = without(tree[steps[0]], steps[1:]) if steps[1:] else {}
        return with_value(tree, steps[:1], below or None)

    return [entry for entry in (without(entry, _key(path)) for entry in entries) if entry.get("fieldsV1")]


def unless_only_times_differ(old: Json, new: Json) -> Json:
    """Entries are sorted by time, so an empty write can reorder them, and then counts as a change."""
    before, after = (sorted(canonical({**entry, "time": None}) for entry in entries_of(one)) for one in (old, new))
    return with_value(new, ("metadata", "managedFields"), entries_of(old)) if before and before == after else new


def last_applied(obj: Json) -> Json | None:
    try:
        return msgspec.json.decode(annotations_of(obj).get(LAST_APPLIED) or "", type=dict)
    except (ValueError, RecursionError):
        return None


def stated_by(obj: Json, writer: Writer) -> Json | None:
    """The outline of the manifest that the writer sent, where the object shows it."""
    if writer.applies:
        entry = next(entry for entry in entries_of(obj) if writer_of(entry) == writer)
        outline: Json = _outline(map_at(entry, "fieldsV1"))
        return outline
    by_writer = writer in owners(entries_of(obj), ("metadata", "annotations", LAST_APPLIED))
    return last_applied(obj) if by_writer else None


def _outline(fields: Json) -> Any:
    items = [{**_outline(below), **msgspec.json.decode(key[2:])} for key, below in fields.items() if key[:2] == "k:"]
    return items or {key[2:]: _outline(below) for key, below in fields.items() if key[:2] == "f:"}
