"""The ConfigMaps and Leases that the user has declared to be locks, once their holder is gone or their time is up."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any

from pydantic import Field

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings, InputPerEntry, Right
from unstuck.audit.findings import Delete, Finding, Fix, Patch, latest, once_older_than
from unstuck.audit.inputs.cluster import NODES
from unstuck.audit.inputs.workloads import JOBS
from unstuck.audit.lock_entries import LockEntry
from unstuck.audit.moments import POD_END_FIELDS, end_of_pod
from unstuck.config.settings import MINUTE, Duration
from unstuck.formats.annotations import Mode
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json, dig, has_finished, is_name, name_of, namespace_of, parse_time, text_at
from unstuck.kube.resources import CONFIG_MAP, JOB, LEASE, NODE, POD, Resource
from unstuck.text import age, kubectl, quoted


class CustomLockSettings(CheckSettings):
    after: Duration = 10 * MINUTE
    locks: tuple[LockEntry, ...] = Field((), description="[the locks](checks.md#custom-lock), and who holds each")


@dataclass(frozen=True, slots=True)
class DeclaredLock(Record):
    entry: LockEntry
    holder: str
    taken: float


def _lock(entry: LockEntry, raw: Json) -> DeclaredLock | None:
    if not fnmatchcase(name_of(raw), entry.name):
        return None
    holder = text_at(raw, *entry.holder.path).strip() if entry.holder else ""
    if entry.kind == LEASE.kind and not (holder or dig(raw, "spec", "holderIdentity")):
        return None  # it is free
    # A lock may pass from one holder to the next by an update, so its creation says little.
    stated = [parse_time(dig(raw, "spec", key)) for key in ("acquireTime", "renewTime")]
    written = [parse_time(one.get("time")) for one in entries_of(raw)]
    who = identity(raw)
    return DeclaredLock(*who, entry, holder, max(filter(None, stated if any(stated) else written), default=who[4]))


def _locks(resource: Resource) -> InputPerEntry[DeclaredLock]:
    def input_for(entry: LockEntry) -> Input[DeclaredLock]:
        return Input(resource, partial(_lock, entry), fields="" if entry.is_glob else f"metadata.name={entry.name}")

    return InputPerEntry(
        "locks", resource, input_for, entries_are_names=False, where={"kind": resource.kind}, name_at="name"
    )


@dataclass(frozen=True, slots=True)
class HoldingPod(Record):
    active: bool
    ended: float | None


@lru_cache(maxsize=4096)
def _holding_pod(namespace: str, active: bool, ended: float | None) -> HoldingPod:
    """A holder is only looked up by name, so a namespace's pods can share a record that has none."""
    return HoldingPod(namespace, "", "", "", 0, None, Mode.FIX, active, ended)


def _pod(raw: Json) -> HoldingPod:
    return _holding_pod(namespace_of(raw), not has_finished(raw), end_of_pod(raw))


def _holders(source: Input[Any]) -> InputPerEntry[Any]:
    """Read only if a lock names such a holder: the names of all pods are much to keep."""
    where = {"holder": {"kind": source.resource.kind}}
    return InputPerEntry("locks", source.resource, lambda _: source, entries_are_names=False, where=where)


LOCKS = {resource: _locks(resource) for resource in (CONFIG_MAP, LEASE)}
HOLDERS: dict[str, Input[Any]] = {
    POD.kind: Input(POD, _pod, reads=POD_END_FIELDS),
    JOB.kind: JOBS,
    NODE.kind: NODES,
}


def find(view: View, settings: CustomLockSettings, now: float) -> Iterator[Finding]:
    for resource, declared in LOCKS.items():
        # Of several entries that match a lock, the first counts.
        locks = {lock.uid: lock for source in reversed(declared.inputs(settings)) for lock in view[source]}
        for lock in locks.values():
            if not lock.deleted and (finding := _finding(lock, resource, view, settings.after)):
                yield finding


def _finding(lock: DeclaredLock, resource: Resource, view: View, after: float) -> Finding | None:
    declared, max_age = lock.entry.holder, lock.entry.max_age
    found = partial(Finding, lock.ref(resource), lock.mode, detail=lock.holder)
    look = f"look at it: {kubectl(lock.namespace, 'get', resource.kind.lower(), lock.name, '-o', 'yaml')}"
    overdue = f"it was taken more than {age(max_age or 0)} ago, which is its maxAge"
    if not declared:
        return found("expired", overdue, lock.taken + (max_age or 0), fix=_release(lock, resource), at_once=True)
    if not is_name(lock.holder):
        holds = (
            f"holds {quoted(lock.holder)}, which is not the name of a {declared.kind}" if lock.holder else "is empty"
        )
        return found("unreadable", f"its holder is unknown: {declared.source} {holds}", lock.taken, look)
    source, who = HOLDERS[declared.kind], f"{declared.kind} {lock.holder}"
    if view.lacks(source):
        return None
    holder = view.named(source, lock.holder)
    if holder and (source is NODES or holder.active):
        if max_age is None:
            return None
        return found("overdue", f"{overdue}, but {who} still holds it", lock.taken + max_age, look, at_once=True)
    reason, state = ("holder-finished", "has finished") if holder else ("holder-gone", "does not exist")
    # A holder can be away for a moment, as when a StatefulSet replaces its pod.
    since, fix = latest(lock.taken, holder.ended if holder else None), _release(lock, resource)
    return found(reason, f"{who} holds it, and {state}", since, fix=fix, not_before=once_older_than(after, lock.taken))


def _release(lock: DeclaredLock, resource: Resource) -> Fix:
    if resource is CONFIG_MAP:
        return Fix("deleted the lock", (Delete(lock.ref(resource)),))
    patch: Json = {"spec": {"holderIdentity": None}}
    if lock.entry.holder and lock.entry.holder.path[0] == "metadata":
        _, marks, key = lock.entry.holder.path
        patch["metadata"] = {marks: {key: None}}
    return Fix("cleared the lock's holder", (Patch(lock.ref(resource), patch),))


CHECK = Check(
    id="custom-lock",
    settings=CustomLockSettings,
    examines=tuple(LOCKS.values()),
    also_reads=tuple(map(_holders, HOLDERS.values())),
    can_lack=(POD, JOB, NODE),
    find=find,
    rights_to_fix=(Right(LOCKS[CONFIG_MAP], ("get", "delete")), Right(LOCKS[LEASE], ("get", "patch"))),
    finds="a lock that you declare, whose holder is gone or whose time is up",
    after_counts_from="its holder's end, or when the auditor first misses it",
    fix="delete the ConfigMap, or clear the Lease's holder",
    position=42,
)
