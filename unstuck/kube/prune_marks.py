"""The annotations that ask Helm, Argo CD and Flux not to prune an object.

They only spare the user a restore. A deployer may have read the object before it was marked, and Argo CD prunes before
it applies, so no data depends on them.
"""

from contextlib import suppress

import msgspec

from unstuck.formats.annotations import UNPRUNED
from unstuck.kube.objects import Json, annotations_of, canonical, with_value

# Argo CD's are lists, in which the first item about a matter counts. Without the second it stays out of sync.
_ITEMS = {"argocd.argoproj.io/sync-options": "Prune=false", "argocd.argoproj.io/compare-options": "IgnoreExtraneous"}
_VALUES = {"helm.sh/resource-policy": "keep", "kustomize.toolkit.fluxcd.io/prune": "disabled"}


def _marks(before: Json) -> Json:
    return _VALUES | {key: ",".join(filter(None, (item, before.get(key)))) for key, item in _ITEMS.items()}


def to_mark(obj: Json) -> Json:
    """The merge patch of its annotations."""
    own = annotations_of(unmarked(obj))
    before = {key: own[key] for key in (*_ITEMS, *_VALUES) if key in own}
    return _marks(before) | {UNPRUNED: canonical(before)}


def to_unmark(obj: Json) -> Json:
    """A value that somebody has changed since is theirs, and stays."""
    if UNPRUNED not in (notes := annotations_of(obj)):
        return {}
    with suppress(ValueError):
        before = msgspec.json.decode(notes[UNPRUNED], type=dict[str, str])
        return {key: before.get(key) for key, ours in _marks(before).items() if notes.get(key) == ours} | {
            UNPRUNED: None
        }
    return {UNPRUNED: None}


def marked(obj: Json) -> Json:
    return _patched(obj, to_mark(obj))


def unmarked(obj: Json) -> Json:
    return _patched(obj, to_unmark(obj))


def _patched(obj: Json, notes: Json) -> Json:
    for key, value in notes.items():
        obj = with_value(obj, ("metadata", "annotations", key), value)
    return obj
