"""The formats that are stored in annotations. Every later release must be able to open them."""

from contextlib import suppress
from typing import TypeVar

import msgspec

from unstuck_core import annotations
from unstuck_core.errors import UnstuckError
from unstuck_core.objects import Json, annotations_of, canonical, uid_of

VERSION = 1


class NewerFormat(UnstuckError):
    """A later release wrote this, so it is reported and left as it is."""


class Stored(msgspec.Struct, kw_only=True, rename="camel"):
    version: int = VERSION


class Pending(Stored):
    """A change that was admitted and is still to be made."""

    uid: str
    fields: Json  # the wanted value of each frozen spec field that differs; null removes it
    changes: list[str] = []
    accepted: list[str] = []
    manager: str = ""
    template: Json | None = None  # the held pod template
    labels: Json | None = None  # or only its labels
    base: str = ""  # a digest of what stands in for the held part on the live set


class Previous(Stored):
    fields: str  # a digest of the frozen fields before the last change
    at: str
    replaced: str = ""  # the UID of the set that this one was made from


class SetAside(Stored):
    claim: Json
    at: str
    reclaim_policy: str
    name_reused: bool = False


class Progress(Stored):
    """On an Event: which change it is about."""

    change: str = ""  # a digest of its `pending`
    changes: list[str] = []
    manager: str = ""
    step: str = ""  # of the set's journal, if one is open
    cancelled: bool = False  # it was not made because its author took it back
    last_write: str = ""  # a digest of its author's last write to the set, if it was not made


S = TypeVar("S", bound=Stored)


def encode(value: Stored) -> str:
    return canonical(value)


def decode(kind: type[S], text: str | bytes | None, what: str) -> S | None:
    """None for what is missing or is not in this format at all."""
    if not text:
        return None
    try:
        version = msgspec.json.decode(text, type=Stored).version
        if version > VERSION:
            raise NewerFormat(f"{what} has format version {version}, and this release reads up to {VERSION}")
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError):
        return None


def _annotation(kind: type[S], obj: Json, key: str) -> S | None:
    return decode(kind, annotations_of(obj).get(key), f"the annotation {key}")


def pending_of(statefulset: Json) -> Pending | None:
    """A copy on another set, such as one restored from a backup, is void."""
    pending = _annotation(Pending, statefulset, annotations.PENDING)
    return pending if pending and pending.uid == uid_of(statefulset) else None


def previous_of(statefulset: Json) -> Previous | None:
    return _annotation(Previous, statefulset, annotations.PREVIOUS)


def progress_of(event: Json) -> Progress:
    """Empty for an Event of the first release, or in a newer format: its reason and message still say the most."""
    with suppress(NewerFormat):
        return _annotation(Progress, event, annotations.PROGRESS) or Progress()
    return Progress()


def set_aside_of(volume: Json) -> SetAside | None:
    return _annotation(SetAside, volume, annotations.SET_ASIDE)
