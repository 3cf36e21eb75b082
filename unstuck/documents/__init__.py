"""Reading the YAML and JSON that people write, with errors that name the file, the line and the cause.

A file may be in UTF-8, UTF-16 or UTF-32, since Windows PowerShell saves redirected output as UTF-16.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from unstuck.documents import json_reader
from unstuck.documents.limits import MAX_BYTES, BadFile, Batch, too_deep
from unstuck.documents.outline import Outline
from unstuck.documents.yaml_reader import YamlReader
from unstuck.text import excerpt

_HINTS = (
    (r"\{\{", "this looks like a template: render it first"),
    (r"^ *\t", "indent with spaces, not tabs"),
    (r":\xa0|^ *\xa0", "a no-break space stands where a plain one must, here or just above"),
    (r"^```", "remove the Markdown fence"),
    (r"^\s*(//|/\*)", "JSON has no comments, and YAML's begin with #"),
)


@dataclass(slots=True)
class _Text:
    """A whole YAML file, or one document of a JSON file. It is kept for the lines of its fields."""

    written: bytes
    lines_above: int = 0
    outline: Outline | None = None

    def line(self, document: int, path: Sequence[str | int]) -> int | None:
        self.outline = self.outline or Outline(self.written)
        line = self.outline.line(document, path)
        return line and self.lines_above + line


@dataclass(frozen=True, slots=True)
class Document:
    data: Any
    source: str
    line: int
    _text: _Text
    _number: int = 0  # among the documents of that text

    def error(self, path: Sequence[str | int], cause: str) -> BadFile:
        """Make an error that points at this field's line, or at its nearest parent's if the field is missing."""
        line = self._text.line(self._number, path) if path else None
        return BadFile(self.source, line or self.line, cause)


def read_file(path: Path, batch: Batch | None = None, *, unique_keys: bool = False) -> list[Document]:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path), batch, unique_keys=unique_keys)
    except OSError as error:
        raise BadFile(str(path), None, f"cannot be read: {error.strerror}") from None


def read_stream(
    stream: BinaryIO, source: str, batch: Batch | None = None, *, unique_keys: bool = False
) -> list[Document]:
    return parse(_decoded(stream.read(MAX_BYTES + 1), source), source, batch, unique_keys=unique_keys)


def _decoded(raw: bytes, source: str) -> str:
    if len(raw) > MAX_BYTES:
        raise BadFile(source, None, "is larger than the limit of 64 MiB")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise BadFile(source, line, f"is not valid {error.encoding.upper()}; save it as UTF-8") from None
    # Files that were joined with `cat` have a byte order mark at each seam.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def parse(text: str, source: str, batch: Batch | None = None, *, unique_keys: bool = False) -> list[Document]:
    """Return the documents in the text, without the empty ones. With `unique_keys`, a repeated key is an error."""
    batch, json_error = batch or Batch(), None
    if re.match(r"\s*[{[]", text):
        try:
            return list(_json_documents(text, source, batch, unique_keys))
        except json.JSONDecodeError as error:
            # It may still be YAML, whose flow style also begins with a bracket.
            json_error = BadFile(source, error.lineno, f"is not valid JSON: {error.msg}{_hint(text, error.lineno)}")
    kept = _Text(text.encode())
    del text  # with a single emoji in it, it takes four bytes for each character
    try:
        found = enumerate(YamlReader(kept.written, source, batch, unique_keys).documents())
        return [Document(data, source, line, kept, number) for number, (data, line) in found if data is not None]
    except yaml.MarkedYAMLError as error:
        raise json_error or _not_yaml(kept.written.decode(), source, error) from None
    except yaml.reader.ReaderError as error:
        line = kept.written.count(b"\n", 0, error.position) + 1
        raise BadFile(source, line, "holds a control character, which YAML does not allow") from None


def _json_documents(text: str, source: str, batch: Batch, unique_keys: bool) -> Iterator[Document]:
    for data, line, place in json_reader.documents(text, source, batch, unique_keys):
        # The JSON parser keeps no line numbers. The YAML parser does, and it can read nearly all JSON.
        yield Document(data, source, line, _Text(text[place].encode().replace(b"\t", b" "), line - 1))


def _not_yaml(text: str, source: str, error: yaml.MarkedYAMLError) -> BadFile:
    # The parser notices a missing colon only on the next line, so point at the line of the key.
    mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
    line = mark.line + 1 if mark else 0
    if "nesting depth" in (error.problem or ""):
        return too_deep(source, line)
    cause = ", ".join(part for part in (error.context, error.problem) if part)
    return BadFile(source, line, f"is not valid YAML: {excerpt(cause)}{_hint(text, line)}")


def _hint(text: str, line: int) -> str:
    """Name a common mistake, if there is one. It may lie a few lines above the place where the parser gave up."""
    rows = "\n".join(text.split("\n", line)[max(line - 3, 0) : line])
    return next((f" ({hint})" for pattern, hint in _HINTS if re.search(pattern, rows, re.MULTILINE)), "")
