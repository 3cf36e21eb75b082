"""Finding the line of a field, for an error or a warning.

The readers keep no positions, since most files never need one. The first question about a text parses it again, into
three flat lists that answer every later question too.
"""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import yaml

from unstuck.documents.yaml_reader import is_merge_key, line_of

_LIST, _MAPPING, _MERGE_KEY = object(), object(), object()


class Outline:
    """The nodes of a YAML text, numbered in the order in which they begin."""

    def __init__(self, text: bytes) -> None:
        self._roots: list[int] = []
        self._lines = array("I")
        self._ends = array("I")  # for each node, the number of the first that is not within it
        self._nodes: list[Any] = []  # a scalar's text, the number of an alias's anchor, or one of the marks above
        self._children: dict[int, dict[Any, tuple[int, int]]] = {}
        with suppress(yaml.YAMLError):  # JSON is nearly always YAML too, and if not, there are no lines to tell
            self._read(text)

    def line(self, document: int, path: Sequence[str | int]) -> int | None:
        """The line of this field, or of its nearest parent if it is missing. None if that is the document itself."""
        if document >= len(self._roots):
            return None
        line, node = None, self._roots[document]
        for step in path:
            if step not in (children := self._children_of(node)):
                break
            line, node = children[step]
        return line

    def _read(self, text: bytes) -> None:
        anchors: dict[str, int] = {}
        words: dict[str, str] = {}
        open_nodes: list[int] = []
        roots = []
        for event in yaml.parse(text, yaml.CSafeLoader):
            number = len(self._nodes)
            if isinstance(event, yaml.CollectionEndEvent):
                self._ends[open_nodes.pop()] = number
            elif isinstance(event, yaml.DocumentStartEvent):
                roots.append(number)
            elif isinstance(event, yaml.NodeEvent):
                self._lines.append(line_of(event))
                self._ends.append(number + 1)
                if isinstance(event, yaml.AliasEvent):
                    self._nodes.append(anchors[event.anchor or ""])
                    continue
                if event.anchor:
                    anchors[event.anchor] = number
                if isinstance(event, yaml.ScalarEvent):
                    self._nodes.append(
                        _MERGE_KEY if is_merge_key(event) else words.setdefault(event.value, event.value)
                    )
                else:
                    self._nodes.append(_LIST if isinstance(event, yaml.SequenceStartEvent) else _MAPPING)
                    open_nodes.append(number)
        self._roots = roots

    def _within(self, node: int) -> Iterator[int]:
        """The nodes directly below this one, with each alias replaced by its anchor."""
        child = node + 1
        while child < self._ends[node]:
            yield self._nodes[child] if isinstance(self._nodes[child], int) else child
            child = self._ends[child]

    def _children_of(self, node: int) -> dict[Any, tuple[int, int]]:
        """The line and the node for each key or position."""
        if node not in self._children:
            within, merged, own = self._within(node), {}, dict[Any, tuple[int, int]]()
            if self._nodes[node] is _LIST:
                own = {index: (self._lines[item], item) for index, item in enumerate(within)}
            for key, value in zip(within, within, strict=True):
                if self._nodes[key] is not _MERGE_KEY:
                    own[self._nodes[key]] = self._lines[key], value
                    continue
                for one in reversed([*self._within(value)]) if self._nodes[value] is _LIST else [value]:
                    merged.update(self._children_of(one))
            self._children[node] = merged | own
        return self._children[node]
