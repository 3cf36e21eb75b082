"""Reading which changes are under way or were not made, and which volumes are set aside.

Journals and annotations say what is under way. Records stand in for the journals that this user may not read.
"""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

from unstuck.audit.inputs.journals import JOURNAL_LABEL, JOURNALS
from unstuck.audit.inputs.storage import VOLUMES, Volume
from unstuck.changes import journal_secret, orders, records
from unstuck.changes.kinds import KINDS
from unstuck.changes.records import PENDING
from unstuck.config.settings import HOUR
from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import By
from unstuck.history import reading
from unstuck.history.record import ChangeRecord, Phase, ReplicaRecord, Type
from unstuck.kube import managed_fields
from unstuck.kube.client import Kube, KubeError, Query, unless
from unstuck.kube.objects import Json, annotations_of, name_of, namespace_of, parse_time, uid_of
from unstuck.kube.resources import NAMESPACE, SECRET, VOLUME, Ref
from unstuck.moves.queue.order import positions
from unstuck.moves.state import Ticket

UNREADABLE = "unreadable"  # stands for the step of a change that a newer release has stored, or that is damaged
_NOT_MADE = (Phase.FAILED, Phase.CANCELLED, Phase.DROPPED)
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

    @property
    def ref(self) -> Ref:
        return Ref(KINDS[self.kind].resource, self.namespace, self.name)


@dataclass(frozen=True)
class UnderWay(WorkloadRow):
    step: str
    changes: list[str] = field(default_factory=list)
    waiting: str = ""
    replicas: list[ReplicaRecord] = field(default_factory=list)  # of a move
    phase: Phase = Phase.BLOCKED
    position: int | None = None
    record: str = ""  # the name of its Change
    moves_data: bool = False
    by: By = By.AUDITOR
    ticket: Ticket | None = None

    @classmethod
    def of(cls, record: ChangeRecord, by: By = By.AUDITOR) -> "UnderWay":
        spec, status = record.spec, record.status
        row = cls(
            *record.key, status.step, spec.changes, status.message, status.replicas, status.phase, status.position
        )
        return replace(row, record=record.name, moves_data=spec.type is Type.MOVE, by=by)


@dataclass(frozen=True)
class NotMade(WorkloadRow):
    failed: bool  # or else it was cancelled or dropped
    at: str
    why: str
    cancelled: bool  # by its author
    unresolved: bool  # its author still wants it: they have not written to the workload since
    record: str


async def open_journals(kube: Kube, install_namespace: str, namespace: str) -> list[UnderWay]:
    found = [_opened(one, By.AUDITOR) for one in await kube.select(Query(SECRET, install_namespace, JOURNAL_LABEL))]
    places = positions({one.ref: one.ticket for one in found if one.ticket})
    found = [replace(one, position=places.get(one.ref)) if one.ticket else one for one in found]
    return [one for one in found if namespace in ("", one.namespace)]


async def moves_by_hand(kube: Kube, namespace: str) -> list[UnderWay]:
    """Those of `unstuck move`, as far as this user may see them."""
    return await _moves_by_hand(kube, namespace) or []


async def _moves_by_hand(kube: Kube, namespace: str) -> list[UnderWay] | None:
    """Each counts only in its own namespace."""
    with unless(403):
        secrets = await kube.select(Query(SECRET, namespace, journal_secret.BY_HAND_LABEL))
        return [one for secret in secrets if (one := _opened(secret, By.COMMAND)).namespace == namespace_of(secret)]
    return None


def _opened(secret: Json, by: By) -> UnderWay:
    entry = JOURNALS.compact(secret)
    assert entry
    row = UnderWay(entry.kind, entry.workload_namespace, entry.workload_name, UNREADABLE, by=by)
    try:
        journal = journal_secret.read(secret)
    except UnstuckError as error:
        return replace(row, waiting=str(error))
    row = UnderWay.of(records.of_journal(row.ref, journal), by)
    phase = next((one for one in Phase if one == journal.phase), row.phase)
    return replace(row, waiting=journal.waiting, phase=phase, ticket=journal.ticket, moves_data=bool(journal.moving))


async def changes(kube: Kube, install_namespace: str, namespace: str) -> tuple[list[UnderWay], bool]:
    """And whether those that have a journal could be seen."""
    # A journal and its record are written before `pending` goes. Read in this order, no change slips through.
    workloads = await _workloads(kube, namespace, lambda one: annotations.PENDING in annotations_of(one))
    return await changes_given(kube, install_namespace, namespace, workloads, await open_records(kube, namespace))


async def changes_given(
    kube: Kube, install_namespace: str, namespace: str, workloads: dict[Key, Json], recorded: list[UnderWay] | None
) -> tuple[list[UnderWay], bool]:
    """The same, for a caller that has just read the objects with a pending change, and then the open records."""
    journals = None
    with unless(403):
        journals = await open_journals(kube, install_namespace, namespace)
    if journals is None:
        with unless(403):
            journals = None if await kube.get(Ref(NAMESPACE, "", install_namespace)) else []
    begun = [one for one in recorded or () if one.step != PENDING]
    if journals is None and recorded is not None:
        journals = [one for one in begun if one.by is By.AUDITOR]
    if (by_hand := await _moves_by_hand(kube, namespace)) is None:
        by_hand = [one for one in begun if one.by is By.COMMAND]
    by_name = {(one.namespace, one.record): one for one in recorded or ()}
    by_hand = [replace(one, position=by_name.get((one.namespace, one.record), one).position) for one in by_hand]
    found = {one.key: one for one in (*(journals or ()), *by_hand)}
    for key, live in workloads.items():
        if key not in found and (one := _pending(WorkloadRow(*key), live, by_name)):
            found[key] = one
    return [found[key] for key in sorted(found)], journals is not None


async def open_records(kube: Kube, namespace: str) -> list[UnderWay] | None:
    """None if this user may not list records, or nothing is installed."""
    with unless(403, 404):
        found = await reading.select(kube, namespace, lambda one: one.spec.object.kind in KINDS, only_open=True)
        return [UnderWay.of(one, By.COMMAND if one.open_for == By.COMMAND else By.AUDITOR) for one in found]
    return None


def _pending(row: WorkloadRow, live: Json, recorded: dict[tuple[str, str], UnderWay]) -> UnderWay | None:
    try:
        pending = stored.pending_of(live)
    except stored.NewerFormat as error:
        return UnderWay(*row.key, UNREADABLE, waiting=str(error))
    if not pending:
        return None
    found = UnderWay.of(records.of_pending(row.ref, pending))
    if orders.is_paused(live):
        return replace(found, phase=Phase.PAUSED, waiting=orders.why_paused(row.ref))
    said = recorded.get((row.namespace, found.record), found)
    return found if said.phase is Phase.PAUSED else replace(found, phase=said.phase, waiting=said.waiting)


async def _workloads(
    kube: Kube, namespace: str, keep: Callable[[Json], bool], kinds: Iterable[str] = KINDS
) -> dict[Key, Json]:
    found = {}
    for name in kinds:
        with unless(403):  # `hidden_kinds` tells of that
            for live in await kube.select(Query(KINDS[name].resource, namespace, metadata_only=True), keep):
                found[name, namespace_of(live), name_of(live)] = live | {"kind": name}
    return found


async def workloads_of(kube: Kube, keys: Collection[Key]) -> dict[Key, Json]:
    """Their metadata. Only the kinds and namespaces that they are in are listed."""
    found: dict[Key, Json] = {}
    names = {name for _, _, name in keys}
    for kind, namespace in sorted({key[:2] for key in keys}):
        found |= await _workloads(kube, namespace, lambda one: name_of(one) in names, [kind])
    return {key: found[key] for key in keys if key in found}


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


async def not_made(kube: Kube, namespace: str) -> list[NotMade]:
    """The workloads whose last change ended without being made: for an hour, or for as long as that is unresolved."""
    last: dict[Key, ChangeRecord] = {}
    with unless(403, 404):
        found = await reading.select(kube, namespace, lambda one: one.spec.type in (Type.CHANGE, Type.MOVE))
        last = {one.key: one for one in found}
    ends = {key: one for key, one in last.items() if one.status.phase in _NOT_MADE and key[0] in KINDS}
    workloads, rows = await workloads_of(kube, ends), []
    for key, one in sorted(ends.items()):
        status, live, cancelled = one.status, workloads.get(key, {}), one.status.phase is Phase.CANCELLED
        is_untouched = (
            uid_of(live) == status.uid and managed_fields.last_write(live, one.spec.manager) == status.last_write
        )
        unresolved = is_untouched and not cancelled
        if unresolved or time.time() - (parse_time(status.ended_at) or 0) < HOUR:
            failed = status.phase is Phase.FAILED
            rows.append(NotMade(*key, failed, status.ended_at, status.message, cancelled, unresolved, one.name))
    return rows


async def set_aside(kube: Kube, namespace: str) -> list[Volume]:
    found = await kube.select(Query(VOLUME), stored.has_record)
    volumes = (volume for volume in map(VOLUMES.compact, found) if volume and (volume.aside or volume.newer_format))
    return [volume for volume in volumes if namespace in ("", volume.claim_namespace)]
