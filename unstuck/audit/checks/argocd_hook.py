"""An Argo CD sync that waits for a hook Job which no longer exists.

Before 3.4, Argo CD updates the phase of a hook only from its live object. If the Job is removed first, as by
`ttlSecondsAfterFinished`, the hook stays `Running` for ever, and no other sync of that Application can start.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import About, Check, CheckSettings, Right
from unstuck.audit.findings import Finding, once_older_than
from unstuck.audit.inputs.cluster import ending_the_sync, running_in_sync
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.objects import Json, dig, parse_time, text_at
from unstuck.kube.resources import APPLICATION, JOB
from unstuck.text import excerpt, some_of


class ArgocdHookSettings(CheckSettings):
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class WaitingSync(Record):
    started: float | None
    jobs: tuple[tuple[str, str], ...]  # the namespace and name of each hook Job that it waits for


def _waiting_sync(raw: Json) -> WaitingSync | None:
    jobs = tuple(
        (one["namespace"], text_at(one, "name"))
        for one in running_in_sync(raw)
        if (one.get("group"), one.get("kind")) == (JOB.group, JOB.kind) and one.get("hookType")
    )
    started = parse_time(dig(raw, "status", "operationState", "startedAt"))
    return WaitingSync(*identity(raw), started, jobs) if jobs else None


SYNCS = Input(APPLICATION, _waiting_sync, Reach.CLUSTER, custom=True)
ALL_JOBS = Input(JOB, lambda raw: Record(*identity(raw)), Reach.CLUSTER, metadata_only=True)


def find(view: View, settings: ArgocdHookSettings, now: float) -> Iterator[Finding]:
    for sync in view[SYNCS]:
        # Ending the sync deletes the hooks that still run, such as a migration. So it is left until they are done.
        if any(not namespace or view.named(ALL_JOBS, name, namespace) for namespace, name in sync.jobs):
            continue
        target, gone = sync.ref(APPLICATION), some_of([excerpt("/".join(job)) for job in sync.jobs])
        yield Finding(
            target,
            sync.mode,
            "hook-gone",
            f"its sync waits for a hook Job that no longer exists: {gone}",
            None,  # Argo CD also deletes a finished hook a moment before it records that it has finished
            fix=ending_the_sync(target),
            detail=f"{sync.started} {sync.jobs}",
            not_before=once_older_than(settings.after, sync.started or 0),
            also_in=tuple(namespace for namespace, _ in sync.jobs),
        )


CHECK = Check(
    id="argocd-hook",
    about=About.CLUSTER,
    in_namespace_audits=True,
    settings=ArgocdHookSettings,
    examines=(SYNCS,),
    also_reads=(ALL_JOBS,),
    find=find,
    rights_to_fix=(Right(APPLICATION, ("get", "patch")),),
    finds="an Argo CD sync that waits for a hook Job that is gone",
    after_counts_from="when the auditor first misses the Job",
    fix="end the sync",
    position=44,
)
