"""What differs between two versions of a StatefulSet, among its immutable fields."""

from collections.abc import Iterator

from unstuck.changes.deciding.decision import Change, Difference
from unstuck.kube import selectors
from unstuck.kube.claims import CLASS_ANNOTATION, class_of, requested_size
from unstuck.kube.objects import Json, dig, name_of
from unstuck.kube.statefulset import CLAIM_TEMPLATES, FROZEN, HISTORY_LIMIT, frozen_fields, templates_by_name

_SCALARS = {
    "serviceName": Change.SERVICE_NAME,
    "podManagementPolicy": Change.POD_MANAGEMENT,
    HISTORY_LIMIT: Change.HISTORY_LIMIT,
}
_SIZE = ("spec", "resources", "requests", "storage")
_ATTRIBUTES_CLASS = ("spec", "volumeAttributesClassName")
_CLASS_PATHS = (("spec", "storageClassName"), ("metadata", "annotations", CLASS_ANNOTATION))


def between(old: Json, new: Json) -> list[Difference]:
    keys = [key for key in FROZEN if old["spec"].get(key) != new["spec"].get(key)]
    before, after = frozen_fields(old, keys), frozen_fields(new, keys)
    found = []
    for key in keys:
        if before[key] == after[key]:
            continue
        if key == CLAIM_TEMPLATES:
            found += _claim_differences(old, new, before[key], after[key])
        elif key == "selector":
            found.append(
                Difference(Change.SELECTOR, key, selectors.as_text(before[key]), selectors.as_text(after[key]))
            )
        else:
            found.append(Difference(_SCALARS[key], key, before[key], after[key]))
    return found


def _claim_differences(old: Json, new: Json, before: list[Json], after: list[Json]) -> list[Difference]:
    # The forms that are compared hold sizes as numbers; messages show them as they were written.
    old_written, new_written = templates_by_name(old), templates_by_name(new)
    old_forms, new_forms = {name_of(form): form for form in before}, {name_of(form): form for form in after}
    found = []
    for name, form in old_forms.items():
        if name not in new_forms:
            found.append(Difference(Change.DROP_CLAIM, CLAIM_TEMPLATES, name, None, name))
        elif form != new_forms[name]:
            found += _template_differences(name, form, new_forms[name], old_written[name], new_written[name])
    reordered = False
    if list(old_forms) != list(new_forms):
        added = (name for name in new_forms if name not in old_forms)
        found += [Difference(Change.ADD_CLAIM, CLAIM_TEMPLATES, None, name, name) for name in added]
        kept = old_forms.keys() & new_forms.keys()
        reordered = [name for name in old_forms if name in kept] != [name for name in new_forms if name in kept]
    # With nothing else found, a name is listed twice and only the copy that the controller ignores has changed.
    if reordered or not found:
        names = (",".join(map(name_of, forms)) for forms in (before, after))
        found.append(Difference(Change.CLAIM_ORDER, CLAIM_TEMPLATES, next(names), next(names)))
    return found


def _template_differences(name: str, before: Json, after: Json, old: Json, new: Json) -> Iterator[Difference]:
    class_seen = False
    for path in _differing_paths(before, after, ()):
        values = dig(old, *path), dig(new, *path)
        if path == _SIZE:
            change = Change.GROW if (requested_size(after) or 0) > (requested_size(before) or 0) else Change.SHRINK
        elif path in _CLASS_PATHS:
            if class_seen:
                continue
            class_seen, change, values = True, Change.STORAGE_CLASS, (class_of(old), class_of(new))
        elif path == _ATTRIBUTES_CLASS:
            change = Change.ATTRIBUTES_CLASS
        elif path[:2] in (("metadata", "labels"), ("metadata", "annotations")):
            change, values = Change.CLAIM_METADATA, (dig(before, *path), dig(after, *path))
        else:
            change = Change.CLAIM_SPEC
            values = tuple(
                dig(form, *path) if value is None else value
                for form, value in zip((before, after), values, strict=True)
            )
        yield Difference(change, CLAIM_TEMPLATES, values[0], values[1], name, path)


def _differing_paths(before: Json, after: Json, path: tuple[str, ...]) -> list[tuple[str, ...]]:
    paths = []
    for key in {**before, **after}:
        one, other = before.get(key), after.get(key)
        if one == other:
            continue
        if (one is None or isinstance(one, dict)) and (other is None or isinstance(other, dict)):
            paths += _differing_paths(one or {}, other or {}, (*path, key))
        else:
            paths.append((*path, key))
    return paths
