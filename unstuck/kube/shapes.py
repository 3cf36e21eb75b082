"""Checking that an object has the shape that the rules rely on, and saying in plain words where it has not."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from unstuck.text import excerpt

T = TypeVar("T")
Path = tuple[str | int, ...]
_Texts = dict[str, str | None] | None
_PLAIN_WORDS = {
    "Object missing required field": "has no",
    "Expected": "must be",
    ", got": ", not",
    " | null": "",
    "`str`": "text",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`object`": "a mapping",
    "`array`": "a list",
    "`null`": "empty",
    "`int | float | str`": "a quantity",
}


class Malformed(ValueError):
    def __init__(self, path: Path, cause: str) -> None:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
        super().__init__(f"{excerpt(where) or 'the object'} {cause}")
        self.path = path


class Shape(Struct, rename="camel", gc=False):
    pass


class MetaShape(Shape):
    name: str | None = None
    namespace: str | None = None
    labels: _Texts = None
    annotations: _Texts = None
    finalizers: list[str] | None = None


class _Term(Shape):
    key: str
    operator: str
    values: list[str] | None = None


class SelectorShape(Shape):
    match_labels: _Texts = None
    match_expressions: list[_Term] | None = None


class PodTemplateShape(Shape):
    metadata: MetaShape | None = None


def converted(obj: Any, shape: type[T]) -> T:
    """Raises Malformed."""
    try:
        return msgspec.convert(obj, shape)
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at ")
        for old, new in _PLAIN_WORDS.items():
            cause = cause.replace(old, new)
        path = tuple(name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", where))
        raise Malformed(path, f"has a value that {cause}" if "[...]" in where else cause) from None
