"""How a move finds what it has made and what it has changed, whatever its journal knows."""

from unstuck.changes.journal import Ending, ReplicaState
from unstuck.changes.statefulsets.journal import Moving, SetRun
from unstuck.changes.steps import CalledOff
from unstuck.formats import annotations
from unstuck.kube.client import Query
from unstuck.kube.objects import Json
from unstuck.kube.resources import Ref, Resource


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


def failure(cause: str) -> CalledOff:
    return CalledOff(cause, Ending.REFUSED)
