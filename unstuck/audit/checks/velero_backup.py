"""Velero's Backups and Restores that have made no progress for longer than their own timeouts.

Velero counts items and bytes, but does not say when a count last changed. The API server does, in `managedFields`.
While a volume is copied, the counts of the Backup stand still, and only those of that transfer move.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding, once_older_than
from unstuck.config.settings import HOUR, MINUTE, Duration, parse_duration
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json, annotations_of, dig, format_time, labels_of, map_at, parse_time, text_at
from unstuck.kube.resources import (
    DATA_DOWNLOAD,
    DATA_UPLOAD,
    POD_VOLUME_BACKUP,
    POD_VOLUME_RESTORE,
    VELERO_BACKUP,
    VELERO_RESTORE,
    Resource,
)
from unstuck.text import duration, excerpt, kubectl, quoted, some_of

_NOT_STARTED = ("ReadyToStart", "Queued", "New")  # the nearest to its start comes first
_REASONS = {"InProgress": "in-progress", "WaitingForPluginOperations": "plugin-operations", "Finalizing": "finalizing"}
_COUNTS = {"f:progress", "f:backupItemOperationsCompleted", "f:restoreItemOperationsCompleted"}
_DEFAULT_TIMEOUT = 4 * HOUR  # of the server's --fs-backup-timeout and --default-item-operation-timeout
_TIME_TO_START = 10 * MINUTE  # Velero has no timeout for this, and looks at its queue every minute
_SERVER = "deployment/velero"


class VeleroSettings(CheckSettings):
    after: Duration = HOUR


@dataclass(frozen=True, slots=True)
class VeleroRun(Record):
    """A Backup or Restore that has not ended."""

    phase: str
    moved: float | None  # when it last showed progress
    timeout: float
    schedule: str


@dataclass(frozen=True, slots=True)
class VolumeTransfer(Record):
    """The copying of one volume, which has not ended."""

    run: str  # the UID of its Backup or Restore
    moved: float | None
    state: str


def _moved(raw: Json) -> float | None:
    """Only a writer of the counts shows progress, and not somebody who adds a label."""
    times = [one.get("time") for one in entries_of(raw) if _COUNTS & map_at(one, "fieldsV1", "f:status").keys()]
    times += [dig(raw, "status", key) for key in ("acceptedTimestamp", "startTimestamp")]
    return max(filter(None, map(parse_time, times)), default=None)


def _seconds(value: Any) -> float:
    try:
        return parse_duration(value)
    except (ValueError, OverflowError):
        return 0


def _hook_timeouts(value: Any) -> Iterator[float]:
    if isinstance(value, dict):
        yield from (_seconds(value[key]) for key in ("timeout", "execTimeout", "waitTimeout") if key in value)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _hook_timeouts(item)


def _run(raw: Json) -> VeleroRun | None:
    phase, spec = text_at(raw, "status", "phase") or "New", map_at(raw, "spec")
    if phase not in _NOT_STARTED and phase.removesuffix("PartiallyFailed") not in _REASONS:
        return None
    timeouts = [_seconds(spec.get("itemOperationTimeout")) or _DEFAULT_TIMEOUT, *_hook_timeouts(spec.get("hooks"))]
    if phase == "InProgress":
        for_files = _seconds(annotations_of(raw).get("velero.io/pod-volume-timeout")) or _DEFAULT_TIMEOUT
        timeouts += [for_files, _seconds(spec.get("csiSnapshotTimeout"))]
    return VeleroRun(
        *identity(raw), phase, _moved(raw), max(timeouts), text_at(labels_of(raw), "velero.io/schedule-name")
    )


def _transfers(resource: Resource, label: str) -> Input[VolumeTransfer]:
    def compact(raw: Json) -> VolumeTransfer | None:
        phase = text_at(raw, "status", "phase") or "New"
        if phase in ("Completed", "Failed", "Canceled"):
            return None
        node = text_at(raw, "status", "node") or text_at(raw, "spec", "node")
        state = excerpt(f"{phase} on {node}" if node else phase)
        return VolumeTransfer(*identity(raw), text_at(labels_of(raw), label), _moved(raw), state)

    return Input(resource, compact, custom=True)


RUNS = tuple(Input(one, _run, custom=True) for one in (VELERO_BACKUP, VELERO_RESTORE))
TRANSFERS = (
    *(_transfers(one, "velero.io/backup-uid") for one in (POD_VOLUME_BACKUP, DATA_UPLOAD)),
    *(_transfers(one, "velero.io/restore-uid") for one in (POD_VOLUME_RESTORE, DATA_DOWNLOAD)),
)


def _held_up(resource: Resource, run: VeleroRun, waiting: list[VeleroRun], alone: bool = True) -> list[str]:
    behind = "behind it" if alone else "behind it or another that is InProgress"
    said = [f"waiting to start {behind}: {some_of([one.name for one in waiting])}"] if waiting else []
    if resource is VELERO_BACKUP and run.schedule and run.phase in ("New", "InProgress"):
        said.append(f"its Schedule {quoted(run.schedule)} makes no backup meanwhile")
    return said


def _remedy(resource: Resource, run: VeleroRun) -> str:
    log = f"read the server's log: {kubectl(run.namespace, 'logs', _SERVER)}"
    if run.phase == "InProgress":
        left = "its post hooks may not run" if resource is VELERO_BACKUP else "what it has restored stays as it is"
        return (
            f"{log}; a restart frees the queue, but fails every Backup and Restore that is InProgress, so this one "
            f"must be made again, and {left}: {kubectl(run.namespace, 'rollout', 'restart', _SERVER)}"
        )
    hooks = ""
    if resource is VELERO_RESTORE and run.phase.startswith("Finalizing"):
        hooks = "it also waits, without a limit, for its exec hooks, whose pods must be running; "
    storage = kubectl(run.namespace, "get", "backupstoragelocations.velero.io")
    return f"{hooks}{log}; it goes on only while the server runs and can reach its storage location: {storage}"


def _stalled(view: View, resource: Resource, run: VeleroRun, held_up: list[str], after: float) -> Finding:
    its = [(source.resource.kind, one) for source in TRANSFERS for one in view[source] if one.run == run.uid]
    moved = max([run.moved or run.created, *(one.moved or 0 for _, one in its)])
    said = [
        f"it is {run.phase}, and has shown no progress since {format_time(moved)}, "
        f"which is longer than its timeout of {duration(run.timeout)}"
    ]
    if its:
        said.append("not finished: " + some_of(sorted(f"{kind} {one.name} ({one.state})" for kind, one in its), 3))
    since = moved + run.timeout
    return Finding(
        run.ref(resource),
        run.mode,
        _REASONS[run.phase.removesuffix("PartiallyFailed")],
        "; ".join((*said, *held_up)),
        since,
        _remedy(resource, run),
        # A transfer that ends takes its time with it, a moment before the Backup moves on. So the auditor looks on.
        watched=True,
        detail=str(moved),
        not_before=since + after,
    )


def _not_started(resource: Resource, run: VeleroRun, waiting: list[VeleroRun], after: float) -> Finding:
    pods = kubectl(run.namespace, "get", "pods")
    remedy = f"Velero's server acts only on its own namespace, so see whether it runs in this one: {pods}"
    if run.phase == "ReadyToStart":
        # The server starts it on an update, and not when it finds it there after a restart.
        touch = ("annotate", "--overwrite", resource.full_name, run.name, f"retried-at-version={run.version}")
        remedy = f"a restart of the server strands it, and any change starts it: {kubectl(run.namespace, *touch)}"
    said = (f"it is {run.phase}, although no {resource.kind} is InProgress", *_held_up(resource, run, waiting))
    not_before = max(run.created + _TIME_TO_START, once_older_than(after, run.created))
    # Nothing that is kept tells when the one before it ended.
    return Finding(run.ref(resource), run.mode, "not-started", "; ".join(said), None, remedy, not_before=not_before)


def find(view: View, settings: VeleroSettings, now: float) -> Iterator[Finding]:
    for source in RUNS:
        runs, resource = sorted(view[source], key=lambda one: (one.created, one.name)), source.resource
        waiting = [one for phase in _NOT_STARTED for one in runs if one.phase == phase]
        # In the later phases it has given up its place, and the next one starts.
        running = [one for one in runs if one.phase == "InProgress"]
        for run in (one for one in runs if one.phase not in _NOT_STARTED):
            held_up = _held_up(resource, run, waiting, len(running) == 1) if run.phase == "InProgress" else []
            yield _stalled(view, resource, run, held_up, settings.after)
        if waiting and not running:
            yield _not_started(resource, waiting[0], waiting[1:], settings.after)


CHECK = Check(
    id="velero-backup",
    settings=VeleroSettings,
    examines=RUNS,
    also_reads=TRANSFERS,
    find=find,
    finds="a Velero Backup or Restore that does not start, or makes no progress",
    after_counts_from="its last progress plus its own timeout",
    position=150,
)
