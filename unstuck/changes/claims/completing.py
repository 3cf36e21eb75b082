"""Filling in what an update of a claim leaves to the cluster, as a null or `kubectl replace` does."""

from contextlib import suppress

import msgspec

from unstuck.changes.deciding import by_table
from unstuck.changes.deciding.decision import Change
from unstuck.formats import stored
from unstuck.formats.annotations import GROWN_FROM
from unstuck.kube.claims import (
    CLASS_ANNOTATION,
    DATA_SOURCES,
    access_modes,
    class_of,
    has_never_bound,
    is_of_the_binding,
    requested_size,
    volume_of,
)
from unstuck.kube.objects import (
    Json,
    annotations_of,
    canonical,
    dig,
    finalizers_of,
    quantity,
    with_annotation,
    with_value,
)
from unstuck.kube.resources import CLAIM

CLASS = ("spec", "storageClassName")
SIZE = ("spec", "resources", "requests", "storage")


def fingerprint(claim: Json) -> str:
    """No digest, since a rollback to a manifest that names no class must find out which class it had."""
    named = dig(claim, *CLASS)
    return canonical(
        {
            "class": class_of(claim) if named is None else named,
            "modes": sorted(access_modes(claim)),
            "size": quantity(requested_size(claim)),
            "block": dig(claim, "spec", "volumeMode") == "Block",
            "selector": dig(claim, "spec", "selector"),
        }
    )


def earlier_class(old: Json, new: Json) -> str | None:
    """The class before the last move, if the update asks for all else as it was then."""
    with suppress(stored.NewerFormat, ValueError):
        if (previous := stored.previous_of(old)) and previous.moved:
            name = msgspec.json.decode(previous.fields, type=dict).get("class")
            return (
                name if isinstance(name, str) and fingerprint(with_value(new, CLASS, name)) == previous.fields else None
            )
    return None


def with_grown_size(old: Json, new: Json) -> Json:
    """`unstuck grow` leaves the manifest behind. Its old size is no wish to shrink, whatever acceptance it carries."""
    before = annotations_of(old).get(GROWN_FROM)
    with suppress(ValueError):  # anyone may have written the annotation
        if before and 0 < quantity(requested_size(new)) <= quantity(before) < quantity(requested_size(old)):
            return with_annotation(with_value(new, SIZE, requested_size(old)), GROWN_FROM, before)
    return new


def completed(old: Json, new: Json, unnamed_class: str | None) -> Json:
    """`unnamed_class` is the one that the claim is to have if the update names none."""
    if not has_never_bound(old):
        if volume_of(old) and not volume_of(new):
            new = _with_its_binding(old, new)
        for key in (key for key in DATA_SOURCES if not dig(new, "spec", key)):
            new = with_value(new, ("spec", key), dig(old, "spec", key))
    if not any(one.change is Change.STORAGE_CLASS for one in by_table.refused_anywhere(CLAIM, old, new)):
        return new
    # The old annotation for a class can never change on a claim, so from here on the field says what is asked for.
    had = annotations_of(old).get(CLASS_ANNOTATION)
    asked = dig(new, *CLASS) if annotations_of(new).get(CLASS_ANNOTATION) == had else class_of(new)
    asked = unnamed_class if asked is None else asked
    return with_value(
        with_annotation(new, CLASS_ANNOTATION, had), CLASS, dig(old, *CLASS) if asked == class_of(old) else asked
    )


def _with_its_binding(old: Json, new: Json) -> Json:
    """A replace would also take off the finalizer that protects a claim in use."""
    notes = {key: value for key, value in annotations_of(old).items() if is_of_the_binding(key)} | annotations_of(new)
    finalizers = list(dict.fromkeys((*finalizers_of(old), *finalizers_of(new))))
    new = with_value(
        with_value(new, ("metadata", "annotations"), notes or None), ("metadata", "finalizers"), finalizers or None
    )
    return with_value(new, ("spec", "volumeName"), volume_of(old))
