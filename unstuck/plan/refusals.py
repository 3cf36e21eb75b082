"""Holding one object's update against the table, and putting what Kubernetes would refuse into words."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from unstuck.changes.deciding import contrast
from unstuck.frozen import hooks
from unstuck.frozen.comparing import FieldChange, refused_in
from unstuck.frozen.table import KINDS
from unstuck.frozen.update import CHOSEN, NEWEST_MINOR, Update
from unstuck.kube import selectors
from unstuck.kube.objects import Json, dig, name_of, namespace_of
from unstuck.kube.resources import CLAIM, Ref
from unstuck.text import excerpt, kubectl, printable, some_of

_MOST_NAMED = 10  # changes in a message
_NULL = (
    "A null in a manifest clears what the cluster has filled in, and so does taking that null out again. "
    "Put the object's present value in its place."
)
# Whether the StorageClass of this name allows volume expansion, or None if that cannot be known.
Expands = Callable[[str], Awaitable[bool | None]]


def values_of(change: FieldChange) -> tuple[str, str]:
    """As text, and without what two long selectors have in common."""
    if change.change == "selector" and change.old and change.new:
        lost, gained = contrast.lost_and_gained(selectors.split(change.old), selectors.split(change.new))
        if lost or gained:
            return lost or "(none)", gained or "(none)"
    return contrast.pair(change.old, change.new)


@dataclass(frozen=True)
class RefusedApply:
    ref: Ref
    changes: list[FieldChange]
    remedies: list[str]
    assumed: list[str]

    @property
    def message(self) -> str:
        named = [f"{excerpt(one.field)} ({' -> '.join(values_of(one))})" for one in self.changes]
        assumed = [f"Assumed: {'; '.join(self.assumed)}."] if self.assumed else []
        refusal = f"{printable(str(self.ref))}: Kubernetes refuses to change {some_of(named, _MOST_NAMED)}."
        return "\n".join((refusal, *self.remedies, *assumed))


async def applying(old: Json, new: Json, expands: Expands, minor: int) -> Update:
    update = Update.by_applying(new["kind"], old, new, minor)
    if new["kind"] == CLAIM.kind and update.growth() > 0:
        name = update.storage_class()
        update.class_expands = bool(name) and (name == CHOSEN or await expands(name) is not False)
    return update


async def refusal(old: Json | None, new: Json, expands: Expands, minor: int = NEWEST_MINOR) -> RefusedApply | None:
    """Why the API server would refuse to apply this manifest to the old object, which may be a manifest too."""
    if old is None or hooks.is_never_updated(old, new):
        return None
    kind = KINDS[new["kind"]]
    update = await applying(old, new, expands, minor)
    found = refused_in(kind, update)
    if not found:
        return None
    ref = Ref(kind.resource, namespace_of(new), name_of(new))
    # A binding may be called "--all", which must not become a flag.
    word = ref.resource.kind.lower()
    target = (f"{word}/{ref.name}",) if ref.name.startswith("-") else (word, ref.name)
    delete = kubectl(ref.namespace, "delete", *target)
    remedies = dict.fromkeys(
        _NULL if update.nulls(*row.path) else (row.remedy or kind.remedy).format(delete=delete) for row, _ in found
    )
    changes = [change for _, change in found]
    update.assumed += [
        f"the cluster chose another {one.field} than the manifest now names"
        for one in changes
        if one.old in (CHOSEN, [CHOSEN]) and one.new not in ("None", "", None)
    ]
    if not update.from_a_cluster and _NULL in remedies:
        update.assumed.append("the cluster has filled in the field that is null")
    if not update.from_a_cluster and dig(old, "spec", "ttlSecondsAfterFinished") is not None:
        update.assumed.append("ttlSecondsAfterFinished has not deleted the Job yet")
    return RefusedApply(ref, changes, list(remedies), list(dict.fromkeys(update.assumed)))
