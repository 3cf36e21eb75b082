"""Formatting values for messages. Text from the cluster or from a file may hold anything, so it is escaped here."""

import json
import math
import re
from collections.abc import Sequence

# A word that ends in punctuation is quoted too, so that it is clear where a command ends within a sentence.
_PLAIN = re.compile(r"[\w@%+=:,./-]+(?<![:,.])", re.ASCII)
_SIZE_UNITS = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_TIME_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def printable(text: str) -> str:
    """Escape newlines and control characters, which could otherwise steer a terminal or forge a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def excerpt(text: str, limit: int = 300) -> str:
    return printable(text if len(text) <= limit else text[: limit - 3] + "...")


def quoted(text: str) -> str:
    return f'"{excerpt(text)}"'


def command(*words: str) -> str:
    """Join the words into a command line that is safe to paste into a shell."""
    return " ".join([word if _PLAIN.fullmatch(word) else _single_quoted(word) for word in words])


def _single_quoted(word: str) -> str:
    return "'" + printable(word).replace("'", "'\"'\"'") + "'"


def kubectl(namespace: str, *words: str) -> str:
    return command("kubectl", *(("-n", namespace) if namespace else ()), *words)


def kubectl_patch(namespace: str, kind: str, name: str, patch: object) -> str:
    return kubectl(namespace, "patch", kind, name, "-p", json.dumps(patch, sort_keys=True, separators=(",", ":")))


def audit_of(namespace: str, kind_and_name: str) -> str:
    """The command that says why one object is stuck, however short a time that has lasted."""
    return command("unstuck", "audit", "-n", namespace, "--object", kind_and_name, "--after", "0s")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def size(number: float) -> str:
    """Write a number of bytes as a Kubernetes quantity, such as 1.5Gi."""
    power = 0
    while number >= 1024 and power < len(_SIZE_UNITS) - 1:
        number, power = number / 1024, power + 1
    return f"{number:.1f}".removesuffix(".0") + _SIZE_UNITS[power]


def age(seconds: float) -> str:
    """Write a duration in one unit, such as 90m or 3d, much as the AGE column of `kubectl get` does."""
    for unit, length in _TIME_UNITS:
        if seconds >= 2 * length or seconds == length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def duration(seconds: float) -> str:
    """Write a duration as the config takes it, such as 4.5s or 1h30m."""
    minutes, rest = divmod(round(seconds, 3), 60)
    parts = (minutes // 60, "h"), (minutes % 60, "m"), (rest, "s")
    return "".join(f"{number:.10g}{unit}" for number, unit in parts if number) or "0s"


def rounded_up(seconds: float) -> str:
    """Write an estimate so coarsely that a message which names it seldom changes."""
    unit = 60 if seconds > 120 else 1
    return duration(math.ceil(seconds / unit) * unit)


def some_of(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
