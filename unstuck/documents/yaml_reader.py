"""Reading YAML with PyYAML, as kubectl reads it and within the limits."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import ConstructorError, SafeConstructor

from unstuck.documents.limits import MAX_BYTES, MAX_DEPTH, MAX_NODES, TOO_DEEP, BadFile, Batch
from unstuck.text import excerpt

_TAG = "tag:yaml.org,2002:"
_TOO_MANY = f"holds a YAML document over the limit of {MAX_NODES:,} keys and values; split it up, or give it as JSON"


class _Loader(Composer, yaml.CSafeLoader):
    """The composer is the one in Python. That in C refuses a repeated anchor, and has no guard on its stack."""

    def __init__(self, text: str, source: str) -> None:
        yaml.CSafeLoader.__init__(self, text.encode())
        Composer.__init__(self)
        self.source, self.nodes = source, 0

    def bad(self, where: Any, cause: str) -> BadFile:
        return BadFile(self.source, where.start_mark.line + 1, cause)

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        self.nodes = self.nodes + 1 if parent else 1
        if self.nodes > MAX_NODES:
            raise self.bad(event, _TOO_MANY)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        try:
            return Composer.compose_node(self, parent, index)
        except RecursionError:
            raise self.bad(event, TOO_DEEP) from None

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """PyYAML's loses all but the last `<<`, and can let the wrong one win of two mappings with a common base."""
        merged, own = [], []
        for key, value in node.value:
            if key.tag != _TAG + "merge":
                own.append((key, value))
                continue
            for one in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(one, yaml.MappingNode):
                    raise ConstructorError(None, None, "only mappings can be merged with <<", one.start_mark)
                self.flatten_mapping(one)
                merged += one.value
        node.value = merged + own

    def text(self, node: Any) -> str:
        return sys.intern(self.construct_scalar(node))  # manifests repeat their words

    def typed(self, node: Any) -> Any:
        try:
            return node.value if ":" in self.text(node) else SafeConstructor.yaml_constructors[node.tag](self, node)
        except (ValueError, LookupError) as error:
            raise self.bad(node, f"holds a value that YAML cannot read: {excerpt(str(error))}") from None


# To kubectl, dates, times such as 22:30, `=` and `<<` are text, and sets and ordered maps are what they look like.
for _names, _construct in (
    ("str timestamp value merge", _Loader.text),
    ("int float bool", _Loader.typed),
    ("set", _Loader.construct_yaml_map),
    ("omap pairs", _Loader.construct_yaml_seq),
):
    for _name in _names.split():
        _Loader.add_constructor(_TAG + _name, _construct)


def documents(text: str, source: str, batch: Batch, unique_keys: bool) -> Iterator[tuple[Any, int, str]]:
    """Yield each document's value, line and text. Raises BadFile, and PyYAML's errors for what is not YAML."""
    loader: Any = _Loader(text, source)
    size = 0
    while loader.check_node():
        root = loader.get_node()
        start, end = root.start_mark, root.end_mark
        for level in _levels(loader, root):
            batch.add(len(level), source, start.line + 1)
            if (size := size + sum(len(node.value) for node in level)) > MAX_BYTES:
                raise loader.bad(root, "is larger than the limit of 64 MiB with its aliases expanded")
            for node in level if unique_keys else ():
                _check_keys(loader, node)
        yield loader.construct_document(root), start.line + 1, " " * start.column + text[start.index : end.index]


def _levels(loader: _Loader, root: yaml.Node) -> Iterator[list[yaml.Node]]:
    """The nodes at each depth, with aliases expanded."""
    level, room = [root], MAX_NODES
    for _ in range(MAX_DEPTH + 1):
        if (room := room - len(level)) < 0:
            raise loader.bad(root, _TOO_MANY)
        yield level
        if not (level := [node for node in level if isinstance(node, yaml.CollectionNode)]):
            return
        below = (chain.from_iterable(one.value) if isinstance(one, yaml.MappingNode) else one.value for one in level)
        level = list(islice(chain.from_iterable(below), room + 1))
    raise loader.bad(root, TOO_DEEP)


def _check_keys(loader: _Loader, node: yaml.Node) -> None:
    seen = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
            if key.value in seen:
                raise loader.bad(key, f"the key {excerpt(key.value)} is given twice")
            seen.add(key.value)


def lines_above(text: str, path: Sequence[str | int]) -> int:
    """Those above this field in one document's text, or above its nearest parent if it is missing."""
    lines, node = 0, _tree(text)
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            marked = node = node.value[step]
        elif isinstance(node, yaml.MappingNode) and (found := [one for one in node.value if one[0].value == step]):
            marked, node = found[-1]
        else:
            break
        lines = marked.start_mark.line
    return lines


@lru_cache(maxsize=1)  # one List can get thousands of warnings
def _tree(text: str) -> yaml.Node | None:
    with suppress(yaml.YAMLError, BadFile):  # JSON is nearly always YAML too, and if not, there are no lines to tell
        loader = _Loader(text, "")
        if root := loader.get_single_node():
            loader.construct_document(root)  # which resolves the merge keys in the tree
            return root
    return None
