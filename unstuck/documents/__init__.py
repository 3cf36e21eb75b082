"""Reading the YAML and JSON that people write, with errors that name the file, the line and the cause.

A file may be in UTF-8, UTF-16 or UTF-32, since Windows PowerShell saves redirected output as UTF-16.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from unstuck.documents import json_reader, yaml_reader
from unstuck.documents.limits import MAX_BYTES, TOO_DEEP, BadFile, Batch
from unstuck.text import excerpt

_HINTS = (
    (r"\{\{", "this looks like a template: render it first"),
    (r"^ *\t", "indent with spaces, not tabs"),
    (r":\xa0|^ *\xa0", "a no-break space stands where a plain one must, here or just above"),
    (r"^```", "remove the Markdown fence"),
    (r"^\s*(//|/\*)", "JSON has no comments, and YAML's begin with #"),
)


@dataclass(frozen=True, slots=True)
class Document:
    source: str
    data: Any
    line: int
    written: str

    def error(self, path: Sequence[str | int], cause: str) -> BadFile:
        """Make an error that points at this field's line, or at its nearest parent's if the field is missing."""
        above = yaml_reader.lines_above(self.written, path) if path else 0
        return BadFile(self.source, self.line + above, cause)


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
            return [Document(source, *one) for one in json_reader.documents(text, source, batch, unique_keys)]
        except json.JSONDecodeError as error:
            # It may still be YAML, whose flow style also begins with a bracket.
            json_error = BadFile(source, error.lineno, f"is not valid JSON: {error.msg}{_hint(text, error.lineno)}")
    try:
        found = yaml_reader.documents(text, source, batch, unique_keys)
        return [Document(source, data, line, written) for data, line, written in found if data is not None]
    except yaml.MarkedYAMLError as error:
        raise json_error or _not_yaml(text, source, error) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise BadFile(source, line, "holds a control character, which YAML does not allow") from None


def _not_yaml(text: str, source: str, error: yaml.MarkedYAMLError) -> BadFile:
    # The parser notices a missing colon only on the next line, so point at the line of the key.
    mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
    line = mark.line + 1 if mark else 0
    if "nesting depth" in (error.problem or ""):
        return BadFile(source, line, TOO_DEEP)
    cause = ", ".join(part for part in (error.context, error.problem) if part)
    return BadFile(source, line, f"is not valid YAML: {excerpt(cause)}{_hint(text, line)}")


def _hint(text: str, line: int) -> str:
    """Name a common mistake, if there is one. It may lie a few lines above the place where the parser gave up."""
    rows = "\n".join(text.split("\n", line)[max(line - 3, 0) : line])
    return next((f" ({hint})" for pattern, hint in _HINTS if re.search(pattern, rows, re.MULTILINE)), "")
