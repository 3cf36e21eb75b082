"""Reading one or more JSON values that follow each other, within the limits."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from unstuck.documents.limits import MAX_DEPTH, TOO_DEEP, BadFile, Batch
from unstuck.text import excerpt

_START = re.compile(r"\S")


def documents(text: str, source: str, batch: Batch, unique_keys: bool) -> Iterator[tuple[Any, int, str]]:
    """Yield each document's value, line and text. Raises BadFile and JSONDecodeError."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
            raise BadFile(source, None, f"the key {excerpt(twice[0])} is given twice")
        return dict(pairs)

    # The decoder cannot be stopped halfway. One of these marks stands before each key and value that it will build.
    counted = Batch(batch.values)
    counted.add(sum(map(text.count, "[{,:")), source, None)
    decoder, line, start, end = json.JSONDecoder(object_pairs_hook=unique if unique_keys else None), 1, 0, 0
    while found := _START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        counted.add(1, source, line)
        try:
            data, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise BadFile(source, line, TOO_DEEP) from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise BadFile(source, line, "holds a number that is too long") from None
        if _is_too_deep(data):
            raise BadFile(source, line, TOO_DEEP)
        yield data, line, text[start:end]
    batch.values = counted.values  # only now, or flow-style YAML would count twice


def _is_too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_DEPTH):
        if not (level := [child for item in level for child in _children(item) if isinstance(child, dict | list)]):
            return False
    return True


def _children(item: Any) -> Any:
    return item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
