"""What a change does to a set's existing PVCs.

Kubernetes reads a claim template only when it creates a PVC, and never updates one from it. It also keeps the PVCs of
replicas that were scaled down, so those get the change as well.
"""

from collections.abc import AsyncIterator

from unstuck_changes.statefulsets import resizing
from unstuck_changes.statefulsets.journal import ClaimWork, SetRun, Work
from unstuck_changes.steps import Waiting
from unstuck_core.decisions.facts import Claim
from unstuck_core.kube.client import Kube, KubeError, unless
from unstuck_core.kube.resources import CLAIM, Ref
from unstuck_core.objects import (
    Json,
    condition_of,
    contains,
    dig,
    is_deleting,
    name_of,
    quantity,
)
from unstuck_core.sets.inquiry import claims_of
from unstuck_core.sets.statefulset import ordinal_in, ordinals


async def _each(
    kube: Kube, live: Json, work: dict[str, ClaimWork], listed: list[Json] | None = None
) -> AsyncIterator[tuple[Json, ClaimWork, int]]:
    if listed is None:
        listed = await claims_of(kube, live, list(work)) if work else []
    for claim in listed:
        for template, todo in work.items():
            if (ordinal := ordinal_in(f"{template}-{name_of(live)}", name_of(claim))) is not None:
                yield claim, todo, ordinal


def _growing(work: Work) -> dict[str, ClaimWork]:
    return {template: todo for template, todo in work.claims.items() if todo.size}


async def _grow_one(kube: Kube, claim: Json, size: str) -> None:
    known = Claim.of(claim)
    if not known.bound or is_deleting(claim) or known.size >= quantity(size):
        return
    try:
        with unless(404):
            await kube.patch(Ref.to(CLAIM, claim), {"spec": {"resources": {"requests": {"storage": size}}}})
    except KubeError as error:
        if error.transient or error.status == 409:
            raise
        raise Waiting(f"the claim {known.name} cannot grow to {size}: {error}", blocked=True) from None


async def grow(kube: Kube, live: Json, work: Work, listed: list[Json] | None) -> None:
    """`listed` is the set's PVCs, if the caller has just read them."""
    async for claim, todo, _ in _each(kube, live, _growing(work), listed):
        await _grow_one(kube, claim, todo.size)


async def relabel(kube: Kube, live: Json, work: Work) -> None:
    marked = {template: todo for template, todo in work.claims.items() if todo.labels or todo.annotations}
    async for claim, todo, _ in _each(kube, live, marked):
        patch = {"metadata": {"labels": todo.labels, "annotations": todo.annotations}}
        if not contains(claim, patch):
            with unless(404):
                await kube.patch(Ref.to(CLAIM, claim, unchanged=False), patch)


async def delete_mistyped(kube: Kube, live: Json, work: Work) -> None:
    """Only once the new set exists. The old one would create them again with the same mistake."""
    going = []
    async for claim, todo, _ in _each(
        kube, live, {name: todo for name, todo in work.claims.items() if todo.wrong_classes}
    ):
        known = Claim.of(claim)
        if known.storage_class in todo.wrong_classes and not known.may_hold_data:
            going.append(known.name)
            if not is_deleting(claim):
                with unless(404):
                    await kube.delete(Ref.to(CLAIM, claim))  # at this version: a claim that has just bound stays
    if going:
        raise Waiting(f"the claim {going[0]} is being deleted")


async def wait_for_storage(run: SetRun) -> None:
    kube, live, work, waits = run.kube, run.live, run.journal.work, []
    async for claim, todo, ordinal in _each(kube, live, _growing(work)):
        await _grow_one(kube, claim, todo.size)  # the old set may have made one more before it went
        known = Claim.of(claim)
        has = dig(claim, "status", "capacity", "storage")
        if is_deleting(claim) or (quantity(has) if known.bound else known.size) >= quantity(todo.size):
            continue
        # With no pod to mount it, the file system grows whenever that replica comes back.
        if ordinal in ordinals(live) or (known.bound and not condition_of(claim, resizing.ON_THE_NODE)):
            state, blocked = await resizing.state_of(kube, claim)
            reason = f"the claim {known.name} has {has or 'no volume'} and is to have {todo.size} ({state})"
            waits.append(Waiting(reason, blocked=blocked))
    if waits:
        raise max(waits, key=lambda wait: wait.blocked)
