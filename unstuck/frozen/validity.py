"""Whether a manifest of one of the table's kinds is well-formed, and whether it is whole."""

import base64
from typing import Any

from unstuck.frozen import shapes
from unstuck.frozen.table import RBAC, FrozenKind
from unstuck.kube.objects import Json, dig, is_name, map_at, name_of, namespace_of
from unstuck.kube.shapes import Malformed
from unstuck.text import quoted


def check_types(kind: FrozenKind, obj: Json) -> None:
    """Raises Malformed."""
    shapes.check(obj, {"metadata": shapes.METADATA})
    shapes.check(obj, kind.also_reads or {})
    for row in kind.fields:
        if (shape := row.shape) is not None:
            for key in reversed(row.path):
                shape = {key: shape}
            shapes.check(obj, shape)


def check(kind: FrozenKind, obj: Json) -> None:
    """Raises Malformed."""
    check_types(kind, obj)
    if lacking(kind, obj):
        return  # the name of a kustomize patch with a target is arbitrary
    name, namespace = name_of(obj), namespace_of(obj)
    if not name and not dig(obj, "metadata", "generateName"):
        raise Malformed(("metadata", "name"), "is missing")
    if name and not _may_be_called(kind, name) and (kind.required or obj.get("immutable")):
        raise Malformed(("metadata", "name"), f"{quoted(name)} is not a Kubernetes name")
    if namespace and kind.resource.namespaced and not is_name(namespace):
        raise Malformed(("metadata", "namespace"), f"{quoted(namespace)} is not a Kubernetes name")
    if obj.get("immutable") and (field := {"Secret": "data", "ConfigMap": "binaryData"}.get(kind.resource.kind)):
        for key, text in map_at(obj, field).items():
            if not _is_base64(text):
                raise Malformed((field, key), "is not base64")


def lacking(kind: FrozenKind, obj: Json) -> str:
    """A field that every whole object of this kind has and this one lacks, if there is one."""
    return next((field for field in kind.required if not dig(obj, *field.split("."))), "")


def why_unusable(kind: FrozenKind, obj: Json) -> str:
    """A kind without required fields gives its patches away only by a name that no object can have."""
    if field := lacking(kind, obj):
        return f"it has no {field}, and so looks like a patch"
    return "" if _may_be_called(kind, name_of(obj)) else "that is not a Kubernetes name"


def _may_be_called(kind: FrozenKind, name: str) -> bool:
    if kind.resource.group == RBAC:
        return name not in ("", ".", "..") and not {"/", "%"} & set(name)
    return is_name(name.lower() if kind.resource.kind == "CSIDriver" else name)


def _is_base64(text: Any) -> bool:
    try:
        base64.b64decode("".join((text or "").split()), validate=True)
    except ValueError:
        return False
    return True
