"""The ConfigMap that Argo CD hooks use as a mutex, left behind by a sync that failed.

A PreSync hook creates the ConfigMap, and a PostSync hook deletes it. Argo CD runs no PostSync hook after a failure, so
the ConfigMap stays, and the PreSync hook of every later sync fails. The ConfigMap does not name its holder.
"""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from unstuck_core.annotations import Mode
from unstuck_core.audit.check import Check, CheckSettings, InputPerEntry, Right
from unstuck_core.audit.findings import Delete, Finding, Fix
from unstuck_core.audit.inputs.cluster import APPLICATIONS, Application
from unstuck_core.audit.inputs.workloads import JOBS
from unstuck_core.audit.snapshot import Input, Record, View, identity
from unstuck_core.kube.resources import CONFIG_MAP
from unstuck_core.settings import MINUTE, Duration, ModeWord
from unstuck_core.text import kubectl

_Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]


class ZtpLockSettings(CheckSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 2 * MINUTE
    names: tuple[_Name, ...] = Field(("openshift-ztp-lock",), description="the ConfigMaps that are locks")


def _lock_named(name: str) -> Input[Record]:
    return Input(CONFIG_MAP, lambda raw: Record(*identity(raw)), fields=f"metadata.name={name}", metadata_only=True)


LOCKS = InputPerEntry("names", CONFIG_MAP, _lock_named, entries_are_names=True)


def _why_not_the_holder(application: Application, lock: Record, view: View) -> str | None:
    if not application.syncing:
        return f"is idle (last sync: {application.phase or 'none'})"
    if application.started and application.started > lock.created:
        return "began its sync after the lock was taken"
    for namespace, name in application.pre_sync_jobs:
        job = view.named(JOBS, name) if namespace == view.namespace else None
        if job and job.active and job.created > lock.created:
            return f"is retrying, and its PreSync Job {name} waits for the lock"
    return None


def find(view: View, settings: ZtpLockSettings, now: float) -> Iterator[Finding]:
    if any(job.active and job.post_sync for job in view[JOBS]):
        return  # that Job is about to release the lock
    applications = sorted(
        (one for one in view[APPLICATIONS] if one.destination == view.namespace), key=lambda one: one.name
    )
    for lock in (lock for source in LOCKS.inputs(settings) for lock in view[source] if not lock.deleted):
        target = lock.ref(CONFIG_MAP)
        reasons = [_why_not_the_holder(application, lock, view) for application in applications]
        if not applications:
            remedy = f"if nothing holds it: {kubectl(lock.namespace, 'delete', 'configmap', lock.name)}"
            evidence = "no Argo CD Application deploys to this namespace, so its holder is unknown"
            yield Finding(target, lock.mode, "holder-unknown", evidence, lock.created, remedy)
        elif all(reasons):
            told = (f"Application {one.name} {reason}" for one, reason in zip(applications, reasons, strict=True))
            evidence = f"no sync holds it: {'; '.join(told)}"
            yield Finding(
                target, lock.mode, "stale", evidence, lock.created, fix=Fix("deleted the lock", (Delete(target),))
            )


CHECK = Check(
    id="ztp-lock",
    settings=ZtpLockSettings,
    examines=(LOCKS,),
    also_reads=(APPLICATIONS, JOBS),
    find=find,
    rights_to_fix=(Right(LOCKS, ("get", "delete")),),
    finds="a lock ConfigMap that a failed Argo CD sync left behind",
    after_counts_from="the lock's creation",
    fix="delete the lock",
    position=10,
)
