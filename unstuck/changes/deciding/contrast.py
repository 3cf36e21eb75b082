"""Showing how two values differ. Two long values that are cut off at the same length may well look the same."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from unstuck.kube.objects import canonical
from unstuck.text import excerpt

_LONGEST_VALUE = 120
_LONGEST_LIST = 300
_CONTEXT = 20  # characters of a long value that are shown on either side of where it differs


def pair(old: Any, new: Any) -> tuple[str, str]:
    """Both values as text. Of long ones, only the part that differs, with a little around it."""
    texts = [_as_text(old), _as_text(new)]
    if max(map(len, texts)) > _LONGEST_VALUE:
        start = _shared_start(texts)
        end = _shared_start(text[start:][::-1] for text in texts)
        head, tail = max(start - _CONTEXT, 0), max(end - _CONTEXT, 0)
        texts = ["..." * bool(head) + text[head : len(text) - tail] + "..." * bool(tail) for text in texts]
    return excerpt(texts[0], _LONGEST_VALUE), excerpt(texts[1], _LONGEST_VALUE)


def lost_and_gained(old: list[Any], new: list[Any]) -> tuple[str, str]:
    """The items that only the old list has, and those that only the new one has. Either text may be empty."""
    before, after = (dict.fromkeys(map(_as_text, items)) for items in (old, new))
    return _listed([one for one in before if one not in after]), _listed([one for one in after if one not in before])


def _shared_start(texts: Iterable[str]) -> int:
    return sum(1 for _ in takewhile(lambda both: both[0] == both[1], zip(*texts, strict=False)))


def _listed(items: list[str]) -> str:
    text = ""
    for index, item in enumerate(items):
        if index and len(text) + len(item) > _LONGEST_LIST:
            return f"{text} and {len(items) - index} more"
        text += ("," if index else "") + excerpt(item, _LONGEST_LIST)
    return text


def _as_text(value: Any) -> str:
    return "(none)" if value is None else value if value and isinstance(value, str) else canonical(value)
