"""The finalizer by which a pod or a PVC keeps its name taken after it has been deleted."""

from unstuck.formats import annotations
from unstuck.kube.client import Kube, unless
from unstuck.kube.objects import Json, finalizers_of, is_deleting
from unstuck.kube.resources import Ref, Resource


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


async def unpin(kube: Kube, resource: Resource, obj: Json) -> None:
    if is_pinned(obj):
        with unless(404):
            await kube.patch(Ref.to(resource, obj), {"metadata": unpinned(obj)})
