"""Helm's release records. Each revision is a Secret or a ConfigMap that holds base64 of JSON, usually gzipped.

Anyone who can create a Secret can write such a record, and a small one can unpack to gigabytes. So every size is
checked before memory is spent on it.
"""

import base64
import gzip
import io
import re
import zlib
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw, Struct

from unstuck.errors import UnstuckError
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json, labels_of, text_at
from unstuck.kube.resources import CONFIG_MAP, SECRET, Resource

DRIVERS = (SECRET, CONFIG_MAP)
PENDING = ("pending-install", "pending-upgrade", "pending-rollback")
MAX_UNPACKED_BYTES = 64 << 20
_MAX_PART_BYTES = 8 << 20
_GZIP_MAGIC = b"\x1f\x8b\x08"
_FLUX_LABEL = b"helm.toolkit.fluxcd.io/name"
# It is cheaper than parsing, and a key outside the metadata can only prevent a fix.
_NAMESPACE = re.compile(r"""\bnamespace["']?:\s*["']?([a-z0-9-]+)""")


class Unreadable(UnstuckError):
    """Its message never quotes the payload, which holds the release's values."""


class _Info(Struct):
    status: str
    description: Raw = Raw(b'""')


class _Hook(Struct):
    name: str
    kind: str
    manifest: str = ""


class _Release(Struct):
    """Whatever is not named here is skipped, and never becomes Python objects."""

    info: _Info
    hooks: Raw = Raw(b"null")
    manifest: Raw = Raw(b'""')


@dataclass(frozen=True, slots=True)
class Payload:
    hook_jobs: frozenset[str]
    hook_namespaces: frozenset[str]  # those that the hook Jobs' manifests name
    by_flux: bool


def revision_of(record: Json) -> int:
    version = labels_of(record).get("version", "")
    return int(version) if version.isdecimal() else 0


def summary(record: Json, driver: Resource) -> Payload:
    text = _unpack(record, driver)
    release = _parse(text)
    hooks = _decode(release.hooks, list[_Hook] | None, "hooks are") or []
    # Flux puts its label on the objects that it deploys, and not always on the record.
    written_by_flux = any(entry.get("manager") == "helm-controller" for entry in entries_of(record))
    by_flux = written_by_flux or _FLUX_LABEL.decode() in labels_of(record) or _FLUX_LABEL in bytes(release.manifest)
    jobs = [hook for hook in hooks if hook.kind == "Job"]
    namespaces = frozenset(name for job in jobs for name in _NAMESPACE.findall(job.manifest))
    return Payload(frozenset(job.name for job in jobs), namespaces, by_flux)


def manifest(record: Json, driver: Resource) -> str:
    text: str = _decode(_parse(_unpack(record, driver)).manifest, str, "manifest is")
    return text


def is_rollback(record: Json, driver: Resource) -> bool:
    return bytes(_parse(_unpack(record, driver)).info.description).startswith(b'"Rollback to')


def _decode(part: Raw, kind: Any, what: str) -> Any:
    """Checks the size first, because a part can take many times as much memory once it is decoded."""
    if len(part) > _MAX_PART_BYTES:
        raise Unreadable(f"its {what} larger than 8 MiB")
    try:
        return msgspec.json.decode(part, type=kind)
    except (ValueError, RecursionError):
        raise Unreadable("its payload is not a Helm release") from None


def failing_patch(record: Json, driver: Resource) -> Json:
    """Helm reads the status from the payload, and uses the label only to search. Every other byte is kept."""
    text = _unpack(record, driver)
    _parse(text)
    release = msgspec.json.decode(text, type=dict[str, Raw])
    info = {**msgspec.json.decode(release["info"], type=dict[str, Raw]), "status": "failed"}
    packed = base64.b64encode(gzip.compress(msgspec.json.encode({**release, "info": info}), mtime=0))
    data = base64.b64encode(packed) if driver is SECRET else packed
    return {"metadata": {"labels": {"status": "failed"}}, "data": {"release": data.decode()}}


def _parse(text: bytes) -> _Release:
    try:
        return msgspec.json.decode(text, type=_Release)
    except (ValueError, RecursionError):
        raise Unreadable("its payload is not a Helm release") from None


def _unpack(record: Json, driver: Resource) -> bytes:
    try:
        data = base64.b64decode(text_at(record, "data", "release"))
        data = base64.b64decode(data) if driver is SECRET else data
        if not data.startswith(_GZIP_MAGIC):
            return data
        # Measure first and keep nothing, so that a decompression bomb costs no memory.
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            if stream.seek(MAX_UNPACKED_BYTES + 1) > MAX_UNPACKED_BYTES:
                raise Unreadable("its payload unpacks to more than 64 MiB")
        return gzip.decompress(data)
    except (ValueError, OSError, EOFError, zlib.error):
        raise Unreadable("its payload is corrupt") from None
