"""Decoding only the fields of a listed object that are read. Most of a pod is its containers and `managedFields`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypedDict

import msgspec

from unstuck.kube.objects import Json

Decode = Callable[[msgspec.Raw | bytes], Json]
_METADATA = (
    *("namespace", "name", "generateName", "uid", "resourceVersion", "generation", "creationTimestamp"),
    *("deletionTimestamp", "deletionGracePeriodSeconds", "labels", "annotations", "ownerReferences", "finalizers"),
)


def decoder_for(reads: Sequence[tuple[str, ...] | None]) -> Decode:
    """Takes `Input.reads` of all the inputs that share a request."""
    if None in reads:
        return msgspec.json.decode
    return _decoder(frozenset(path for paths in reads for path in paths or ()))


@cache
def _decoder(paths: frozenset[str]) -> Decode:
    return msgspec.json.Decoder(_type_with((*paths, *(f"metadata.{key}" for key in _METADATA)))).decode


def _type_with(paths: Iterable[str]) -> Any:
    below: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        key, _, rest = path.partition(".")
        below[key].append(rest)
    fields = {key: Any if "" in rests else _type_with(rests) | None for key, rests in below.items()}
    return TypedDict("Fields", fields, total=False)  # type: ignore[operator]
