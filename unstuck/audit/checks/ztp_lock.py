"""The ConfigMap that Argo CD hooks use as a mutex, left behind by a sync that failed.

A PreSync hook creates the ConfigMap, and a PostSync hook deletes it. Argo CD runs no PostSync hook after a failure, so
the ConfigMap stays, and the PreSync hook of every later sync fails. The ConfigMap does not name its holder.
"""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings, InputPerEntry, Right
from unstuck.audit.findings import Delete, Finding, Fix, latest, once_older_than
from unstuck.audit.inputs.cluster import APPLICATIONS, Application
from unstuck.audit.inputs.workloads import JOBS
from unstuck.config.settings import MINUTE, Duration, ModeWord
from unstuck.formats.annotations import Mode
from unstuck.kube.resources import CONFIG_MAP
from unstuck.text import kubectl, some_of

_Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]


class ZtpLockSettings(CheckSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 2 * MINUTE
    names: tuple[_Name, ...] = Field(("openshift-ztp-lock",), description="the ConfigMaps that are locks")


def _lock_named(name: str) -> Input[Record]:
    return Input(CONFIG_MAP, lambda raw: Record(*identity(raw)), fields=f"metadata.name={name}", metadata_only=True)


LOCKS = InputPerEntry("names", CONFIG_MAP, _lock_named, entries_are_names=True)


class _Alibi(NamedTuple):
    """Why an Application does not hold the lock, and a time by which it had let go."""

    why: str
    since: float | None


def _alibi(application: Application, lock: Record, view: View) -> _Alibi | None:
    if not application.syncing:
        since = application.finished if application.phase else application.created
        return _Alibi(f"is idle (last sync: {application.phase or 'none'})", since)
    if application.started and application.started > lock.created:
        return _Alibi("began its sync after the lock was taken", application.started)
    for namespace, name in application.pre_sync_jobs:
        job = view.named(JOBS, name) if namespace == view.namespace else None
        if job and job.active and job.created > lock.created:
            return _Alibi(f"is retrying, and its PreSync Job {name} waits for the lock", job.created)
    return None


def _doubt_about(lock: Record, view: View) -> str:
    """Why something else than the Applications that work in the lock's namespace may hold it."""
    if not any(one.in_this_cluster and one.destination == lock.namespace for one in view[APPLICATIONS]):
        return "no Argo CD Application deploys to this namespace of this cluster, so its holder is unknown"
    running = (one for one in view.everywhere(APPLICATIONS) if one.past_pre_sync)
    if others := sorted(one.name for one in running if not _alibi(one, lock, view)):
        return f"a PreSync hook of a sync that still runs in another namespace may have taken it: {some_of(others)}"
    return ""


def find(view: View, settings: ZtpLockSettings, now: float) -> Iterator[Finding]:
    if any(job.active and job.post_sync for job in view[JOBS]):
        return  # that Job is about to release the lock
    for lock in (lock for source in LOCKS.inputs(settings) for lock in view[source] if not lock.deleted):
        if finding := _finding(lock, view, settings.after, now):
            yield finding


def _finding(lock: Record, view: View, after: float, now: float) -> Finding | None:
    applications = sorted(view[APPLICATIONS], key=lambda one: one.name)
    alibis = [(one.name, alibi) for one in applications if (alibi := _alibi(one, lock, view))]
    if len(alibis) < len(applications):
        return None
    target = lock.ref(CONFIG_MAP)
    found = partial(Finding, target, lock.mode, not_before=once_older_than(after, lock.created))
    if doubt := _doubt_about(lock, view):
        remedy = f"if nothing holds it: {kubectl(lock.namespace, 'delete', 'configmap', lock.name)}"
        return found("holder-unknown", doubt, lock.created, remedy)
    since = latest(lock.created, *(alibi.since for _, alibi in alibis))
    # Each new sync overwrites the times of the last. Under syncs that keep failing on this very lock they never grow
    # old, so until they prove enough, the auditor goes by what it has seen itself.
    since = since if since is not None and once_older_than(after, since) <= now else None
    told = "; ".join(f"Application {name} {alibi.why}" for name, alibi in alibis)
    return found("stale", f"no sync holds it: {told}", since, fix=Fix("deleted the lock", (Delete(target),)))


CHECK = Check(
    id="ztp-lock",
    settings=ZtpLockSettings,
    examines=(LOCKS,),
    also_reads=(APPLICATIONS, JOBS),
    find=find,
    rights_to_fix=(Right(LOCKS, ("get", "delete")),),
    finds="a lock ConfigMap that a failed Argo CD sync left behind",
    after_counts_from="the end of the sync that took it",
    fix="delete the lock",
    position=10,
)
