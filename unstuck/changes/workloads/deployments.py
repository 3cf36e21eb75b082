"""Handing the ReplicaSets of one Deployment to another.

A Deployment adopts a ReplicaSet by the ReplicaSet's own labels, and then rolls it down by its strategy. The pods stay
with their ReplicaSet, and must go on matching that one's selector.

Under `Recreate` the controller waits only for those old pods that match the Deployment's selector, and where a label's
value changes a pod cannot match both. But a ReplicaSet never lets go of a pod that is terminating. So we scale the old
ones down ourselves, relabel the terminating pods, and leave the waiting to the new Deployment.
"""

from unstuck.changes.recreating.relabelling import Relabelling
from unstuck.changes.steps import Write
from unstuck.changes.workloads.controller import Controller, WorkloadRun, is_overdue, is_owned_by, parts_of, patch_each
from unstuck.changes.workloads.rules import strategy_of
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import selectors
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import (
    TEMPLATE,
    TEMPLATE_LABELS,
    Json,
    condition_of,
    dig,
    has_finished,
    is_deleting,
    is_observed,
    map_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
    with_value,
)
from unstuck.kube.resources import DEPLOYMENT, POD, REPLICA_SET
from unstuck.text import kubectl

_HASH = "pod-template-hash"
# The controller copies a Deployment's annotations to its ReplicaSet, and `kubectl rollout undo` copies them back.
_USED_UP = dict.fromkeys((annotations.PENDING, annotations.ACCEPT))


async def _replica_sets(kube: Kube, *deployments: Json) -> list[Json]:
    found = [one for each in deployments for one in await parts_of(kube, DEPLOYMENT, each, REPLICA_SET, whole=True)]
    return list({uid_of(one): one for one in found}.values())


async def _pods_of(kube: Kube, replica_sets: list[Json], *, whole: bool = False) -> list[tuple[Json, Json]]:
    """Each with its ReplicaSet. They are found by its hash where it has one, since their other labels may be new."""
    hashes = {uid_of(one): text_at(one, "spec", "selector", "matchLabels", _HASH) for one in replica_sets}
    queries = {selectors.as_text(one["spec"]["selector"]) for one in replica_sets if not hashes[uid_of(one)]}
    if any(hashes.values()):
        queries.add(f"{_HASH} in ({','.join(filter(None, hashes.values()))})")
    found = [
        pod
        for labels in queries
        for pod in await kube.select(Query(POD, namespace_of(replica_sets[0]), labels, metadata_only=not whole))
    ]
    return [(pod, owner) for pod in found for owner in replica_sets if is_owned_by(pod, owner)]


def _is_current(replica_set: Json, deployment: Json) -> bool:
    return bool(dig(with_value(replica_set, (*TEMPLATE_LABELS, _HASH), None), *TEMPLATE) == dig(deployment, *TEMPLATE))


async def _hand_over(run: WorkloadRun, source: Json, target: Json) -> None:
    kube, relabelling = run.kube, Relabelling(run.journal.workload, source, target)
    recreates = strategy_of(DEPLOYMENT, target) == "Recreate"
    replica_sets = await _replica_sets(kube, source, target)
    pods = await _pods_of(kube, replica_sets)

    def for_pod(pod: Json, owner: Json) -> Json:
        if recreates and is_deleting(pod):
            return relabelling.for_adopted_pod(pod)
        return relabelling.for_kept_pod(pod, selectors.keys_of(owner["spec"]["selector"]))

    def for_replica_set(one: Json) -> Json:
        patch = with_value(relabelling.for_history(one), ("metadata", "annotations"), _USED_UP)
        return patch | {"spec": {"replicas": 0}} if recreates and not _is_current(one, target) else patch

    await patch_each(kube, POD, ((pod, for_pod(pod, owner)) for pod, owner in pods))
    await patch_each(kube, REPLICA_SET, ((one, for_replica_set(one)) for one in replica_sets))
    if not recreates:
        return
    # Once the status shows this, the controller's caches hold the labels that were written above.
    replica_sets = await _replica_sets(kube, target)
    for one in replica_sets:
        if not _is_current(one, target) and (dig(one, "status", "replicas") or not is_observed(one)):
            raise Waiting(f"the ReplicaSet {name_of(one)} is being scaled down")
    pods = await _pods_of(kube, [one for one in replica_sets if not one["spec"]["replicas"]], whole=True)
    await patch_each(kube, POD, ((pod, for_pod(pod, owner)) for pod, owner in pods))
    for pod, owner in pods:
        # The new Deployment would not wait for a pod that was created a moment ago and is not terminating yet. Nor
        # would it for one of its own template, as when the old Deployment is put back.
        unseen = not is_deleting(pod) or (_is_current(owner, target) and not is_overdue(pod))
        if unseen and not has_finished(pod):
            raise Waiting(f"the pod {name_of(pod)} has not stopped yet")


async def _always_at_rest(run: WorkloadRun) -> None:
    """The new Deployment takes over a roll that is under way."""


def _rollout(live: Json) -> Waiting | None:
    status, replicas = map_at(live, "status"), live["spec"]["replicas"]
    updated, available, standing = (status.get(key, 0) for key in ("updatedReplicas", "availableReplicas", "replicas"))
    if live["spec"].get("paused") or (updated >= replicas and standing <= updated <= available):
        return None
    progress = condition_of(live, "Progressing")
    if progress.get("status") == "False":
        look = kubectl(namespace_of(live), "describe", "deployment", name_of(live))
        advice = f"Mend the manifest or roll it back. See: {look}"
        return Waiting(f"the rollout has failed ({text_at(progress, 'reason')}). {advice}", blocked=True)
    return Waiting(f"the controller is replacing the pods ({min(updated, replicas)} of {replicas} are new)")


CONTROLLER = Controller(
    history=REPLICA_SET,
    owns=(REPLICA_SET,),
    hand_over=_hand_over,
    writes=(Write("patch", REPLICA_SET), Write("patch", POD)),
    wait_until_at_rest=_always_at_rest,
    rollout=_rollout,
)
