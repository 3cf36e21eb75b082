"""Reading the size that somebody types. A volume never shrinks, so nothing is guessed."""

import re

from unstuck.kube.objects import byte_count, quantity
from unstuck.text import quoted

_SIZE = re.compile(r"(\d{1,12}(?:\.\d{1,9})?) ?([a-z]*)", re.ASCII | re.IGNORECASE)
_UNITS = ("Ki", "Mi", "Gi", "Ti", "Pi", "k", "M", "G", "T", "P")
_MEBIBYTE = 1 << 20
_TOO_MANY_BYTES = 1 << 63  # Kubernetes would silently store less


def parse(text: str) -> str:
    """Raises ValueError."""
    if text.startswith("+"):
        raise ValueError(f"{quoted(text)} looks like an increase; give the whole size that each claim is to have")
    if not (found := _SIZE.fullmatch(text)):
        raise ValueError(f"{quoted(text)} is not a size; write one such as 20Gi")
    number, unit = found.groups()
    if not unit:
        raise ValueError(f"{quoted(text)} has no unit, and would mean bytes; did you mean {number}Gi?")
    if unit == "m":
        raise ValueError(f"{quoted(text)} would mean thousandths of a byte; did you mean {number}Mi or {number}Gi?")
    if unit not in _UNITS:
        meant = f"{unit[0].upper()}i" if f"{unit[0].upper()}i" in _UNITS else "Gi"
        raise ValueError(f"{quoted(text)} has no unit that Kubernetes knows; did you mean {number}{meant}?")
    size = number + unit
    if not 0 < byte_count(size) < _TOO_MANY_BYTES:
        raise ValueError(f"no volume can have {size}")
    if quantity(size) % 1000:
        raise ValueError(f"{size} is no whole number of bytes; did you mean {-(-byte_count(size) // _MEBIBYTE)}Mi?")
    return size
