"""Reading the YAML and JSON that people write, with errors that name the file, the line and the cause.

A file may be in UTF-8, UTF-16 or UTF-32, since Windows PowerShell saves redirected output as UTF-16. Its size and depth
are limited, because a few lines of YAML aliases can expand to gigabytes.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from unstuck_core.errors import UnstuckError
from unstuck_core.text import excerpt, printable

MAX_BYTES = 64 << 20
MAX_DEPTH = 100
# Each scalar, list and mapping counts this much beyond its text, which is the least that it takes to write one out.
_NODE_BYTES = 2
_SPACE = re.compile(r"\s*")
_HINTS = (
    (r"\{\{", "this looks like a template: render it first"),
    (r"^ *\t", "indent with spaces, not tabs"),
    (r":\xa0|^ *\xa0", "a no-break space stands where a plain one must, here or just above"),
    (r"^```", "remove the Markdown fence"),
    (r"^\s*(//|/\*)", "JSON has no comments, and YAML's begin with #"),
)


class _Loader(yaml.CSafeLoader):
    """Reads dates, times such as 22:30 and a lone `=` as strings, as kubectl does. PyYAML would give them types."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def _number_or_time(loader: _Loader, node: yaml.ScalarNode) -> Any:
    return node.value if ":" in node.value else yaml.CSafeLoader.yaml_constructors[node.tag](loader, node)


for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _number_or_time)


class BadFile(UnstuckError):
    def __init__(self, source: str, line: int | None, cause: str) -> None:
        super().__init__(f"{printable(source)}{f', line {line}' if line else ''}: {cause}")


@dataclass(frozen=True)
class Document:
    data: Any
    source: str
    line: int
    written: yaml.Node | str  # the YAML as parsed, or the JSON as text

    def error(self, path: Sequence[str | int], cause: str) -> BadFile:
        """Make an error that points at this field's line, or at its nearest parent's if the field is missing."""
        line, node = self.line, self._node()
        for step in path:
            if isinstance(node, yaml.MappingNode):
                marked, node = next((pair for pair in node.value[::-1] if pair[0].value == step), (None, None))
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                marked = node = node.value[step]
            else:
                break
            line = marked.start_mark.line + 1 if marked else line
        return BadFile(self.source, line, cause)

    def _node(self) -> yaml.Node | None:
        if not isinstance(self.written, str):
            return self.written
        # The JSON parser keeps no line numbers. The YAML parser does, and it can read nearly all JSON.
        with suppress(yaml.YAMLError):
            return _Loader("\n" * (self.line - 1) + self.written.replace("\t", " ")).get_single_node()
        return None


def read_file(path: Path, *, unique_keys: bool = False) -> list[Document]:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path), unique_keys=unique_keys)
    except OSError as error:
        raise BadFile(str(path), None, f"cannot be read: {error.strerror}") from None


def read_stream(stream: BinaryIO, source: str, *, unique_keys: bool = False) -> list[Document]:
    raw = stream.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise BadFile(source, None, "is larger than the limit of 64 MiB")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise BadFile(source, line, f"is not valid {error.encoding.upper()}; save it as UTF-8") from None
    # Files that were joined with `cat` have a byte order mark at each seam.
    return parse(text.removeprefix("\ufeff").replace("\n\ufeff", "\n"), source, unique_keys=unique_keys)


def parse(text: str, source: str, *, unique_keys: bool = False) -> list[Document]:
    """Return the documents in the text, without the empty ones. With `unique_keys`, a repeated key is an error."""
    json_error = None
    if text.lstrip()[:1] in ("{", "["):
        try:
            return list(_json_documents(text, source, unique_keys))
        except json.JSONDecodeError as error:
            json_error = error  # it may still be YAML, whose flow style also begins with a bracket
    try:
        _check_yaml(text, source, unique_keys)
        return list(_yaml_documents(text, source))
    except yaml.MarkedYAMLError as error:
        if json_error:
            line = json_error.lineno
            raise BadFile(source, line, f"is not valid JSON: {json_error.msg}{_hint(text, line)}") from None
        # The parser notices a missing colon only on the next line, so point at the line of the key.
        mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
        line = mark.line + 1 if mark else 0
        if "nesting depth" in (error.problem or ""):
            raise _too_deep(source, line) from None
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        raise BadFile(source, line, f"is not valid YAML: {excerpt(cause)}{_hint(text, line)}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise BadFile(source, line, "holds a control character, which YAML does not allow") from None


def _hint(text: str, line: int) -> str:
    """Name a common mistake, if there is one. It may lie a few lines above the place where the parser gave up."""
    rows = "\n".join(text.split("\n")[max(line - 3, 0) : line])
    return next((f" ({hint})" for pattern, hint in _HINTS if re.search(pattern, rows, re.MULTILINE)), "")


def _too_deep(source: str, line: int) -> BadFile:
    return BadFile(source, line, f"is nested deeper than the limit of {MAX_DEPTH}")


def _json_documents(text: str, source: str, unique_keys: bool) -> Iterator[Document]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
            raise BadFile(source, None, f"the key {excerpt(twice[0])} is given twice")
        return dict(pairs)

    decoder, line, counted, end = json.JSONDecoder(object_pairs_hook=unique if unique_keys else None), 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            data, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise _too_deep(source, line) from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise BadFile(source, line, "holds a number that is too long") from None
        level = [data]
        for _ in range(MAX_DEPTH):
            level = [child for item in level for child in _children(item) if isinstance(child, dict | list)]
        if level:
            raise _too_deep(source, line)
        yield Document(data, source, line, text[start:end])


def _children(item: Any) -> Any:
    return item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end the parser has not reached yet."""

    anchor: str | None
    start: int
    keys: set[str] | None
    height: int = 0
    children: int = 0


def _check_yaml(text: str, source: str, unique_keys: bool) -> None:
    """Enforce the limits on size and depth, by adding up what the aliases would expand to without expanding them."""
    anchors: dict[str, tuple[int, int]] = {}  # the expanded size and the depth of each
    stack: list[_Open] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        line, height = event.start_mark.line + 1 if event.start_mark else 0, 0
        if isinstance(event, yaml.ScalarEvent):
            total += len(event.value) + _NODE_BYTES
            if event.anchor:
                anchors[event.anchor] = (len(event.value) + _NODE_BYTES, 0)
            if stack and (keys := stack[-1].keys) is not None and stack[-1].children % 2 == 0:
                if event.value in keys and event.value != "<<":
                    raise BadFile(source, line, f"the key {excerpt(event.value)} is given twice")
                keys.add(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            keyed = unique_keys and isinstance(event, yaml.MappingStartEvent)
            stack.append(_Open(event.anchor, total, set() if keyed else None))
            anchors.pop(event.anchor or "", None)
            total += _NODE_BYTES
            if len(stack) > MAX_DEPTH:
                raise _too_deep(source, line)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            height = closed.height + 1
            if closed.anchor:
                anchors[closed.anchor] = (total - closed.start, height)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise BadFile(source, line, f"the alias *{excerpt(event.anchor or '')} has no finished anchor")
            length, height = anchors[event.anchor]
            total += length
        if total > MAX_BYTES:
            raise BadFile(source, line, "is larger than the limit of 64 MiB with its aliases expanded")
        if len(stack) + height > MAX_DEPTH:
            raise _too_deep(source, line)
        if stack:
            stack[-1].height = max(stack[-1].height, height)
            stack[-1].children += 1


def _yaml_documents(text: str, source: str) -> Iterator[Document]:
    loader = _Loader(text)
    while loader.check_node() and (node := loader.get_node()):
        line = node.start_mark.line + 1
        try:
            data = loader.construct_document(node)
        except (ValueError, KeyError) as error:
            raise BadFile(source, line, f"holds a value that YAML cannot read: {excerpt(str(error))}") from None
        if data is not None:
            yield Document(data, source, line, node)
