"""Handing the pods of one DaemonSet to another, so that no node gets a second one.

A DaemonSet adopts the pods and ControllerRevisions that match its selector, but never a pod that is terminating. It
would start another beside that one, so the recreate waits for a moment at which no pod is.

The new controller looks for the pods in its cache. If that lags so far that it lacks the labels which were written just
before the create, it does start a second pod on a node.
"""

from unstuck.changes.recreating.relabelling import Relabelling
from unstuck.changes.steps import Write
from unstuck.changes.workloads.controller import Controller, WorkloadRun, is_overdue, is_owned_by, parts_of, patch_each
from unstuck.changes.workloads.rules import strategy_of
from unstuck.errors import Waiting
from unstuck.kube.objects import TEMPLATE, Json, dig, is_deleting, map_at, name_of, union
from unstuck.kube.resources import DAEMON_SET, POD, REVISION

# A pod counts as up to date if this label equals the DaemonSet's own count of its templates, whatever the template is.
_GENERATION = "pod-template-generation"
# A pod whose containers have ended is in nobody's way, however long a finalizer keeps it.
_NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed"


def _in_the_way(pod: Json) -> Waiting:
    return Waiting(f"the pod {name_of(pod)} is terminating, and the new DaemonSet would start another beside it")


async def _wait_until_at_rest(run: WorkloadRun) -> None:
    for pod in await parts_of(run.kube, DAEMON_SET, run.live, POD, fields=_NOT_ENDED):
        if is_deleting(pod):
            raise _in_the_way(pod)


async def _hand_over(run: WorkloadRun, source: Json, target: Json) -> None:
    kube, old = run.kube, run.journal.workload
    relabelling = Relabelling(old, source, target)
    outdated = {} if dig(old, *TEMPLATE) == dig(target, *TEMPLATE) else {"metadata": {"labels": {_GENERATION: None}}}
    pods = await parts_of(kube, DAEMON_SET, source, POD)
    await patch_each(kube, POD, ((pod, union(relabelling.for_adopted_pod(pod), outdated)) for pod in pods))
    revisions = await parts_of(kube, DAEMON_SET, source, REVISION)
    await patch_each(kube, REVISION, ((one, relabelling.for_history(one)) for one in revisions))
    if await kube.get(run.ref):
        return  # it is too late to wait
    # The old controller may have deleted or created one more. The garbage collector deletes the latter.
    for pod in await parts_of(kube, DAEMON_SET, target, POD, fields=_NOT_ENDED):
        if (is_deleting(pod) or is_owned_by(pod, old)) and not is_overdue(pod):
            raise _in_the_way(pod)


def _rollout(live: Json) -> Waiting | None:
    status = map_at(live, "status")
    nodes, updated, available = (
        status.get(key, 0) for key in ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable")
    )
    if strategy_of(DAEMON_SET, live) == "OnDelete" or min(updated, available) >= nodes:
        return None
    return Waiting(f"the controller is replacing the pods ({updated} of {nodes} are new, and {available} available)")


CONTROLLER = Controller(
    history=REVISION,
    owns=(POD, REVISION),
    hand_over=_hand_over,
    writes=(Write("patch", POD), Write("patch", REVISION, bookkeeping=True)),
    wait_until_at_rest=_wait_until_at_rest,
    rollout=_rollout,
)
