"""The places at which two values differ."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from unstuck.frozen.merging import LIST_KEYS, by_key
from unstuck.kube.objects import dig, quantity

_MAPS_OF_QUANTITIES = ("requests", "limits", "overhead")
_QUANTITIES = ("sizeLimit", "divisor")
_NAMED_LISTS = (*LIST_KEYS, "requests", "firstAvailable")  # an apply replaces the last two whole
Leaf = tuple[str, Any, Any]  # the field, the old value and the new one


def differing(field: str, old: Any, new: Any, under: str = "", *, amount: bool = False) -> Iterator[Leaf]:
    if old == new or (amount and _same_amount(old, new)):
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None) and (old or new):
        for key in (old or {}) | (new or {}):
            amount = under in _MAPS_OF_QUANTITIES or key in _QUANTITIES
            yield from differing(f"{field}.{key}", dig(old, key), dig(new, key), key, amount=amount)
    elif under in _NAMED_LISTS and isinstance(old, list | None) and isinstance(new, list | None):
        before, after = by_key(old, under), by_key(new, under)
        for key in before | after:
            if key in before and key in after:
                yield from differing(f"{field}[{key}]", before[key], after[key])
            else:
                yield f"{field}[{key}]", before.get(key), after.get(key)
        if [key for key in before if key in after] != [key for key in after if key in before]:
            yield field, list(before), list(after)
    else:
        yield field, old, new


def _same_amount(old: Any, new: Any) -> bool:
    with suppress(ValueError):
        return old is not None and new is not None and quantity(old) == quantity(new)
    return False
