"""What a change does to a set's existing PVCs.

Kubernetes reads a claim template only when it creates a PVC, and never updates one from it. It also keeps the PVCs of
replicas that were scaled down, so those get the change as well.
"""

from collections.abc import AsyncIterator, Iterable

from unstuck.changes.statefulsets import resizing
from unstuck.changes.statefulsets.journal import ClaimWork, SetRun, Work
from unstuck.changes.statefulsets.rules.inquiry import claims_of
from unstuck.errors import Waiting
from unstuck.kube import expansion, quotas, set_pods
from unstuck.kube.claims import Claim
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.objects import Json, condition_of, contains, dig, is_deleting, map_at, name_of, namespace_of, quantity
from unstuck.kube.resources import CLAIM, Ref
from unstuck.kube.statefulset import ordinal_in, ordinals
from unstuck.text import quoted

_ATTRIBUTES_CLASS = "volumeAttributesClassName"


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


async def _patch_spec(kube: Kube, claim: Json, spec: Json, purpose: str) -> Json:
    try:
        with unless(404):
            return await kube.patch(Ref.to(CLAIM, claim), {"spec": spec})
    except KubeError as error:
        if error.transient or error.status == 409:
            raise
        raise Waiting(f"the claim {name_of(claim)} cannot {purpose}: {error}", blocked=True) from None
    return {}


async def _ask_for(kube: Kube, claim: Json, size: str, *, lower: bool) -> Json:
    """With `lower`, also a PVC that asks for more than this size and has less. Gives the PVC as it then is."""
    known = Claim.of(claim)
    too_much = lower and resizing.asks_too_much(known, size)
    if not known.bound or is_deleting(claim) or (known.size >= quantity(size) and not too_much):
        return claim
    purpose = f"ask for only {size}" if too_much else f"grow to {size}"
    return await _patch_spec(kube, claim, {"resources": {"requests": {"storage": size}}}, purpose) or claim


async def grow(kube: Kube, live: Json, work: Work, listed: list[Json] | None) -> None:
    """`listed` is the set's PVCs, if the caller has just read them."""
    async for claim, todo, _ in _each(kube, live, _growing(work), listed):
        await _ask_for(kube, claim, todo.size, lower=False)  # that waits until a cancel can no longer come


async def retune(run: SetRun) -> list[Waiting]:
    """Gives each PVC its template's attributes class, and returns what is still to be waited for."""
    journal, waits = run.journal, []
    tuned = {template: todo for template, todo in journal.work.claims.items() if todo.attributes_class}
    async for claim, todo, ordinal in _each(run.kube, run.live, tuned):
        wanted, about = todo.attributes_class, f"the claim {name_of(claim)}"
        if is_deleting(claim):
            continue
        if dig(claim, "spec", _ATTRIBUTES_CLASS) == wanted:
            state = map_at(claim, "status", "modifyVolumeStatus")
            if state.get("targetVolumeAttributesClassName") == wanted and (status := state.get("status")):
                reason = f"{about} is to have the attributes class {quoted(wanted)} ({status})"
                waits.append(Waiting(reason, blocked=status == "Infeasible"))
        elif Claim.of(claim).bound:
            purpose = f"get the attributes class {quoted(wanted)}"
            patched = await _patch_spec(run.kube, claim, {_ATTRIBUTES_CLASS: wanted}, purpose)
            if patched and not dig(patched, "spec", _ATTRIBUTES_CLASS):
                todo.attributes_class = ""
                journal.summary += "; but this cluster has attributes classes switched off, so no claim has changed"
                break
        elif ordinal in ordinals(run.live):
            waits.append(Waiting(f"{about} can get the attributes class {quoted(wanted)} only once it is bound"))
    return waits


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
    kube, live, work, waits = run.kube, run.live, run.journal.work, await retune(run)
    async for claim, todo, ordinal in _each(kube, live, _growing(work)):
        claim = await _ask_for(kube, claim, todo.size, lower=todo.lower)  # the old set may have made one more
        known = Claim.of(claim)
        has = dig(claim, "status", "capacity", "storage")
        if is_deleting(claim) or (quantity(has) if known.bound else known.size) >= quantity(todo.size):
            continue
        # With no pod to mount it, the file system grows whenever that replica comes back.
        if ordinal in ordinals(live) or (known.bound and not condition_of(claim, expansion.ON_THE_NODE)):
            state, blocked = await resizing.state_of(kube, claim)
            if blocked:  # perhaps on a larger size, which an earlier manifest asked for by mistake
                await _ask_for(kube, claim, todo.size, lower=True)
            waits.append(Waiting(resizing.shortfall(claim, todo.size, state), blocked=blocked))
    if waits:
        raise max(waits, key=lambda wait: wait.blocked)


async def still_to_create(kube: Kube, live: Json, replicas: Iterable[int]) -> list[Json]:
    """The claims that the replicas with these ordinals lack."""
    there = set(map(name_of, await claims_of(kube, live)))
    return [
        claim for ordinal in replicas for claim in set_pods.claims_for(live, ordinal) if name_of(claim) not in there
    ]


async def wait_until_it_could_return(kube: Kube, live: Json, ordinal: int) -> None:
    """Before a pod that lacks an added claim is stopped. The controller creates that claim as soon as it may."""
    if missing := await still_to_create(kube, live, [ordinal]):
        why = await quotas.why_no_room(kube, namespace_of(live), missing)
        name = name_of(missing[0])
        raise Waiting(
            why or f"the claim {name} has not been created, and its pod runs on until it is", blocked=bool(why)
        )
