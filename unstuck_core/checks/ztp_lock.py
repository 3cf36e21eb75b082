"""The ConfigMap that Argo CD hooks use as a mutex, left behind by a sync that failed."""

from collections.abc import Iterator
from functools import cache

from unstuck_core.audit.findings import Check, Delete, Finding, Fix
from unstuck_core.audit.inputs.cluster import APPLICATIONS, Application
from unstuck_core.audit.inputs.workloads import JOBS
from unstuck_core.audit.snapshot import Input, Record, View, identity
from unstuck_core.config import Config
from unstuck_core.kube.resources import CONFIG_MAP
from unstuck_core.text import kubectl


@cache
def _locks_named(name: str) -> Input[Record]:
    return Input(CONFIG_MAP, lambda raw: Record(*identity(raw)), fields=f"metadata.name={name}", metadata_only=True)


def _locks(config: Config) -> tuple[Input[Record], ...]:
    return tuple(map(_locks_named, dict.fromkeys(config.checks.ztp_lock.names)))


def _alibi(application: Application, lock: Record, view: View) -> str | None:
    """Why this Application cannot be the holder."""
    if not application.syncing:
        return f"is idle (last sync: {application.phase or 'none'})"
    if application.started and application.started > lock.created:
        return "began its sync after the lock was taken"
    for namespace, name in application.pre_sync_jobs:
        job = view.named(JOBS, name) if namespace == view.namespace else None
        if job and job.active and job.created > lock.created:
            return f"is retrying, and its PreSync Job {name} waits for the lock"
    return None


def find(view: View, config: Config, now: float) -> Iterator[Finding]:
    if any(job.active and job.post_sync for job in view[JOBS]):
        return  # that Job is about to release the lock
    applications = sorted(
        (one for one in view[APPLICATIONS] if one.destination == view.namespace), key=lambda one: one.name
    )
    for lock in (lock for source in _locks(config) for lock in view[source] if not lock.deleted):
        target = lock.ref(CONFIG_MAP)
        alibis = [_alibi(application, lock, view) for application in applications]
        if not applications:
            remedy = f"if nothing holds it: {kubectl(lock.namespace, 'delete', 'configmap', lock.name)}"
            evidence = "no Argo CD Application deploys to this namespace, so its holder is unknown"
            yield Finding(target, lock.mode, "holder-unknown", evidence, lock.created, remedy)
        elif all(alibis):
            told = (f"Application {one.name} {alibi}" for one, alibi in zip(applications, alibis, strict=True))
            evidence = f"no sync holds it: {'; '.join(told)}"
            yield Finding(
                target, lock.mode, "stale", evidence, lock.created, fix=Fix("deleted the lock", (Delete(target),))
            )


CHECK = Check("ztp-lock", _locks, (APPLICATIONS, JOBS), find)
