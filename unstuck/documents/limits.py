"""How much may be read, and the error for a file that cannot be.

A few lines of YAML aliases can expand to gigabytes, and a file of nothing but brackets takes thirty times its size in
memory. So bytes, depth and values are each limited, and an alias counts as all that it stands for.
"""

from dataclasses import dataclass, field
from typing import Any

from unstuck.errors import UnstuckError
from unstuck.text import printable

MAX_BYTES = 64 << 20
MAX_DEPTH = 100
MAX_VALUES = 5_000_000
MAX_COLLECTIONS = 1_000_000  # each of these takes three times the memory of a word


class BadFile(UnstuckError):
    def __init__(self, source: str, line: int | None, cause: str) -> None:
        super().__init__(f"{printable(source)}{f', line {line}' if line else ''}: {cause}")


@dataclass
class Batch:
    """Files that are held in memory together. They share the limits on values, and one copy of each common word."""

    values: int = 0  # each key, scalar, list and mapping so far
    collections: int = 0  # the lists and mappings among them, as written
    words: dict[str, Any] = field(default_factory=dict)  # the values of unquoted YAML scalars, by their text


def too_deep(source: str, line: int) -> BadFile:
    return BadFile(source, line, f"is nested deeper than the limit of {MAX_DEPTH}")


def too_many(source: str, line: int) -> BadFile:
    return _over(source, line, f"{MAX_VALUES:,} keys and values")


def too_many_collections(source: str, line: int) -> BadFile:
    return _over(source, line, f"{MAX_COLLECTIONS:,} lists and mappings")


def _over(source: str, line: int, limit: str) -> BadFile:
    return BadFile(source, line, f"brings the input over the limit of {limit}; split it up")
