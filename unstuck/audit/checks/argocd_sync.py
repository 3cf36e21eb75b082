"""An Argo CD sync that waits for something which does not become healthy, while a newer revision waits behind it.

A sync with waves or hooks waits until what it has applied is healthy or degraded. A StatefulSet or a DaemonSet is never
degraded, and by default a sync has no time limit. Meanwhile no other starts, not even that of the commit with the cure.
A sync that fails and is retried without end does the same, since each attempt keeps the old revision.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import About, Check, CheckSettings, Right
from unstuck.audit.down_pods import SLOW_START_SECONDS, Member, members
from unstuck.audit.findings import Finding, Lister, LookCloser, read_one
from unstuck.audit.inputs.cluster import deploys_to_this_cluster, ending_the_sync, revisions_of, running_in_sync
from unstuck.config.settings import MINUTE, Duration
from unstuck.formats import annotations
from unstuck.kube.objects import (
    Json,
    annotations_of,
    dig,
    is_observed,
    map_at,
    parse_time,
    text_at,
)
from unstuck.kube.resources import APPLICATION, DAEMON_SET, DEPLOYMENT, JOB, POD, STATEFUL_SET, Resource
from unstuck.text import command, excerpt

_USUAL_RETRIES = 5
_WORKLOADS = {(one.group, one.kind): one for one in (STATEFUL_SET, DEPLOYMENT, DAEMON_SET, JOB)}


class ArgocdSyncSettings(CheckSettings):
    after: Duration = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class Awaited:
    workload: Resource | None
    kind: str
    namespace: str
    name: str
    is_hook: bool

    def __str__(self) -> str:
        return excerpt(f"{'the hook ' * self.is_hook}{self.kind} {self.namespace}/{self.name}")


@dataclass(frozen=True, slots=True)
class OvertakenSync(Record):
    started: float
    revision: str
    newer: str  # in words
    automated: bool
    awaited: tuple[Awaited, ...]
    retries: int  # 0 unless it goes on beyond the usual


def _overtaken_sync(raw: Json) -> OvertakenSync | None:
    state, wanted = map_at(raw, "status", "operationState"), map_at(raw, "status", "sync")
    running, retries = running_in_sync(raw), _endless_retries(raw)
    if not (running or retries) or wanted.get("status") != "OutOfSync":
        return None
    result = map_at(state, "syncResult") or map_at(state, "operation", "sync")  # each attempt begins without a result
    revision, newest = revisions_of(result), revisions_of(wanted)
    sources = [one.get("sources") or one.get("source") for one in (result, map_at(wanted, "comparedTo"))]
    if newest and newest != revision:
        newer = f"the revision {excerpt(newest)}"
    elif all(sources) and sources[0] != sources[1]:  # such as a chart's values
        newer = "a change of the Application's source"
    else:
        return None
    awaited = tuple(
        Awaited(
            _WORKLOADS.get((text_at(one, "group"), text_at(one, "kind"))),
            *(text_at(one, "kind"), one["namespace"], text_at(one, "name")),
            bool(one.get("hookType")),
        )
        for one in running
    )
    policy = dig(raw, "spec", "syncPolicy", "automated")
    automated = policy is not None and dig(policy, "enabled") is not False
    who = identity(raw)
    return OvertakenSync(
        *who, parse_time(state.get("startedAt")) or who[4], revision, newer, automated, awaited, retries
    )


def _endless_retries(raw: Json) -> int:
    state = map_at(raw, "status", "operationState")
    is_running, count = raw.get("operation") and state.get("phase") == "Running", state.get("retryCount")
    keeps_its_revision = not dig(state, "operation", "retry", "refresh") and deploys_to_this_cluster(raw)
    return count if is_running and keeps_its_revision and isinstance(count, int) and count > _USUAL_RETRIES else 0


OVERTAKEN_SYNCS = Input(APPLICATION, _overtaken_sync, Reach.CLUSTER, custom=True)


def find(view: View, settings: ArgocdSyncSettings, now: float) -> Iterator[Finding]:
    for sync in view[OVERTAKEN_SYNCS]:
        # Ending a sync deletes the hooks that still run. And whoever syncs by hand decides when the next one starts.
        may_end = sync.automated and not any(one.is_hook for one in sync.awaited)
        overtaken = Finding(
            sync.ref(APPLICATION),
            sync.mode,
            "overtaken",
            f"{sync.newer} waits behind its sync of {excerpt(sync.revision)}",
            sync.started,
            fix=ending_the_sync(sync.ref(APPLICATION)) if may_end else None,
            remedy="" if may_end else _by_hand(sync),
            detail=str(sync.started),
            also_in=tuple(one.namespace for one in sync.awaited),
        )
        if sync.retries:
            why = f"{overtaken.evidence}, which has failed {sync.retries} times and is retried at that revision"
            yield replace(overtaken, reason="retrying", evidence=why)
        else:
            yield replace(overtaken, follow_up=LookCloser(partial(_look, sync)))


def _by_hand(sync: OvertakenSync) -> str:
    end = command("argocd", "app", "terminate-op", f"{sync.namespace}/{sync.name}")
    cost = ", which deletes its running hooks" * any(one.is_hook for one in sync.awaited)
    return f"end the sync{cost}{', and then sync again' * (not sync.automated)}: {end}"


async def _look(sync: OvertakenSync, read: Lister, overtaken: Finding) -> list[Finding]:
    pods: dict[Awaited, list[Member]] = {}
    for one in sync.awaited:
        live = await read_one(read, one.workload, one.namespace, one.name) if one.workload and one.namespace else {}
        # Its pods may be those of an older template, or kube-unstuck is changing it.
        if live and (annotations.PENDING in annotations_of(live) or (one.workload != JOB and not is_observed(live))):
            return []
        pods[one] = await members(read, live) if live else []
    for one, its_pods in pods.items():
        for pod in its_pods:
            if (down := pod.down) and down.cannot_start:
                why = f"{overtaken.evidence}, which waits for {one}, and its pod {pod.name} is down, as {down.cause}"
                return [replace(overtaken, reason="cannot-start", evidence=why, since=max(sync.started, down.since))]
    if any(one.is_hook or one.workload == JOB for one in pods):  # a migration can take any time
        return []
    since = max([sync.started, *(pod.changed for its_pods in pods.values() for pod in its_pods)])
    why = f"{overtaken.evidence}, which waits for {sync.awaited[0]} to become healthy, and nothing shows that it will"
    stalled = replace(overtaken, reason="stalled", evidence=why, fix=None, remedy=_by_hand(sync))
    return [replace(stalled, since=since, not_before=since + SLOW_START_SECONDS)]


CHECK = Check(
    id="argocd-sync",
    about=About.CLUSTER,
    in_namespace_audits=True,
    settings=ArgocdSyncSettings,
    examines=(OVERTAKEN_SYNCS,),
    find=find,
    rights_to_fix=(Right(APPLICATION, ("get", "patch")),),
    rights_to_follow_up=tuple(Right(one, ("list",)) for one in (*_WORKLOADS.values(), POD)),
    finds="an Argo CD sync that cannot end, and holds up a newer revision",
    after_counts_from="the start of the sync, or when the pod stopped being ready",
    fix="end the sync",
    position=46,
)
