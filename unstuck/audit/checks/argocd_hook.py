"""An Argo CD sync that waits for a hook Job which no longer exists.

Before 3.4, Argo CD updates the phase of a hook only from its live object. If the Job is removed first, as by
`ttlSecondsAfterFinished`, the hook stays `Running` for ever, and no other sync of that Application can start.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import About, Check, CheckSettings, Right
from unstuck.audit.findings import Finding, Fix, Patch, once_older_than
from unstuck.audit.inputs.cluster import deploys_to_this_cluster
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.objects import Json, map_at, maps_at, parse_time, text_at
from unstuck.kube.resources import APPLICATION, JOB
from unstuck.text import excerpt, some_of


class ArgocdHookSettings(CheckSettings):
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class WaitingSync(Record):
    started: float | None
    jobs: tuple[tuple[str, str], ...]  # the namespace and name of each hook Job that it waits for


def _waiting_sync(raw: Json) -> WaitingSync | None:
    state, destination = map_at(raw, "status", "operationState"), map_at(raw, "spec", "destination")
    is_here = deploys_to_this_cluster(raw)
    # With `finishedAt`, the attempt is over and a retry waits. Its hooks are then made afresh.
    if not (is_here and raw.get("operation") and state.get("phase") == "Running") or state.get("finishedAt"):
        return None
    jobs = tuple(
        (text_at(one, "namespace") or text_at(destination, "namespace"), text_at(one, "name"))
        for one in maps_at(state, "syncResult", "resources")
        if (one.get("group"), one.get("kind"), one.get("hookPhase")) == (JOB.group, JOB.kind, "Running")
        if one.get("hookType")
    )
    return WaitingSync(*identity(raw), parse_time(state.get("startedAt")), jobs) if jobs else None


SYNCS = Input(APPLICATION, _waiting_sync, Reach.CLUSTER, custom=True)
ALL_JOBS = Input(JOB, lambda raw: Record(*identity(raw)), Reach.CLUSTER, metadata_only=True)


def find(view: View, settings: ArgocdHookSettings, now: float) -> Iterator[Finding]:
    for sync in view[SYNCS]:
        # Ending the sync deletes the hooks that still run, such as a migration. So it is left until they are done.
        if any(not namespace or view.named(ALL_JOBS, name, namespace) for namespace, name in sync.jobs):
            continue
        target, gone = sync.ref(APPLICATION), some_of([excerpt("/".join(job)) for job in sync.jobs])
        end = Patch(target, {"status": {"operationState": {"phase": "Terminating"}}})
        yield Finding(
            target,
            sync.mode,
            "hook-gone",
            f"its sync waits for a hook Job that no longer exists: {gone}",
            None,  # Argo CD also deletes a finished hook a moment before it records that it has finished
            fix=Fix("ended the sync, as `argocd app terminate-op` does", (end,)),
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
