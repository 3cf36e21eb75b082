"""Reading YAML as kubectl does, and within the limits. PyYAML composes each document and gives scalars their types."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.resolver import Resolver

from unstuck.documents.limits import MAX_BYTES, MAX_DEPTH, MAX_NODES, TOO_DEEP, BadFile, Batch
from unstuck.text import excerpt

_TAG = "tag:yaml.org,2002:"
_MERGE = _TAG + "merge"
# To kubectl, dates, `=`, `<<` and times such as 22:30 are text, and sets and ordered maps are what they look like.
_TEXT = {_TAG + name for name in ("str", "timestamp", "value", "merge")}
_NUMBERS = {_TAG + name for name in ("int", "float")}
_COLLECTIONS = {_TAG + name for name in ("map", "seq", "set", "omap", "pairs")}
_TOO_MANY = f"holds a YAML document over the limit of {MAX_NODES:,} keys and values; split it up, or give it as JSON"


class _Loader(Composer, yaml.CSafeLoader):
    """The composer is the one in Python. That in C refuses a repeated anchor, and has no guard on its stack."""

    def __init__(self, text: str, source: str = "", unique_keys: bool = False) -> None:
        yaml.CSafeLoader.__init__(self, text.encode())
        Composer.__init__(self)
        self.resolve = lru_cache(4096)(Resolver().resolve)  # type: ignore[method-assign]
        self.source, self.unique_keys = source, unique_keys
        self.nodes = self.values = self.size = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        self.nodes = self.nodes + 1 if parent else 1
        if self.nodes > MAX_NODES:
            raise self._bad(event, _TOO_MANY)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        try:
            return Composer.compose_node(self, parent, index)
        except RecursionError:
            raise self._bad(event, TOO_DEEP) from None

    def value(self, node: Any, depth: int = 0) -> Any:
        """PyYAML's constructor has no limit on what aliases expand to, and loses all but the last `<<` of a mapping."""
        self.values = self.values + 1 if depth else 1
        self.size += len(node.value)
        if self.values > MAX_NODES:
            raise self._bad(node, _TOO_MANY)
        if self.size > MAX_BYTES:
            raise self._bad(node, "is larger than the limit of 64 MiB with its aliases expanded")
        if node.id == "scalar":
            if node.tag in _TEXT or (node.tag in _NUMBERS and ":" in node.value):
                return sys.intern(node.value)  # manifests repeat their words
            try:
                return self.construct_document(node)
            except (ValueError, LookupError) as error:
                raise self._bad(node, f"holds a value that YAML cannot read: {excerpt(str(error))}") from None
        if depth >= MAX_DEPTH:
            raise self._bad(node, TOO_DEEP)
        if node.tag not in _COLLECTIONS:
            self.construct_undefined(node)
        if node.id == "sequence":
            return [self.value(item, depth + 1) for item in node.value]
        own: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        for key, item in node.value:
            if key.id != "scalar":
                raise yaml.MarkedYAMLError(None, None, "a list or a mapping stands where a key must", key.start_mark)
            name, value = self.value(key, depth + 1), self.value(item, depth + 1)
            if key.tag == _MERGE:
                for one in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(one, dict):
                        raise yaml.MarkedYAMLError(None, None, "only mappings can be merged with <<", key.start_mark)
                    merged |= one
            elif self.unique_keys and name in own:
                raise self._bad(key, f"the key {excerpt(key.value)} is given twice")
            else:
                own[name] = value
        return merged | own if merged else own

    def _bad(self, where: Any, cause: str) -> BadFile:
        return BadFile(self.source, where.start_mark.line + 1, cause)


def documents(text: str, source: str, batch: Batch, unique_keys: bool) -> Iterator[tuple[Any, int, str]]:
    """Yield each document's value, line and text. Raises BadFile, and PyYAML's errors for what is not YAML."""
    loader: Any = _Loader(text, source, unique_keys)
    while loader.check_node():
        root = loader.get_node()
        data, start, end = loader.value(root), root.start_mark, root.end_mark
        del root  # or two trees would stand in memory at once
        batch.add(loader.values, source, start.line + 1)
        yield data, start.line + 1, " " * start.column + text[start.index : end.index]


def lines_above(text: str, path: Sequence[str | int]) -> int:
    """Those above this field in one document's text, or above its nearest parent if it is missing."""
    lines, node = 0, _tree(text)
    for step in path:
        if not (found := _field(node, step)):
            break
        lines, node = found[0].start_mark.line, found[1]
    return lines


@lru_cache(maxsize=1)  # one List can get thousands of warnings
def _tree(text: str) -> yaml.Node | None:
    with suppress(yaml.YAMLError, BadFile):  # JSON is nearly always YAML too, and if not, there are no lines to tell
        return _Loader(text).get_single_node()
    return None


def _field(node: Any, step: str | int) -> Any:
    """The nodes of its key and its value, or None."""
    if isinstance(node, yaml.SequenceNode):
        return node.value[step : step + 1] * 2 if isinstance(step, int) else None
    pairs = node.value[::-1] if isinstance(node, yaml.MappingNode) else []
    bases = (item.value if item.id == "sequence" else [item] for key, item in pairs if key.tag == _MERGE)
    own = [(key, item) for key, item in pairs if key.value == step and key.tag != _MERGE]
    return own[0] if own else next(filter(None, (_field(one, step) for some in bases for one in some)), None)
