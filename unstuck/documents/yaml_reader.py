"""Building values straight from libyaml's events, in one pass that also enforces the limits.

PyYAML's own loader first makes a tree of nodes, which takes 35 times the size of the text and most of the time, and it
has no limit on what aliases expand to. It is still what gives each scalar its type.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent
from yaml.constructor import ConstructorError

from unstuck.documents import limits
from unstuck.documents.limits import MAX_BYTES, MAX_COLLECTIONS, MAX_DEPTH, MAX_VALUES, BadFile, Batch
from unstuck.text import excerpt

_TAG = "tag:yaml.org,2002:"
# Each scalar, list and mapping counts this much beyond its text, which is the least that it takes to write one out.
_NODE_BYTES = 2
_MOST_WORDS = 100_000
_UNKNOWN = object()


class _Loader(yaml.CSafeLoader):
    """Reads dates, times such as 22:30, `=` and `<<` as strings, as kubectl does. PyYAML would give them types."""


def _text(loader: _Loader, node: yaml.ScalarNode) -> Any:
    return loader.construct_scalar(node)


def _number_or_time(loader: _Loader, node: yaml.ScalarNode) -> Any:
    return node.value if ":" in node.value else yaml.CSafeLoader.yaml_constructors[node.tag](loader, node)


for _name in ("timestamp", "value", "merge"):
    _Loader.add_constructor(_TAG + _name, _text)
for _name in ("int", "float"):
    _Loader.add_constructor(_TAG + _name, _number_or_time)


class _Anchored(NamedTuple):
    value: Any
    size: int
    values: int
    height: int


def line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def is_merge_key(event: Any) -> bool:
    return type(event) is ScalarEvent and event.value == "<<" and (event.implicit[0] or event.tag == _TAG + "merge")


class YamlReader:
    def __init__(self, text: bytes, source: str, batch: Batch, unique_keys: bool) -> None:
        self._loader: Any = _Loader(text)
        self._next = self._loader.get_event
        self._source, self._batch, self._unique_keys = source, batch, unique_keys
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0
        self._aliased = 0  # the values that this document's aliases stand for
        self._deepest = 0  # since the innermost open anchor began
        # What makes no sense is often only the first sign of broken syntax further on, which says more. So it waits.
        self._nonsense: Exception | None = None

    def documents(self) -> Iterator[tuple[Any, int]]:
        """Yield each document's value and line. Raises BadFile, and PyYAML's errors for what is not YAML."""
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                self._anchors, self._aliased = {}, 0
                root = self._next()
                value = self._value(root, 0)
                # What an alias stands for takes no memory until the document is used.
                self._count(root, 0, self._aliased)
                yield value, line_of(root)
        if self._nonsense:
            raise self._nonsense

    def _value(self, event: Any, depth: int) -> Any:
        """Read what begins with this event. `depth` is the number of lists and mappings around it."""
        if event.anchor is not None:
            return self._alias(event, depth) if type(event) is AliasEvent else self._anchor(event, depth)
        if type(event) is ScalarEvent:
            self._count(event, len(event.value) + _NODE_BYTES, 1)
            if not event.implicit[0]:
                return self._typed(event) if event.tag else event.value
            value = self._batch.words.get(event.value, _UNKNOWN)
            return self._word(event) if value is _UNKNOWN else value
        self._count(event, _NODE_BYTES, 1)
        self._batch.collections += 1
        if self._batch.collections > MAX_COLLECTIONS:
            raise limits.too_many_collections(self._source, line_of(event))
        if depth >= self._deepest:
            self._reach(event, depth + 1)
        is_mapping = type(event) is MappingStartEvent
        if event.tag not in (None, "!"):
            # kubectl reads `!!set` and `!!omap` as they are written. PyYAML only has to know the tag.
            self._construct((yaml.MappingNode if is_mapping else yaml.SequenceNode)(event.tag, []), event)
        return self._mapping(depth + 1) if is_mapping else self._list(depth + 1)

    def _count(self, event: Any, size: int, values: int) -> None:
        self._size += size
        self._batch.values += values
        if self._size > MAX_BYTES:
            raise self._bad(event, "is larger than the limit of 64 MiB with its aliases expanded")
        if self._batch.values > MAX_VALUES:
            raise limits.too_many(self._source, line_of(event))

    def _reach(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise limits.too_deep(self._source, line_of(event))
        self._deepest = max(self._deepest, depth)

    def _list(self, depth: int) -> list[Any]:
        found = []
        while type(event := self._next()) is not SequenceEndEvent:
            found.append(self._value(event, depth))
        return found

    def _mapping(self, depth: int) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        written = set[str]() if self._unique_keys else None
        while type(event := self._next()) is not MappingEndEvent:
            key = self._value(event, depth)
            if key == "<<" and is_merge_key(event):
                merged |= self._merged(self._next(), depth)
                continue
            if type(key) is not str and isinstance(key, dict | list):
                self._not_a_mapping(event, "found unhashable key")
                key = None
            if written is not None and type(event) is ScalarEvent:
                if event.value in written:
                    raise self._bad(event, f"the key {excerpt(event.value)} is given twice")
                written.add(event.value)
            found[key] = self._value(self._next(), depth)
        return merged | found if merged else found

    def _merged(self, event: Any, depth: int) -> dict[Any, Any]:
        """Of several mappings, the first that has a key gives its value."""
        value, merged = self._value(event, depth), {}
        for one in reversed(value) if isinstance(value, list) else [value]:
            if isinstance(one, dict):
                merged.update(one)
            else:
                self._not_a_mapping(event, "expected a mapping or a list of mappings for merging")
        return merged

    def _anchor(self, event: Any, depth: int) -> Any:
        name, event.anchor = event.anchor, None
        self._anchors.pop(name, None)
        size, values, deepest = self._size, self._batch.values + self._aliased, self._deepest
        self._deepest = depth
        value = self._value(event, depth)
        values = self._batch.values + self._aliased - values
        self._anchors[name] = _Anchored(value, self._size - size, values, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if not (anchored := self._anchors.get(event.anchor)):
            raise self._bad(event, f"the alias *{excerpt(event.anchor)} has no finished anchor")
        self._aliased += anchored.values
        self._count(event, anchored.size, 0)
        self._reach(event, depth + anchored.height)
        return anchored.value

    def _word(self, event: Any) -> Any:
        value = self._typed(event)
        if len(self._batch.words) >= _MOST_WORDS:
            self._batch.words.clear()  # the common ones are soon back
        self._batch.words[event.value] = value
        return value

    def _typed(self, event: Any) -> Any:
        tag = self._loader.resolve(yaml.ScalarNode, event.value, event.implicit) if event.implicit[0] else event.tag
        return event.value if tag == _TAG + "str" else self._construct(yaml.ScalarNode(tag, event.value), event)

    def _construct(self, node: yaml.Node, event: Any) -> Any:
        if self._nonsense:
            return None
        node.start_mark = event.start_mark
        try:
            return self._loader.construct_document(node)
        except (ValueError, LookupError) as error:
            self._nonsense = self._bad(event, f"holds a value that YAML cannot read: {excerpt(str(error))}")
        except ConstructorError as error:
            self._nonsense = error
        return None

    def _not_a_mapping(self, event: Any, problem: str) -> None:
        error = ConstructorError("while constructing a mapping", None, problem, event.start_mark)
        self._nonsense = self._nonsense or error

    def _bad(self, event: Any, cause: str) -> BadFile:
        return BadFile(self._source, line_of(event), cause)
