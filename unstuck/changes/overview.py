"""Reading which changes are under way or were not made, and which volumes are set aside."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from unstuck.audit.inputs.journals import JOURNAL_LABEL, JOURNALS
from unstuck.audit.inputs.storage import VOLUMES, Volume
from unstuck.changes import journal_secret, progress
from unstuck.changes.kinds import KINDS
from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.formats.stored import FINISH
from unstuck.kube import managed_fields
from unstuck.kube.client import FIELD_MANAGER, Kube, KubeError, Query, unless
from unstuck.kube.events import CHANGE_FAILED, last_seen
from unstuck.kube.objects import Json, annotations_of, name_of, namespace_of, text_at, uid_of
from unstuck.kube.resources import EVENT, NAMESPACE, SECRET, VOLUME, Ref

UNREADABLE = "unreadable"  # stands for the step of a change that a newer release has stored, or that is damaged
_OF_THE_CHECKS = ("Stuck", "Fixed", "FixFailed", "Restored")  # Events that are about no change
Key = tuple[str, str, str]


@dataclass(frozen=True)
class WorkloadRow:
    """The workload that a row of `status` is about."""

    kind: str
    namespace: str
    name: str

    @property
    def key(self) -> Key:
        return self.kind, self.namespace, self.name

    @property
    def title(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass(frozen=True)
class ReplicaRow:
    name: str
    phase: str
    copied: int  # in bytes
    total: int
    down: float  # in seconds
    estimate: float | None  # of the time down


def replica_rows(replicas: dict[str, stored.ReplicaProgress]) -> list[ReplicaRow]:
    now, words = time.time(), {"": "waiting", FINISH: "done"}
    return [
        ReplicaRow(
            name, words.get(one.step, one.step), one.copied, one.total, round(one.seconds_down(now), 1), one.estimate
        )
        for name, one in sorted(replicas.items(), key=lambda pair: (len(pair[0]), pair[0]))
    ]


@dataclass(frozen=True)
class UnderWay(WorkloadRow):
    step: str
    changes: list[str] = field(default_factory=list)
    waiting: str = ""
    replicas: list[ReplicaRow] = field(default_factory=list)  # of a move


@dataclass(frozen=True)
class NotMade(WorkloadRow):
    failed: bool  # or else it was cancelled or dropped
    at: str
    why: str
    cancelled: bool = False  # by its author
    unresolved: bool = False  # its author still wants it: they have not written to the workload since


async def open_journals(kube: Kube, install_namespace: str, namespace: str) -> list[UnderWay]:
    found = map(_opened, await kube.select(Query(SECRET, install_namespace, JOURNAL_LABEL)))
    return [one for one in found if namespace in ("", one.namespace)]


async def moves_by_hand(kube: Kube, namespace: str) -> list[UnderWay]:
    """Those of `unstuck move`, as far as this user may see them. Each counts only in its own namespace."""
    with unless(403):
        secrets = await kube.select(Query(SECRET, namespace, journal_secret.BY_HAND_LABEL))
        return [one for secret in secrets if (one := _opened(secret)).namespace == namespace_of(secret)]
    return []


def _opened(secret: Json) -> UnderWay:
    entry = JOURNALS.compact(secret)
    assert entry
    key = entry.kind, entry.workload_namespace, entry.workload_name
    try:
        opened = journal_secret.read(secret)
    except UnstuckError as error:
        return UnderWay(*key, UNREADABLE, waiting=str(error))
    replicas = replica_rows(opened.progress_of_replicas())
    return UnderWay(*key, opened.step, opened.pending.changes, opened.waiting, replicas)


async def changes(kube: Kube, install_namespace: str, namespace: str) -> tuple[list[UnderWay], bool]:
    """And whether those that have a journal could be seen."""
    # A journal is written before `pending` goes. With the workloads read first, no change slips between the two reads.
    workloads = await _workloads(kube, namespace, lambda one: annotations.PENDING in annotations_of(one))
    journals: list[UnderWay] | None = None
    with unless(403):
        journals = await open_journals(kube, install_namespace, namespace)
    if journals is None:
        with unless(403):
            journals = None if await kube.get(Ref(NAMESPACE, "", install_namespace)) else []
    if journals is None:
        journals = await _journals_by_events(kube, namespace)
    found = {one.key: one for one in (*(journals or ()), *await moves_by_hand(kube, namespace))}
    for key, live in workloads.items():
        if key not in found and (one := await _pending(kube, key, live)):
            found[key] = one
    return [found[key] for key in sorted(found)], journals is not None


async def _workloads(kube: Kube, namespace: str, keep: Callable[[Json], bool] = bool) -> dict[Key, Json]:
    found = {}
    for name, kind in KINDS.items():
        with unless(403):  # `hidden_kinds` tells of that
            for live in await kube.select(Query(kind.resource, namespace, metadata_only=True), keep):
                found[name, namespace_of(live), name_of(live)] = live | {"kind": name}
    return found


async def hidden_kinds(kube: Kube, namespace: str) -> list[str]:
    """The resources that this user may not list, so that their pending changes are not seen. Raises if that is all."""
    refusals = {}
    for kind in KINDS.values():
        try:
            await anext(kube.pages(Query(kind.resource, namespace, fields="metadata.name=-", metadata_only=True)))
        except KubeError as error:
            if error.status != 403:
                raise
            refusals[kind.resource.plural] = error
    if len(refusals) == len(KINDS):
        raise next(iter(refusals.values()))
    return list(refusals)


async def _journals_by_events(kube: Kube, namespace: str) -> list[UnderWay] | None:
    """For someone with rights in their own namespace only. The auditor records when a journal opens and closes."""
    if (said := await _events_by_workload(kube, namespace)) is None:
        return None
    found = []
    for key, events in said.items():
        of_journals = [event for event in events if stored.progress_of(event).step]
        if of_journals and (last := stored.progress_of(of_journals[-1])).step != FINISH:
            waiting = _waiting(of_journals)
            step, replicas = last.step if waiting or last.replicas else "started", replica_rows(last.replicas or {})
            found.append(UnderWay(*key, step, last.changes, waiting, replicas))
    return found


def _waiting(events: list[Json] | None) -> str:
    return (
        text_at(events[-1], "message")
        if events and events[-1]["reason"] in (progress.WAITING, progress.BLOCKED)
        else ""
    )


async def _pending(kube: Kube, key: Key, live: Json) -> UnderWay | None:
    try:
        pending = stored.pending_of(live)
    except stored.NewerFormat as error:
        return UnderWay(*key, UNREADABLE, waiting=str(error))
    if not pending:
        return None
    # Before there is a journal, the auditor has only Events to speak through.
    said = await _events(kube, namespace_of(live), f"involvedObject.uid={uid_of(live)}")
    return UnderWay(*key, "pending", pending.changes, _waiting(said))


async def blocked(kube: Kube, namespace: str, under_way: set[Key] | None) -> list[UnderWay] | None:
    """The changes that will not go on by themselves, or None if Events may not be read.

    The auditor repeats such an Event for as long as it holds. Give None for `under_way` if journals may not be read.
    """
    if (said := await _events_by_workload(kube, namespace)) is None:
        return None
    return [
        UnderWay(*key, (about := stored.progress_of(events[-1])).step or "pending", about.changes, _waiting(events))
        for key, events in sorted(said.items())
        if events[-1]["reason"] == progress.BLOCKED and (under_way is None or key in under_way)
    ]


async def not_made(kube: Kube, namespace: str) -> list[NotMade]:
    """The workloads whose last change ended without being made, for as long as the cluster keeps Events."""
    said = await _events_by_workload(kube, namespace) or {}
    ends = {key: end for key, events in said.items() if (end := _end(events)) and end["reason"] in progress.NOT_MADE}
    workloads = await _workloads(kube, namespace) if ends else {}
    by_uid, found = {uid_of(live): live for live in workloads.values()}, []
    for key, end in sorted(ends.items()):
        about, live = stored.progress_of(end), by_uid.get(text_at(end, "involvedObject", "uid"))
        untouched = live is not None and about.last_write in ("", managed_fields.last_write(live, about.manager))
        failed, at, why = end["reason"] == CHANGE_FAILED, text_at(end, "lastTimestamp"), text_at(end, "message")
        found.append(NotMade(*key, failed, at, why, about.cancelled, untouched and not about.cancelled))
    return found


def _end(events: list[Json]) -> Json | None:
    """How the workload's newest change ended. An older one may still finish after that."""
    by_change: dict[str, list[Json]] = {}
    for event in events:
        change = stored.progress_of(event).change
        is_closed = any(stored.progress_of(one).step == FINISH for one in by_change.get(change, ()))
        if is_closed and event["reason"] == progress.STARTED:  # the same manifest has been applied again
            del by_change[change]
        by_change.setdefault(change, []).append(event)
    ends = [one for one in [*by_change.values()][-1] if one["reason"] in (progress.APPLIED, *progress.NOT_MADE)]
    # To the auditor, a change that the webhook has dropped under its journal looks cancelled.
    return next((one for one in reversed(ends) if not stored.progress_of(one).cancelled), ends[-1] if ends else None)


async def _events_by_workload(kube: Kube, namespace: str) -> dict[Key, list[Json]] | None:
    found: dict[Key, list[Json]] = {}
    if (said := await _events(kube, namespace)) is None:
        return None
    for event in said:
        if (kind := text_at(event, "involvedObject", "kind")) in KINDS and event["reason"] not in _OF_THE_CHECKS:
            found.setdefault((kind, namespace_of(event), text_at(event, "involvedObject", "name")), []).append(event)
    return found


async def _events(kube: Kube, namespace: str, *fields: str) -> list[Json] | None:
    """Our own, oldest first. None if they may not be read."""
    with unless(403):
        found = await kube.select(Query(EVENT, namespace, fields=",".join((*fields, f"source={FIELD_MANAGER}"))))
        return sorted(found, key=last_seen)
    return None


async def set_aside(kube: Kube, namespace: str) -> list[Volume]:
    found = await kube.select(Query(VOLUME), stored.has_record)
    volumes = (volume for volume in map(VOLUMES.compact, found) if volume and (volume.aside or volume.newer_format))
    return [volume for volume in volumes if namespace in ("", volume.claim_namespace)]
