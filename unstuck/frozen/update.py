"""One object before and after an apply, and the questions about it that only a cluster can answer for certain."""

from dataclasses import dataclass, field
from typing import Any

from unstuck.frozen import previous
from unstuck.frozen.merging import merged
from unstuck.frozen.stored import stored
from unstuck_core.objects import Json, annotations_of, dig, map_at, quantity, text_at, with_value
from unstuck_core.sets.statefulset import CLASS_ANNOTATION

NEWEST_MINOR = 34
CHOSEN = "(chosen by the cluster)"
SIZE = ("spec", "resources", "requests", "storage")
# What a cluster has put where the old manifest said nothing.
_ALLOCATED: dict[str, Json] = {
    "Service": {"clusterIP": CHOSEN, "clusterIPs": [CHOSEN], "healthCheckNodePort": CHOSEN, "ipFamilies": ["IPv4"]},
    "PersistentVolumeClaim": {"storageClassName": CHOSEN, "volumeName": CHOSEN},
}


@dataclass
class Update:
    old: Json
    new: Json
    from_a_cluster: bool
    minor: int = NEWEST_MINOR  # of Kubernetes' version
    class_expands: bool = True
    assumed: list[str] = field(default_factory=list)

    @classmethod
    def by_applying(cls, kind: str, old: Json, manifest: Json, minor: int) -> "Update":
        before, from_a_cluster = stored(kind, old), previous.is_from_a_cluster(old)
        if not from_a_cluster and kind in _ALLOCATED:
            before["spec"] = _ALLOCATED[kind] | map_at(before, "spec")
            if CLASS_ANNOTATION in annotations_of(old) and dig(old, "spec", "storageClassName") is None:
                before = with_value(before, ("spec", "storageClassName"), None)

        def after(stated: Json) -> Json:
            return stored(kind, merged(before, stated, manifest))

        if (stated := previous.recorded(old, manifest)) is not None:
            return cls(before, after(stated), from_a_cluster, minor)
        update = cls(before, after(previous.guessed(old, manifest)), from_a_cluster, minor)
        if update.new != after({}):
            update.assumed.append(
                "what only the old object has came from its manifest (export it with --show-managed-fields to be sure)"
            )
        return update

    def both(self, *path: str) -> tuple[Any, Any]:
        return dig(self.old, *path), dig(self.new, *path)

    def is_bound(self) -> bool:
        if not (phase := text_at(self.old, "status", "phase")):
            self.assumed.append("the claim is bound")
        return phase in ("", "Bound")

    def growth(self) -> int:
        old, new = self.both(*SIZE)
        return quantity(new) - quantity(old)

    def storage_class(self) -> str:
        return str(annotations_of(self.old).get(CLASS_ANNOTATION) or text_at(self.old, "spec", "storageClassName"))
