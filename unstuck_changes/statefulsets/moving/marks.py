"""How a move finds what it has made and what it has changed, whatever its journal knows."""

from unstuck_changes.journal import Ending, ReplicaState
from unstuck_changes.statefulsets.journal import Moving, SetRun
from unstuck_changes.steps import CalledOff
from unstuck_core import annotations
from unstuck_core.kube.client import Kube, Query, unless
from unstuck_core.kube.resources import Ref, Resource
from unstuck_core.objects import Json, finalizers_of, is_deleting


def moving(run: SetRun) -> Moving:
    assert run.journal.moving
    return run.journal.moving


def state(run: SetRun) -> ReplicaState:
    return run.journal.replicas[run.replica]


def mark(run: SetRun) -> str:
    return annotations.mark_for(run.ref.name, by_hand=moving(run).by_hand)


async def marked(run: SetRun, resource: Resource, label: str = annotations.MOVE) -> list[Json]:
    return await run.kube.select(Query(resource, run.ref.namespace, f"{label}={mark(run)}"))


async def get(run: SetRun, resource: Resource, name: str) -> Json:
    """Empty if there is none."""
    return await run.kube.get(Ref(resource, run.ref.namespace if resource.namespaced else "", name)) or {}


async def delete(kube: Kube, resource: Resource, obj: Json) -> None:
    if obj and not is_deleting(obj):
        with unless(404):
            await kube.delete(Ref.to(resource, obj, unchanged=False))


def is_pinned(obj: Json) -> bool:
    return annotations.MOVE in finalizers_of(obj)


def pinned(obj: Json) -> Json:
    """The patch of metadata after which a deletion leaves the object terminating, with its name taken."""
    return {"finalizers": [*dict.fromkeys((*finalizers_of(obj), annotations.MOVE))]}


def unpinned(obj: Json, *others: str) -> Json:
    return {"finalizers": [one for one in finalizers_of(obj) if one not in (annotations.MOVE, *others)]}


def failure(cause: str) -> CalledOff:
    return CalledOff(cause, Ending.REFUSED)
