"""One object before and after an apply, and the questions about it that only a cluster can answer for certain."""

from dataclasses import dataclass, field
from typing import Any

from unstuck.frozen import previous
from unstuck.frozen.merging import has_null, merged
from unstuck.frozen.stored import stored
from unstuck.kube.claims import CLASS_ANNOTATION
from unstuck.kube.objects import TEMPLATE_LABELS, Json, annotations_of, dig, map_at, quantity, text_at, with_value

NEWEST_MINOR = 34
CHOSEN = "(chosen by the cluster)"
SIZE = ("spec", "resources", "requests", "storage")
# What a cluster has put where the old manifest said nothing.
_ALLOCATED: dict[str, Json] = {
    "Service": {"clusterIP": CHOSEN, "clusterIPs": [CHOSEN], "healthCheckNodePort": CHOSEN, "ipFamilies": ["IPv4"]},
    "PersistentVolumeClaim": {"storageClassName": CHOSEN, "volumeName": CHOSEN},
}

# `stored` leaves a Job's generated labels out, so a null that would clear them is looked for separately.
_JOB_SELECTOR, _JOB_UID = ("spec", "selector"), "batch.kubernetes.io/controller-uid"


@dataclass
class Update:
    old: Json
    new: Json
    from_a_cluster: bool
    minor: int = NEWEST_MINOR  # of Kubernetes' version
    class_expands: bool = True
    assumed: list[str] = field(default_factory=list)
    unfilled: Json = field(default_factory=dict)  # the new object as admission gets it, but for defaults
    manifests: tuple[Json, ...] = ()  # the new one, and the previous one as far as it is known

    @classmethod
    def by_applying(cls, kind: str, old: Json, manifest: Json, minor: int) -> "Update":
        before, from_a_cluster = stored(kind, old), previous.is_from_a_cluster(old)
        if not from_a_cluster and kind in _ALLOCATED:
            before["spec"] = _ALLOCATED[kind] | map_at(before, "spec")
            if CLASS_ANNOTATION in annotations_of(old) and dig(old, "spec", "storageClassName") is None:
                before = with_value(before, ("spec", "storageClassName"), None)

        known = previous.recorded(old, manifest)
        record = known or previous.PreviousManifest(previous.guessed(old, manifest))

        def after(stated: Json) -> Json:
            applied: Json = merged(before, stated, manifest, server_side=record.server_side)
            return applied

        unfilled = after(record.stated)
        update = cls(before, stored(kind, unfilled), from_a_cluster, minor, manifests=(manifest, record.stated))
        update.unfilled = unfilled
        if not known and update.new != stored(kind, after({})):
            update.assumed.append(
                "what only the old object has came from its manifest (export it with --show-managed-fields to be sure)"
            )
        if kind == "Job" and not dig(before, "spec", "manualSelector"):
            if update.nulls(*_JOB_SELECTOR):
                update.old = with_value(update.old, (*_JOB_SELECTOR, "matchLabels", _JOB_UID), CHOSEN)
            if update.nulls(*TEMPLATE_LABELS) and not record.server_side:
                update.old = with_value(update.old, (*TEMPLATE_LABELS, _JOB_UID), CHOSEN)
        return update

    def nulls(self, *path: str) -> bool:
        """Whether the apply clears this field because of a null, in its manifest or in the previous one."""
        return dig(self.manifests[0], *path) is None and any(has_null(one, *path) for one in self.manifests)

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
