"""How much may be read, and the error for a file that cannot be.

A few lines of YAML aliases can expand to gigabytes, and a file of nothing but brackets takes thirty times its size in
memory. So bytes, depth and values are each limited, and an alias counts as all that it stands for.
"""

from dataclasses import dataclass

from unstuck.errors import UnstuckError
from unstuck.text import printable

MAX_BYTES = 64 << 20
MAX_DEPTH = 100
MAX_VALUES = 5_000_000
MAX_NODES = 1_000_000  # of one YAML document, whose tree takes some 400 bytes for each
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH}"


class BadFile(UnstuckError):
    def __init__(self, source: str, line: int | None, cause: str) -> None:
        super().__init__(f"{printable(source)}{f', line {line}' if line else ''}: {cause}")


@dataclass
class Batch:
    """Files that are held in memory together. They share the limit on values."""

    values: int = 0  # each key, scalar, list and mapping so far

    def add(self, values: int, source: str, line: int | None) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            limit = f"{MAX_VALUES:,} keys and values"
            raise BadFile(source, line, f"brings the input over the limit of {limit}; split it up")
