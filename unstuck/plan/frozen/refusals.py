"""Holding one object's update against the table, and putting what Kubernetes would refuse into words."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from unstuck.changes.deciding import contrast
from unstuck.kube import selectors
from unstuck.kube.objects import Json, dig, name_of, namespace_of
from unstuck.kube.resources import CLAIM, Ref
from unstuck.plan.frozen import hooks, leaves
from unstuck.plan.frozen.table import KINDS, FrozenField
from unstuck.plan.frozen.update import CHOSEN, NEWEST_MINOR, Update
from unstuck.text import excerpt, kubectl, printable, some_of

_MOST_NAMED = 10  # changes in a message
_NULL = (
    "A null in a manifest clears what the cluster has filled in, and so does taking that null out again. "
    "Put the object's present value in its place."
)
# Whether the StorageClass of this name allows volume expansion, or None if that cannot be known.
Expands = Callable[[str], Awaitable[bool | None]]


@dataclass(frozen=True)
class FieldChange:
    change: str
    field: str
    old: Any
    new: Any

    @property
    def values(self) -> tuple[str, str]:
        """As text, and without what two long selectors have in common."""
        if self.change == "selector" and self.old and self.new:
            lost, gained = contrast.lost_and_gained(selectors.split(self.old), selectors.split(self.new))
            if lost or gained:
                return lost or "(none)", gained or "(none)"
        return contrast.pair(self.old, self.new)


@dataclass(frozen=True)
class RefusedApply:
    ref: Ref
    changes: list[FieldChange]
    remedies: list[str]
    assumed: list[str]

    @property
    def message(self) -> str:
        named = [f"{excerpt(one.field)} ({' -> '.join(one.values)})" for one in self.changes]
        assumed = [f"Assumed: {'; '.join(self.assumed)}."] if self.assumed else []
        refusal = f"{printable(str(self.ref))}: Kubernetes refuses to change {some_of(named, _MOST_NAMED)}."
        return "\n".join((refusal, *self.remedies, *assumed))


async def refusal(old: Json | None, new: Json, expands: Expands, minor: int = NEWEST_MINOR) -> RefusedApply | None:
    """Why the API server would refuse to apply this manifest to the old object, which may be a manifest too."""
    if old is None or hooks.is_never_updated(old, new):
        return None
    kind = KINDS[new["kind"]]
    update = Update.by_applying(new["kind"], old, new, minor)
    if kind.resource == CLAIM and update.growth() > 0:
        name = update.storage_class()
        update.class_expands = bool(name) and (name == CHOSEN or await expands(name) is not False)
    found = [(row, change) for row in kind.fields for change in _changes(row, update)]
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


def _changes(row: FrozenField, update: Update) -> Iterator[FieldChange]:
    old, new = (value and row.part(update, value) for value in update.both(*row.path))
    if old == new or (old is None and (row.once_set or update.minor < row.since)) or not row.when(update):
        return
    if old in ({}, None) and new in ({}, None):
        return
    for field, before, after in leaves.differing(row.field, old, new, row.path[-1]):
        if row.secret:
            before, after = (
                None if before is None else "(hidden)",
                None if after is None else "(hidden)" if before is None else "(hidden, changed)",
            )
        yield FieldChange(row.change, field, before, after)
