"""What the steps must know about the controller of a Deployment or a DaemonSet, and what both have in common."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from unstuck.changes.recreating.journal import RecreateJournal
from unstuck.changes.steps import Run, Write
from unstuck.errors import Waiting
from unstuck.kube import selectors
from unstuck.kube.client import Kube, Query, each, unless
from unstuck.kube.objects import Json, contains, controller_of, dig, map_at, name_of, namespace_of, parse_time, uid_of
from unstuck.kube.resources import Ref, Resource

WorkloadRun = Run[RecreateJournal]
_OVERDUE_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Controller:
    history: Resource  # what it keeps each pod template in
    owns: Sequence[Resource]  # all that it adopts by its selector
    hand_over: Callable[[WorkloadRun, Json, Json], Awaitable[None]]  # as `Creation` calls it
    writes: Sequence[Write]  # of `hand_over`
    # Raises Waiting while the new workload could not take the pods over safely.
    wait_until_at_rest: Callable[[WorkloadRun], Awaitable[None]]
    rollout: Callable[[Json], Waiting | None]  # what an observed workload's rollout is still waiting for


async def parts_of(
    kube: Kube, kind: Resource, workload: Json, resource: Resource, *, whole: bool = False, fields: str = ""
) -> list[Json]:
    """What matches the workload's selector, and is an orphan or is owned by a workload of this kind and name."""

    def belongs(found: Json) -> bool:
        owner = controller_of(found)
        return not owner or (owner.get("kind"), owner.get("name")) == (kind.kind, name_of(workload))

    labels = selectors.as_text(map_at(workload, "spec", "selector"))
    query = Query(resource, namespace_of(workload), labels, fields=fields, metadata_only=not whole)
    return await kube.select(query, belongs)


def is_owned_by(found: Json, owner: Json) -> bool:
    return (controller_of(found) or {}).get("uid") == uid_of(owner)


async def patch_each(kube: Kube, resource: Resource, patches: Iterable[tuple[Json, Json]]) -> None:
    """Each is an object, and the merge patch that it is to have."""

    async def send(found: Json, patch: Json) -> None:
        with unless(404):
            await kube.patch(Ref.to(resource, found, unchanged=False), patch)

    await each(lambda due: send(*due), [(found, patch) for found, patch in patches if not contains(found, patch)])


def is_overdue(pod: Json) -> bool:
    """Whether a pod should have ended long ago. Its node is then as a rule not running it, nor any other."""
    deadline = parse_time(dig(pod, "metadata", "deletionTimestamp"))
    return deadline is not None and time.time() > deadline + _OVERDUE_SECONDS
