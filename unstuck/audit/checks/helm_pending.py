"""A Helm release whose newest revision is still pending, which blocks every further operation.

Helm has no lock that expires. It marks a revision as pending, and only that same process marks it as deployed or
failed. If the process is killed, every later upgrade fails with "another operation is in progress".

Nothing shows whether Helm is dead or still waits under a long `--timeout`, so by default this only reports. A Helm that
lives would go on after the fix and record its own result, but would no longer keep a second operation from starting.
RBAC cannot select by label, so the right to read these records covers every Secret and ConfigMap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.findings import FailRelease, Finding, Fix, latest, once_older_than
from unstuck.audit.inputs.workloads import JOBS
from unstuck.audit.moments import last_write_to
from unstuck.config.settings import HOUR, Duration
from unstuck.kube import helm_records
from unstuck.kube.objects import Json, condition_of, dig, labels_of
from unstuck.kube.resources import JOB, Resource
from unstuck.text import command, kubectl, some_of


class HelmPendingSettings(CheckSettings):
    after: Duration = HOUR


@dataclass(frozen=True, slots=True)
class Revision(Record):
    release: str
    number: int
    status: str
    payload: helm_records.Payload | None
    problem: str
    written: float  # Helm writes the record again before each hook


def _is_pending(raw: Json) -> bool:
    return labels_of(raw).get("status") in helm_records.PENDING


def _revision(driver: Resource, raw: Json) -> Revision:
    payload, problem, labels = None, "", labels_of(raw)
    if _is_pending(raw):
        try:
            payload = helm_records.summary(raw, driver)
        except helm_records.Unreadable as error:
            problem = str(error)
    number = helm_records.revision_of(raw)
    written = last_write_to(raw, "data")
    return Revision(*identity(raw), labels.get("name", ""), number, labels.get("status", ""), payload, problem, written)


REVISIONS = tuple(
    Input(driver, partial(_revision, driver), labels="owner=helm", metadata_only=True, needs_body=_is_pending)
    for driver in helm_records.DRIVERS
)


def _idle_job(raw: Json) -> Record | None:
    """One that has not finished, and has no pod that is ready."""
    finished = any(condition_of(raw, kind).get("status") == "True" for kind in ("Complete", "Failed"))
    return Record(*identity(raw)) if dig(raw, "status", "ready") == 0 and not finished else None


IDLE_JOBS = Input(JOB, _idle_job)


def find(view: View, settings: HelmPendingSettings, now: float) -> Iterator[Finding]:
    for source in REVISIONS:
        newest = {revision.release: revision for revision in sorted(view[source], key=lambda one: one.number)}
        for revision in newest.values():
            if revision.release and (finding := _finding_for(revision, source.resource, view, settings.after)):
                yield finding


def _finding_for(revision: Revision, driver: Resource, view: View, after: float) -> Finding | None:
    if revision.status not in (*helm_records.PENDING, "uninstalling"):
        return None
    hooks = revision.payload.hook_jobs if revision.payload else ()
    jobs = {job.name: job for job in view[JOBS] if job.name in hooks or job.hook_of_release == revision.release}
    target = revision.ref(driver)
    state = f"revision {revision.number} of release {revision.release} is {revision.status}"
    found = partial(Finding, target, revision.mode)
    if active := sorted(job.name for job in jobs.values() if job.active):
        if not all(view.named(IDLE_JOBS, name) for name in active):
            return None
        # A Helm that still waits would take the deletion of the Job for its success.
        look = kubectl(revision.namespace, "describe", "job", *active)
        remedy = f"mend what holds it back or, once no Helm waits for it, delete it and audit again; the Job: {look}"
        evidence = f"{state}, and its hook Job {some_of(active)} has not finished and has no ready pod"
        not_before = once_older_than(after, max(revision.written, *(jobs[name].created for name in active)))
        return found("hook-not-running", evidence, None, remedy, not_before=not_before)

    def helm(verb: str) -> str:
        line = command("helm", "-n", revision.namespace, verb, revision.release)
        return line if driver.kind == "Secret" else f"HELM_DRIVER=configmap {line}"

    if revision.status == "uninstalling":
        # Its age is unknown, because the record dates from the last upgrade and not from the start of the uninstall.
        return found("uninstalling", state, None, f"run it again: {helm('uninstall')}")
    if not revision.payload:
        return found(
            "unreadable", f"{state}, and {revision.problem}", revision.created, f"look at it: {helm('history')}"
        )
    if revision.payload.by_flux:
        remedy = f"Flux unlocks its own releases; see why it has not: {command('flux', 'get', 'helmreleases', '-A')}"
        return found("managed-by-flux", f"{state}, and Flux manages it", revision.created, remedy)
    fix = Fix(f"marked revision {revision.number} as failed", (FailRelease(target),))
    # Helm may delete a hook's Job as soon as it has finished, and go on.
    since = latest(revision.written, *(jobs[name].ended if name in jobs else None for name in {*hooks, *jobs}))
    evidence = f"{state}, and none of its hook Jobs is running"
    if unseen := sorted(revision.payload.hook_namespaces - {revision.namespace}):
        evidence += f" in this namespace. One may run in {some_of(unseen)}, so it is fixed only if you name it"
    not_before = once_older_than(after, revision.written)
    return found(revision.status, evidence, since, fix=fix, not_before=not_before, needs_naming=bool(unseen))


CHECK = Check(
    id="helm-pending",
    settings=HelmPendingSettings,
    examines=REVISIONS,
    also_reads=(JOBS, IDLE_JOBS),
    find=find,
    rights_to_fix=tuple(Right(driver, ("get", "patch")) for driver in helm_records.DRIVERS),
    finds="a Helm release that is stuck in a pending state",
    after_counts_from="Helm's last write, or the end of the last hook Job",
    fix="mark the revision as failed",
    position=20,
)
