"""Checking that the fields which the table reads have the types that Kubernetes takes.

A shape is a type, a list that holds the shape of each item, or a mapping in which "*" stands for every key. A null fits
any shape. No error but that of a quantity repeats the value, which may be a Secret's.
"""

from typing import Any

from unstuck.kube.objects import quantity
from unstuck.kube.shapes import Malformed, Path
from unstuck.text import quoted

QUANTITY = "quantity"
TEXTS = {"*": str}
METADATA = {"name": str, "generateName": str, "namespace": str, "labels": TEXTS, "annotations": TEXTS}
SELECTOR = {"matchLabels": TEXTS, "matchExpressions": [{"key": str, "operator": str, "values": [str]}]}
RESOURCES = {"requests": {"*": QUANTITY}, "limits": {"*": QUANTITY}}
_CONTAINERS = [{"name": str, "image": str, "env": [{"name": str, "value": str}], "resources": RESOURCES}]
POD_TEMPLATE = {
    "metadata": METADATA,
    "spec": {"containers": _CONTAINERS, "initContainers": _CONTAINERS, "volumes": [{"name": str}]},
}
_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a mapping",
    list: "a list",
    type(None): "empty",
}


def check(value: Any, shape: Any, path: Path = ()) -> None:
    """Raises Malformed."""
    if value is None and not (path and isinstance(path[-1], int)):
        return
    if shape == QUANTITY:
        try:
            quantity(value)
        except ValueError:
            raise Malformed(path, f"must be a quantity such as 10Gi, not {quoted(str(value))}") from None
    elif _WORDS[type(value)] != (wanted := _WORDS[shape if isinstance(shape, type) else type(shape)]):
        raise Malformed(path, f"must be {wanted}, not {_WORDS[type(value)]}")
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            check(item, shape[0], (*path, index))
    elif isinstance(shape, dict):
        for key, item in value.items():
            if key in shape or "*" in shape:
                check(item, shape.get(key, shape.get("*")), (*path, key))
