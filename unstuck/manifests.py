"""Finding the StatefulSets in manifests, which may come from files, folders or standard input."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unstuck import render
from unstuck_core import documents, shapes
from unstuck_core.documents import Document
from unstuck_core.errors import UnstuckError
from unstuck_core.objects import Json, dig, is_name, name_of, namespace_of, with_value
from unstuck_core.sets import shape
from unstuck_core.text import excerpt, quoted

_STDIN = "standard input"
_SUFFIXES = (".yaml", ".yml", ".json")
_OTHER_KINDS_OF_APPS = ("Deployment", "ReplicaSet", "DaemonSet", "ControllerRevision")
_REQUIRED = (("metadata", "name"), ("spec", "selector"), ("spec", "template"))
Key = tuple[str, str]


def stateful_sets(sources: tuple[str, ...], namespace: str) -> dict[Key, Json]:
    """Return the StatefulSets by namespace and name. One whose manifest has no namespace gets the given one."""
    found: dict[Key, Json] = {}
    for document in (document for source in sources for document in _read(source)):
        for path, raw in _objects(document, document.data, (), ""):
            statefulset = placed(_checked(document, path, raw), namespace)
            key = namespace_of(statefulset), name_of(statefulset)
            if found.setdefault(key, statefulset) != statefulset:
                raise document.error(path, f"StatefulSet {excerpt('/'.join(key))} is given twice, and the two differ")
    return found


def _read(source: str) -> list[Document]:
    if not (found := list(_documents(source))):
        # A chart may render nothing, so this is no error. It gets a warning because a failed `helm template` at the
        # other end of a pipe looks the same.
        render.line(f"unstuck: warning: {_STDIN if source == '-' else source} holds no manifest at all", err=True)
    return found


def _documents(source: str) -> Iterator[Document]:
    if source == "-":
        yield from documents.read_stream(sys.stdin.buffer, _STDIN)
    elif (path := Path(source)).is_dir():
        for file in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if file.suffix.lower() in _SUFFIXES and file.is_file() and not hidden:
                yield from documents.read_file(file)
    else:
        yield from documents.read_file(path)


def _objects(document: Document, data: Any, path: shapes.Path, kind: str) -> Iterator[tuple[shapes.Path, Json]]:
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _objects(document, item, (*path, index), kind)
    elif isinstance(data, dict):
        kind = str(data.get("kind") or kind)
        if kind.endswith("List") and isinstance(data.get("items"), list):
            yield from _objects(document, data["items"], (*path, "items"), kind.removesuffix("List"))
        elif kind == "StatefulSet":
            # Other API groups, such as OpenKruise, have a kind of this name too.
            if str(data.get("apiVersion") or "apps/v1").startswith("apps/"):
                yield path, data
        elif _is_meant_as_a_set(data, kind):
            raise document.error((*path, "kind"), f"kind must be StatefulSet, not {quoted(kind)}")
    elif data is not None:
        raise document.error(path, "holds plain text where a Kubernetes object should be")


def _is_meant_as_a_set(data: Json, kind: str) -> bool:
    """Whether this looks like a StatefulSet with a misspelt kind, which `plan` must not skip in silence."""
    if "apiVersion" not in data:
        return bool(dig(data, "spec", "volumeClaimTemplates"))
    return str(data["apiVersion"]).startswith("apps/") and kind not in _OTHER_KINDS_OF_APPS


def _checked(document: Document, path: shapes.Path, raw: Json) -> Json:
    try:
        shape.check(raw)
        for field in _REQUIRED:
            if not dig(raw, *field):
                raise shapes.Malformed(field, "is missing")
        for key in ("name", "namespace"):
            if (name := raw["metadata"].get(key)) and not is_name(name):
                raise shapes.Malformed(("metadata", key), f"{quoted(name)} is not a Kubernetes name")
        _check_json(raw, ())
    except shapes.Malformed as error:
        raise document.error(
            (*path, *error.path), f"StatefulSet {excerpt(name_of(raw))}: {error}".replace(" :", ":")
        ) from None
    return raw


def _check_json(value: Any, path: shapes.Path) -> None:
    """Reject what YAML can express and JSON cannot, such as a key that is a number. The API server takes only JSON."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(value, dict) and not isinstance(key, str):
                raise shapes.Malformed(path, f"has the key {excerpt(str(key))}, which needs quotes")
            _check_json(item, (*path, key))
    elif isinstance(value, str) and not value.isascii() and any("\ud800" <= char <= "\udfff" for char in value):
        raise shapes.Malformed(path, "is not valid Unicode")
    elif not isinstance(value, str | int | float | None):
        raise shapes.Malformed(path, "has a YAML type that Kubernetes does not take")


def placed(statefulset: Json, namespace: str) -> Json:
    return with_value(statefulset, ("metadata", "namespace"), namespace_of(statefulset) or namespace)


def twin(sets: dict[Key, Json], key: Key) -> Json | None:
    """Find the StatefulSet of this namespace and name among the sets of `--from`.

    The output of `kubectl get` has a namespace and that of `helm template` often has none, so a missing namespace on
    either side matches any.
    """
    namespace, name = key
    alike = [one for (where, what), one in sets.items() if what == name and not (where and namespace)]
    if key not in sets and len(alike) > 1:
        raise UnstuckError(f"several StatefulSets in --from are called {excerpt(name)}; choose the namespace with -n")
    found = sets.get(key) or next(iter(alike), None)
    return found and placed(found, namespace or "default")
