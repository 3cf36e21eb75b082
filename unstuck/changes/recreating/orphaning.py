"""Deleting a workload, but not its pods.

A delete with the propagation policy Orphan is not over when the API server answers. The workload stays, terminating,
until the garbage collector has removed its ownerReferences from everything else, and it can still be scaled in that
time. And after a crash, a workload that is missing may have been deleted by us, and must come back, or by its owner,
and must not.
"""

import math
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from unstuck.changes.recreating import preconditions
from unstuck.changes.recreating.journal import R
from unstuck.changes.steps import Run
from unstuck.errors import Waiting
from unstuck.kube.client import KubeError, Query, unless
from unstuck.kube.objects import Json, controller_of, dig, finalizers_of, is_deleting, uid_of, version_of
from unstuck.kube.resources import Ref

# Gives the ReplicaSets or ControllerRevisions of a workload, whether it owns them or they are orphans.
History = Callable[[Json], Awaitable[list[Json]]]


async def delete(run: Run[R], history_of: History, *, step_before: str) -> Json:
    """Deletes `run.live` at that version. Gives the workload as it last was, which the journal then holds too."""
    journal = run.journal
    run.live = await until_gone(run, "Orphan", step_before)
    if not await _was_orphaning(run, history_of):
        raise preconditions.deleted_by_another(run)
    journal.workload, journal.deleted = run.live, True
    return run.live


async def until_gone(run: Run[R], propagation: str, step_before: str) -> Json:
    if uid_of(run.live) == run.journal.uid and not is_deleting(run.live):
        await _send_delete(run, propagation, step_before)
    return await _when_gone(run)


async def _send_delete(run: Run[R], propagation: str, step_before: str) -> None:
    try:
        await run.kube.delete(Ref.to(run.ref.resource, run.live), propagationPolicy=propagation)
    except KubeError as error:
        if error.status in (404, 409) and not (run.resumed or error.repeated):
            run.journal.step = step_before  # no delete of ours has landed, so one that follows is not ours
            await run.save()
        raise


async def _was_orphaning(run: Run[R], history_of: History) -> bool:
    """Whether the delete left the pods behind, as ours does. Any other was meant to remove the workload."""
    # `orphan` is not the last finalizer to go if there is another, and the API server may have forgotten it all.
    if "orphan" in finalizers_of(run.live):
        return True
    return any((controller_of(one) or {}).get("uid") != run.journal.uid for one in await history_of(run.live))


async def _when_gone(run: Run[R]) -> Json:
    """The workload as it was when it vanished."""
    journal, known = run.journal, run.journal.workload
    while not (last := await _watch_it_go(run, known)):
        live = await run.kube.get(run.ref)
        if not live or uid_of(live) != journal.uid:
            # Either it went after the watch had ended, or the API server no longer remembers the deletion.
            return await _watch_it_go(run, known) or known
        if version_of(live) == version_of(known) or known is not journal.workload:
            finalizers = dig(live, "metadata", "finalizers")
            raise Waiting(f"the old {run.rules.noun} is still terminating (finalizers: {finalizers})")
        known = live
    return last


async def _watch_it_go(run: Run[R], since: Json) -> Json | None:
    query = Query(run.ref.resource, run.ref.namespace, fields=f"metadata.name={run.ref.name}")
    seconds = math.ceil(run.inquiry.config.timings.poll)
    with unless(410):
        async with aclosing(run.kube.watch(query, version_of(since), seconds)) as events:
            async for kind, seen in events:
                if kind == "DELETED" and uid_of(seen) == run.journal.uid:
                    return seen
    return None
