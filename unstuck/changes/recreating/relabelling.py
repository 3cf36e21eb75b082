"""The labels that pods, ReplicaSets and revisions are given, so that a new selector matches them.

Services and meshes tell versions apart by labels, so an old pod gets no label that the selector does not need. What it
had in their place is noted on the pod, in the same write. It gets that back if the old workload is put back, or the
change is rolled back.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import msgspec

from unstuck.formats import annotations
from unstuck.kube import selectors
from unstuck.kube.objects import TEMPLATE_LABELS, Json, annotations_of, canonical, labels_of, map_at

_Value = Annotated[str, msgspec.Meta(pattern=r"\A(([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])?\Z")]
_Originals = dict[str, _Value | None]  # None for a label that the pod lacked


@dataclass(frozen=True)
class Relabelling:
    """Gives the merge patches that hand over what is labelled for `source` to `target`."""

    old: Json  # the workload before the change
    source: Json
    target: Json

    def for_history(self, found: Json) -> Json:
        """A ReplicaSet or a revision. No traffic goes by their labels, so nothing is noted."""
        return {"metadata": {"labels": selectors.needed_by(self.target, labels_of(found))}}

    def for_adopted_pod(self, pod: Json) -> Json:
        back = self._taken_back(pod)
        return _noted(pod, back | selectors.needed_by(self.target, labels_of(pod) | back))

    def for_kept_pod(self, pod: Json, fixed: Collection[str]) -> Json:
        """A pod that stays with its ReplicaSet, whose selector reads the keys in `fixed`.

        It need not match, so it keeps every value of its own. It gains the selector's other labels, since the
        workload's Service and disruption budget as a rule select on those.
        """
        back, own = self._taken_back(pod), labels_of(pod) | _originals(pod)
        needed = selectors.needed_by(self.target, labels_of(pod) | back)
        labels = back | {key: value for key, value in needed.items() if own.get(key) is None}
        return _noted(pod, {key: value for key, value in labels.items() if key not in fixed})

    def _taken_back(self, pod: Json) -> _Originals:
        """What an earlier change gave stays while the pod template has it, since a Service may rely on it by now."""
        old, source, target = (map_at(one, "spec", "selector") for one in (self.old, self.source, self.target))
        has, asked = labels_of(pod), map_at(self.target, *TEMPLATE_LABELS)
        in_vain = selectors.keys_of(source) if target == old else set()
        due = in_vain | {key for key in has | asked if has.get(key) != asked.get(key)}
        return {key: value for key, value in _originals(pod).items() if key in due}


def _originals(pod: Json) -> _Originals:
    """A note that somebody has spoilt counts as none. The API server would refuse the labels in it."""
    with suppress(ValueError):
        return msgspec.json.decode(annotations_of(pod).get(annotations.ORIGINAL_LABELS, ""), type=_Originals)
    return {}


def _noted(pod: Json, labels: Json) -> Json:
    has = labels_of(pod)
    originals = {key: has.get(key) for key in labels} | _originals(pod)
    differing = {key: value for key, value in originals.items() if value != (has | labels).get(key)}
    note = {annotations.ORIGINAL_LABELS: canonical(differing) if differing else None}
    return {"metadata": {"labels": labels, "annotations": note if annotations.fit(annotations_of(pod) | note) else {}}}
