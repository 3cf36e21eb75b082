"""What a client means when it writes again while its earlier change is pending.

Clients merge their manifest into the live object, which still has all that the pending change removes. So their second
request brings back labels, variables and volumes that their manifest does not have. This takes those out again.
"""

from functools import reduce
from typing import Any

from unstuck.changes.deciding import rewrite
from unstuck.changes.deciding.rules import Rules
from unstuck.formats.stored import Pending
from unstuck.kube import managed_fields
from unstuck.kube.managed_fields import Writer
from unstuck.kube.objects import TEMPLATE, TEMPLATE_LABELS, Json, dig, union, with_value

# The keys by which Kubernetes merges the lists of a pod template. Mounts and ports have a name too, so it comes last.
_MERGE_KEYS = ("mountPath", "devicePath", "containerPort", "ip", "topologyKey", "name")
_SELECTOR = ("spec", "selector")


class _Unknown:
    """Stands for a manifest that the request does not show."""


def settled_by(writer: Writer, live: Json, incoming: Json) -> Json | None:
    """Outlines the fields that the client's merge has got right: those in its manifest, and in the one before.

    What it has just removed may equal the live value all the same, once the API server has filled in the default.
    """
    now = managed_fields.stated_by(incoming, writer)
    return now and union(managed_fields.stated_by(live, writer), now)


def intended(
    rules: Rules, live: Json, incoming: Json, pending: Pending, stated: Json | None, *, keep_if_unsure: bool
) -> Json:
    """The incoming object without what the merge has brought back. `stated` is from `settled_by`."""
    earlier = rules.join(live, pending)
    deferred = rewrite.deferred_path(pending)
    paths: list[tuple[str, ...]] = [("spec", key) for key in rules.frozen if key in pending.fields]
    paths += [deferred] if deferred else []
    # Fields that only wait along with the immutable ones may have been derived from those, and go with them.
    along = set(paths) - {deferred, *(("spec", one.spec_field) for one in rules.between(live, earlier))}
    cleaned = {}
    for path in paths:
        said = _Unknown if stated is None and path not in along else dig(stated, *path)
        values = dig(incoming, *path), dig(earlier, *path), dig(live, *path)
        # Server-side apply replaces a selector whole, and every client does so with the claim templates.
        whole = path not in (deferred, TEMPLATE) and (path != _SELECTOR or said == {})
        cleaned[path] = _whole(*values, said) if whole else _merged(*values, said)
    if any(value != dig(earlier, *path) for path, value in cleaned.items() if path not in along):
        paths = [path for path in paths if path not in along]
        cleaned = {path: cleaned[path] for path in paths}
    if stated is None:
        untouched = {path for path in paths if dig(incoming, *path) == dig(live, *path)}
        is_a_repeat = all(value == dig(earlier, *path) for path, value in cleaned.items())
        # A change that only removes things looks the same when it is repeated and when it is rolled back.
        if not is_a_repeat or (len(untouched) == len(paths) and not keep_if_unsure):
            if _SELECTOR not in untouched:
                untouched.discard(TEMPLATE_LABELS)
            cleaned = {path: value for path, value in cleaned.items() if path not in untouched}
    for path, value in cleaned.items():
        incoming = with_value(incoming, path, value)
    return incoming


def _whole(incoming: Any, earlier: Any, live: Any, said: Any) -> Any:
    left_over = incoming == live and (said is None or (said is _Unknown and earlier is None))
    return earlier if left_over else incoming


def _merged(incoming: Any, earlier: Any, live: Any, said: Any) -> Any:
    if said is None and incoming == live:
        return earlier
    if isinstance(incoming, dict) and isinstance(live, dict):
        kept = {}
        for key, value in incoming.items():
            merged = _merged(value, dig(earlier, key), live.get(key), said if said is _Unknown else dig(said, key))
            if merged is not None or value is None:  # up to 1.33, a template says `creationTimestamp: null`
                kept[key] = merged
        return kept if kept or earlier is not None or (said is not _Unknown and said is not None) else None
    if (key := _merge_key(incoming, live)) and said != {}:
        items = (
            _merged(
                item, _counterpart(earlier, key, item), _counterpart(live, key, item), _counterpart(said, key, item)
            )
            for item in incoming
        )
        return [item for item in items if item is not None] or None
    return _whole(incoming, earlier, live, said)


def _merge_key(incoming: Any, live: Any) -> str | None:
    if not (isinstance(incoming, list) and isinstance(live, list)):
        return None
    return next((key for key in _MERGE_KEYS if all(dig(item, key) is not None for item in (*incoming, *live))), None)


def _counterpart(items: Any, key: str, item: Json) -> Any:
    if items is _Unknown:
        return _Unknown
    matches = (other for other in (items if isinstance(items, list) else ()) if dig(other, key) == item[key])
    return reduce(union, matches, None)
