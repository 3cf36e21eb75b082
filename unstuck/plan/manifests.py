"""Finding the objects of known kinds in manifests, which may come from files, folders or standard input."""

import gc
import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from unstuck import documents
from unstuck.changes.statefulsets.rules import shape
from unstuck.documents import Document
from unstuck.documents.limits import Batch
from unstuck.errors import UnstuckError
from unstuck.frozen import validity
from unstuck.frozen.merging import merged
from unstuck.frozen.table import KINDS
from unstuck.kube import shapes
from unstuck.kube.objects import Json, dig, is_name, name_of, namespace_of, text_at, with_value
from unstuck.kube.resources import STATEFUL_SET, Ref, Resource
from unstuck.text import excerpt, quoted

_STDIN = "standard input"
_SURROGATE = re.compile("[\ud800-\udfff]")
_SUFFIXES = (".yaml", ".yml", ".json")
_OTHER_KINDS_OF_APPS = ("Deployment", "ReplicaSet", "DaemonSet", "ControllerRevision")
_REQUIRED = (("metadata", "name"), ("spec", "selector"), ("spec", "template"))
_RESOURCES = {STATEFUL_SET.kind: STATEFUL_SET} | {name: kind.resource for name, kind in KINDS.items()}
Key = tuple[str, str, str]  # the kind, the namespace and the name
Warn = Callable[[str], None]


class SeveralTwins(UnstuckError):
    pass


class NoManifest(UnstuckError):
    pass


class Objects(dict[Key, Json]):
    """What `read` has found. It does not change afterwards."""

    @cached_property
    def namesakes(self) -> dict[tuple[str, str], list[Json]]:
        """By kind and name, in whichever namespace."""
        found: dict[tuple[str, str], list[Json]] = {}
        for (kind, _, name), obj in self.items():
            found.setdefault((kind, name), []).append(obj)
        return found


def read(sources: tuple[str, ...], namespace: str, warn: Warn, *, may_list_nothing: bool = False) -> Objects:
    """Return the StatefulSets and the objects of the kinds in `frozen.table`, each with its `kind`.

    One whose manifest has no namespace gets the given one. A folder of kustomize files holds patches as well as whole
    objects, so for kinds other than StatefulSet a fragment or a second manifest is only worth a warning.
    """
    found, batch = Objects(), Batch()
    places: dict[Key, tuple[Document, shapes.Path]] = {}
    for source in sources:
        for document, path, raw in _read(source, batch, may_list_nothing):
            if "sops" in raw and raw["kind"] in KINDS:
                warn(str(document.error(path, f"{_title(raw)} is not checked: it is encrypted with SOPS")))
                continue
            obj = placed(_checked(document, path, raw), namespace)
            if not name_of(obj) and dig(obj, "metadata", "generateName"):
                continue  # it is always a new object
            key = obj["kind"], namespace_of(obj), name_of(obj)
            places.setdefault(key, (document, path))
            if found.setdefault(key, obj) != obj:
                twice = f"{key[0]} {excerpt('/'.join(key[1:]))} is given twice, and the two differ"
                if key[0] not in KINDS:
                    raise document.error(path, twice)
                warn(str(document.error(path, f"{twice.replace(' /', ' ')}; the later one is read as a patch")))
                found[key] = merged(found[key], None, obj)
    for key, (document, path) in places.items():
        if key[0] in KINDS and (why := validity.why_unusable(KINDS[key[0]], found[key])):
            warn(str(document.error(path, f"{_title(found.pop(key))} is not checked: {why}")))
    return found


def _title(obj: Json) -> str:
    return f"{obj['kind']} {excerpt(name_of(obj))}".rstrip()


def _read(source: str, batch: Batch, may_list_nothing: bool) -> Iterator[tuple[Document, shapes.Path, Json]]:
    """A source without any object is an error, since that is what a failed `helm template` leaves in a pipe."""
    gc.disable()  # manifests have no cycles, yet each collection would walk them
    try:
        found = list(_documents(source, batch))
    finally:
        gc.freeze()
        gc.enable()
    for document in found:
        yield from ((document, path, raw) for path, raw in _objects(document, document.data, (), ""))
    if not any(_holds_an_object(document.data, may_list_nothing) for document in found):
        advice = "Check the path, or the command that wrote it"
        if may_list_nothing:
            advice += '. If nothing is deployed yet, give it {"kind": "List", "items": []}'
        raise NoManifest(f"{_STDIN if source == '-' else source} holds no manifest at all. {advice}")


def _holds_an_object(data: Any, may_list_nothing: bool) -> bool:
    if isinstance(data, list):
        return any(_holds_an_object(item, may_list_nothing) for item in data)
    kind = text_at(data, "kind")
    return bool(kind) and (may_list_nothing or not kind.endswith("List") or bool(data.get("items", True)))


def _documents(source: str, batch: Batch) -> Iterator[Document]:
    if source == "-":
        yield from documents.read_stream(sys.stdin.buffer, _STDIN, batch)
    elif (path := Path(source)).is_dir():
        for file in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if file.suffix.lower() in _SUFFIXES and file.is_file() and not hidden:
                yield from documents.read_file(file, batch)
    else:
        yield from documents.read_file(path, batch)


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
                yield path, data | {"kind": kind}
        elif kind in KINDS:
            if _is_built_in(data, KINDS[kind].resource):
                yield path, data | {"kind": kind}
        elif _is_meant_as_a_set(data, kind):
            meant = next((one for one in _OTHER_KINDS_OF_APPS if one.lower() in kind.lower()), "StatefulSet")
            raise document.error((*path, "kind"), f"kind must be {meant}, not {quoted(kind)}")
    elif data is not None:
        raise document.error(path, "holds plain text where a Kubernetes object should be")


def _is_built_in(data: Json, resource: Resource) -> bool:
    """Knative has a Service and Volcano a Job, and a chart's values may say `kind: DaemonSet`."""
    if not data.get("apiVersion"):
        return bool(name_of(data))
    group, _, version = str(data["apiVersion"]).rpartition("/")
    return group == resource.group and re.fullmatch(r"v\d+((alpha|beta)\d+)?", version) is not None


def _is_meant_as_a_set(data: Json, kind: str) -> bool:
    """Whether this looks like a StatefulSet with a misspelt kind, which `plan` must not skip in silence."""
    if "apiVersion" not in data:
        return bool(dig(data, "spec", "volumeClaimTemplates"))
    return str(data["apiVersion"]).startswith("apps/") and kind not in _OTHER_KINDS_OF_APPS


def _checked(document: Document, path: shapes.Path, raw: Json) -> Json:
    try:
        if raw["kind"] in KINDS:
            raw = _as_json(raw)
            validity.check(KINDS[raw["kind"]], raw)
        else:
            _check_set(raw)
    except shapes.Malformed as error:
        raise document.error((*path, *error.path), f"{_title(raw)}: {error}") from None
    return raw


def _check_set(raw: Json) -> None:
    shape.check(raw)
    for field in _REQUIRED:
        if not dig(raw, *field):
            raise shapes.Malformed(field, "is missing")
    for key in ("name", "namespace"):
        if (name := raw["metadata"].get(key)) and not is_name(name):
            raise shapes.Malformed(("metadata", key), f"{quoted(name)} is not a Kubernetes name")
    _check_json(raw, ())


def _as_json(raw: Json) -> Json:
    """Few objects have a key that is a number, so only those are copied."""
    try:
        _check_json(raw, ())
    except shapes.Malformed:
        raw = _with_text_keys(raw)
        _check_json(raw, ())
    return raw


def _with_text_keys(value: Any) -> Any:
    """kubectl reads a key such as 9000 as text, and ConfigMaps that map ports rely on that."""
    if isinstance(value, dict):
        return {json.dumps(key) if isinstance(key, int | float) else key: _with_text_keys(value[key]) for key in value}
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def _check_json(value: Any, path: shapes.Path) -> None:
    """Reject what YAML can express and JSON cannot, such as a key that is a number. The API server takes only JSON."""
    is_mapping = type(value) is dict
    for key, item in value.items() if is_mapping else enumerate(value):
        if is_mapping and type(key) is not str:
            raise shapes.Malformed(path, f"has the key {excerpt(str(key))}, which needs quotes")
        if (kind := type(item)) is str:
            if not item.isascii() and _SURROGATE.search(item):
                raise shapes.Malformed((*path, key), "is not valid Unicode")
        elif kind is dict or kind is list:
            _check_json(item, (*path, key))
        elif item is not None and kind not in (int, bool, float):
            raise shapes.Malformed((*path, key), "has a YAML type that Kubernetes does not take")


def placed(obj: Json, namespace: str) -> Json:
    """Charts often give a cluster-scoped object a namespace, which the API server ignores."""
    where = (namespace_of(obj) or namespace) if _RESOURCES[obj["kind"]].namespaced else None
    return with_value(obj, ("metadata", "namespace"), where)


def ref_to(obj: Json) -> Ref:
    """An older cluster may serve a kind only in the beta version that the manifest names."""
    resource = _RESOURCES[obj["kind"]]
    if obj["kind"] in KINDS and obj.get("apiVersion"):
        resource = replace(resource, api_version=obj["apiVersion"])
    return Ref(resource, namespace_of(obj), name_of(obj))


def twin(objects: Objects, key: Key) -> Json | None:
    """Find the object of this kind, namespace and name among those of `--from`.

    The output of `kubectl get` has a namespace and that of `helm template` often has none, so a missing namespace on
    either side matches any.
    """
    kind, namespace, name = key
    found = objects.get(key) or objects.get((kind, "", name))
    if not (found or namespace):
        alike = objects.namesakes.get((kind, name), [])
        if len(alike) > 1:
            raise SeveralTwins(f"several {kind}s in --from are called {excerpt(name)}; choose the namespace with -n")
        found = next(iter(alike), None)
    return found and placed(found, namespace or "default")
