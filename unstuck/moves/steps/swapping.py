"""The step `swap`: give each claim its new volume while its holder is held, under the same name.

Anybody can end the hold, and so let the holder run on its old volumes. The copies are then stale, and no request
can depend on that not having happened. So the old claims are first made terminating, with a finalizer of ours. From
then on no pod can start on them, and only then is the hold looked at for the last time. If it has been lost, the claims
are created again on their old volumes.
"""

from contextlib import suppress

from msgspec import UNSET

from unstuck.changes.deciding.inquiry import is_over_quota
from unstuck.changes.steps import CalledOff
from unstuck.errors import Waiting
from unstuck.formats import stored
from unstuck.kube import quotas
from unstuck.kube.claims import belongs_to, claims_used_by, shared_with, volume_of
from unstuck.kube.objects import Json, has_finished, is_deleting, name_of, namespace_of, text_at, uid_of
from unstuck.kube.resources import CLAIM, VOLUME, Ref
from unstuck.moves.move import HOLD_LOST, Move, failure
from unstuck.moves.state import Swap
from unstuck.moves.steps import staging, turns
from unstuck.moves.transfers import Transfer
from unstuck.moves.volumes import binding, pins, policy
from unstuck.text import command


async def note_copies(move: Move, due: list[Transfer]) -> None:
    swaps = []
    for one in due:
        staged = await move.get(CLAIM, one.staging)
        old, new = [await move.get(VOLUME, volume_of(claim)) for claim in (one.claim, staged)]
        if is_deleting(staged) or not (belongs_to(old, one.claim) and belongs_to(new, staged)):
            await move.start_over(f"the claims of {move.name} have changed")
        on_old = binding.claim_for(one.name, old, one.claim, one.claim)
        on_new = binding.claim_for(one.name, new, staged, one.template, one.claim)
        swaps.append(Swap(uid_of(one.claim), one.staging, on_old, on_new))
        turns.note_owner(move, one.name, one.claim)
    move.turn.so_far.swaps = swaps


async def swap(move: Move) -> None:
    so_far, swaps = move.turn.so_far, move.turn.so_far.swaps
    if {namespace_of(claim) for one in swaps for claim in (one.old, one.new)} - {move.namespace}:
        raise Waiting("its journal has been edited, and names a claim in another namespace", blocked=True)
    await move.copier.stop()
    if await move.is_namespace_going():
        for one in swaps:
            await pins.unpin(move.kube, CLAIM, await move.get(CLAIM, name_of(one.old)))
        return
    if so_far.current is UNSET:
        await _close_old_claims(move, swaps)
        so_far.current = not await _why_stale(move, swaps)
        so_far.let_back = [] if so_far.current else so_far.let_back
        await move.run.save()
    wanted = [one.new if so_far.current else one.old for one in swaps]
    claims = [await move.get(CLAIM, name_of(one)) for one in wanted]
    if not all(map(binding.is_in_place, claims, wanted)):
        await _keep_pods_away(move, swaps)
        if await _why_no_room(move, swaps, wanted):  # a quota has come in the last moment, and this holder is down
            with suppress(Waiting):
                await staging.discard(move, but={one.staging for one in swaps})
    for one, claim, made in zip(swaps, claims, wanted, strict=True):
        if so_far.current and uid_of(claim) == one.uid:  # once more, right before the claim goes
            await _set_aside(move, one, claim)
        await move.holder.bind(made, one.staging if so_far.current else name_of(made))
    if not so_far.current:
        raise failure(f"something else may have written to the volumes of {move.name} while they were exchanged")
    so_far.done = " ".join(_way_back(move, one) for one in swaps)
    move.state.moved += [] if move.name in move.state.moved else [move.name]


def _way_back(move: Move, one: Swap) -> str:
    name, old = name_of(one.old), volume_of(one.old)
    restore = command("unstuck", "restore", "-n", move.namespace, name, "--as", f"{name}-old", "--volume", old)
    return f"{name} is on {volume_of(one.new)}, and its old volume is set aside. To open that: {restore}"


async def _why_stale(move: Move, swaps: list[Swap]) -> str | None:
    if not move.is_intact(await move.holder.usage()):
        return HOLD_LOST
    names, began = {name for one in swaps for name in (name_of(one.old), one.staging)}, move.turn.so_far.began
    for pod in await move.other_pods():
        is_old = text_at(pod, "metadata", "creationTimestamp") < began and has_finished(pod)
        if names & claims_used_by(pod) and not is_old:
            return f"the pod {name_of(pod)} has mounted one of its claims"
    return None


async def _set_aside(move: Move, one: Swap, claim: Json) -> None:
    if belongs_to(volume := await move.get(VOLUME, volume_of(one.old)), claim):
        await policy.set_aside(move.kube, volume, claim, volume_of(one.new))


def _is_the_hold(move: Move, claim: Json) -> bool:
    """A plain claim has been terminating since its pods were stopped."""
    return name_of(claim) in move.turn.so_far.closed


async def _close_old_claims(move: Move, swaps: list[Swap]) -> None:
    claims = [await move.get(CLAIM, name_of(one.old)) for one in swaps]
    if not any(is_deleting(claim) and pins.is_pinned(claim) and not _is_the_hold(move, claim) for claim in claims):
        copies = [await move.get(VOLUME, volume_of(one.new)) for one in swaps]
        why = await _why_stale(move, swaps)
        for one, claim, copy in zip(swaps, claims, copies, strict=True):
            staged = await move.get(CLAIM, one.staging)
            is_going = is_deleting(claim) and not _is_the_hold(move, claim)
            if uid_of(claim) != one.uid or is_going or not belongs_to(copy, staged):
                why = f"the claims of {move.name} have changed"
        if why:
            await _undo(move, swaps, claims)
            await move.start_over(why)
        if refusal := await _why_refused(move, swaps):
            await _undo(move, swaps, claims)
            raise failure(f"{move.name} keeps its old volumes, because {refusal}")
        for one, claim, copy in zip(swaps, claims, copies, strict=True):
            old = await move.get(VOLUME, volume_of(one.old))
            await policy.retain(move.kube, copy, then="Retain" if old and policy.own_policy(old) == "Retain" else "")
            await _set_aside(move, one, claim)
            if not pins.is_pinned(claim):
                await move.kube.patch(Ref.to(CLAIM, claim), {"metadata": pins.pinned(claim)})
    for one, claim in zip(swaps, claims, strict=True):
        if uid_of(claim) == one.uid:
            await pins.delete(move.kube, CLAIM, claim)


async def _why_no_room(move: Move, swaps: list[Swap], wanted: list[Json]) -> str | None:
    staged = {one.staging for one in swaps} if wanted == [one.new for one in swaps] else set()
    return await quotas.why_no_room(move.kube, move.namespace, wanted, lambda claim: name_of(claim) in staged)


async def _why_refused(move: Move, swaps: list[Swap]) -> str | None:
    """Once the old claims have been deleted, the holder is down until they can be created again."""
    for one in swaps:
        error = await move.run.inquiry.create_error(CLAIM, one.new)
        if error and not is_over_quota(error):
            return f"its claim {name_of(one.new)} could not be created again: {error}"
    return await _why_no_room(move, swaps, [one.new for one in swaps])


async def _undo(move: Move, swaps: list[Swap], claims: list[Json]) -> None:
    for one, claim in zip(swaps, claims, strict=True):
        if name_of(one.old) in move.turn.so_far.closed:  # its volume would go with it. The release sees to both.
            continue
        volume = await move.get(VOLUME, volume_of(one.old))
        if belongs_to(volume, claim) and stored.set_aside_of(volume):
            await policy.put_back(move.kube, volume)
        await pins.unpin(move.kube, CLAIM, claim)


async def _keep_pods_away(move: Move, swaps: list[Swap]) -> None:
    """From here on there is no way back, so whatever goes wrong is waited out."""
    try:
        await move.holder.hold(await move.holder.usage(), even_if_missing=True)
    except CalledOff as off:
        raise Waiting(str(off), blocked=True) from None
    if not move.turn.so_far.current:
        running = [pod for pod in await move.other_pods() if text_at(pod, "spec", "nodeName")]
        for one in swaps:
            for why in shared_with(name_of(one.old), running):
                raise Waiting(f"{why}. {move.name} can start again only once that pod has ended", blocked=True)
