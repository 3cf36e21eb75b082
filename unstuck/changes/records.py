"""What the record of a change says, from its pending change or its journal. It does no I/O."""

import time

from msgspec.structs import replace

from unstuck.changes.journal import Journal
from unstuck.formats.stored import FINISH, Pending
from unstuck.history import record as records
from unstuck.history.record import ChangeRecord, Phase, ReplicaRecord, Spec, Status, Type, VolumeLeft
from unstuck.kube import managed_fields
from unstuck.kube.claims import volume_of
from unstuck.kube.objects import Json, digest, format_time, name_of, uid_of
from unstuck.kube.resources import JOB, Ref
from unstuck.moves.state import TicketState, Turn

PENDING = "pending"  # the step of a change that has no journal


def name_for(ref: Ref, pending: Pending) -> str:
    return records.name_for(ref, pending.at or digest(pending))


def of_pending(ref: Ref, pending: Pending) -> ChangeRecord:
    spec = Spec(
        type=Type.MOVE if pending.moves else Type.CHANGE,
        object=records.subject(ref),
        requested_at=pending.at or format_time(time.time(), "microseconds"),
        requester=pending.requester or "",
        manager=pending.manager,
        changes=pending.changes,
        accepted=pending.accepted,
    )
    return ChangeRecord(ref.namespace, name_for(ref, pending), spec, Status(phase=Phase.PENDING, step=PENDING))


def of_journal(ref: Ref, journal: Journal) -> ChangeRecord:
    record, status = of_pending(ref, journal.pending), Status(phase=Phase.RUNNING, step=journal.step)
    record.spec.summary = "" if ref.resource == JOB else journal.summary  # a Job's quotes its pod template
    if journal.ticket and journal.ticket.state is TicketState.QUEUED:
        status.phase = Phase.QUEUED
    status.replicas = replicas_of(journal)
    status.volumes_left = [
        VolumeLeft(name=volume_of(swap.old), claim=name_of(swap.old))
        for turn in journal.replicas.values()
        for swap in turn.so_far.swaps
        if turn.so_far.current
    ]
    return replace(record, status=status)


def replicas_of(journal: Journal) -> list[ReplicaRecord]:
    now, words = time.time(), {"": "waiting", FINISH: "done"}
    turns = dict.fromkeys(journal.queue, Turn()) | journal.replicas
    return [
        ReplicaRecord(
            name=name,
            phase="not-moved" if one.called_off and not one.is_under_way else words.get(one.step, one.step),
            copied_bytes=one.copied,
            total_bytes=one.total,
            down_seconds=round(one.seconds_down(now), 1),
            estimate_seconds=one.estimate,
        )
        for name, one in sorted(turns.items(), key=lambda pair: (len(pair[0]), pair[0]))
    ]


def ended(record: ChangeRecord, phase: Phase, message: str = "", live: Json | None = None) -> ChangeRecord:
    """Give `live` for a change that was not made, so that a later write by its author can be told."""
    status = replace(record.status, phase=phase, message=message, step="", position=None)
    if live:
        status.uid, status.last_write = uid_of(live), managed_fields.last_write(live, record.spec.manager)
    return replace(record, status=status)
