"""Reading one or more JSON values that follow each other, within the limits."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from unstuck.documents.limits import (
    MAX_COLLECTIONS,
    MAX_DEPTH,
    MAX_VALUES,
    BadFile,
    Batch,
    too_deep,
    too_many,
    too_many_collections,
)
from unstuck.text import excerpt

_SPACE = re.compile(r"\s*")
# A string need not end here, or each quote within an unfinished one would start a new search.
_VALUE = re.compile(r'[\s,:\]}]*+(?:(?P<scalar>"(?:[^"\\]++|\\.)*+"?|[^\s,:\[\]{}"]++)|(?P<collection>[\[{]))?')


def documents(text: str, source: str, batch: Batch, unique_keys: bool) -> Iterator[tuple[Any, int, slice]]:
    """Yield each document's value, its line and its place in the text. Raises BadFile and JSONDecodeError."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
            raise BadFile(source, None, f"the key {excerpt(twice[0])} is given twice")
        return dict(pairs)

    counts = _counted(text, source, batch.values, batch.collections)
    decoder, line, counted, end = json.JSONDecoder(object_pairs_hook=unique if unique_keys else None), 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            data, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise too_deep(source, line) from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise BadFile(source, line, "holds a number that is too long") from None
        if _is_too_deep(data):
            raise too_deep(source, line)
        yield data, line, slice(start, end)
    batch.values, batch.collections = counts


def _counted(text: str, source: str, values: int, collections: int) -> tuple[int, int]:
    """The decoder cannot be stopped halfway, so the values are counted before it builds any."""
    for found in _VALUE.finditer(text):
        values += found.lastgroup is not None
        collections += found.lastgroup == "collection"
        if values > MAX_VALUES or collections > MAX_COLLECTIONS:
            refusal = too_many if values > MAX_VALUES else too_many_collections
            raise refusal(source, text.count("\n", 0, found.end()) + 1)
    return values, collections


def _is_too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_DEPTH):
        if not (level := [child for item in level for child in _children(item) if isinstance(child, dict | list)]):
            return False
    return True


def _children(item: Any) -> Any:
    return item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
