"""The step `swap`: give each of a held replica's claims its new volume, under the same name.

Whoever removes the pod's finalizer lets the replica run on its old volumes, and the copies are then stale. No request
can depend on that not having happened. So the old claims are first made terminating, with a finalizer of ours. From
then on no pod can start on them, and only then is the hold looked at for the last time. If it has been lost, the claims
are created again on their old volumes.
"""

from contextlib import suppress

import msgspec
from msgspec import Struct

from unstuck.changes.deciding.inquiry import is_over_quota
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.changes.steps import CalledOff
from unstuck.errors import Waiting
from unstuck.formats import stored
from unstuck.kube import quotas
from unstuck.kube.claims import belongs_to, volume_of
from unstuck.kube.client import Query
from unstuck.kube.objects import Json, has_finished, is_deleting, name_of, text_at, uid_of
from unstuck.kube.resources import CLAIM, POD, VOLUME, Ref
from unstuck.moves import holding, marks, movers, staging, turns
from unstuck.moves import sources as move_sources
from unstuck.moves.transfers import Transfer
from unstuck.moves.volumes import binding, pins, policy
from unstuck.text import command

_SWAPS, _CURRENT, _BEGAN = "swaps", "current", "began"  # in the replica's notes


class Swap(Struct):
    uid: str  # of the old claim
    staging: str
    old: Json  # the claim, as it is created on its old volume
    new: Json  # and on its new one


async def note_copies(run: SetRun, due: list[Transfer]) -> None:
    swaps, notes = [], marks.state(run).notes
    for one in due:
        staged = await marks.get(run, CLAIM, one.staging)
        old, new = [
            await marks.get(run, VOLUME, volume_of(claim)) if volume_of(claim) else {} for claim in (one.claim, staged)
        ]
        if is_deleting(staged) or not (belongs_to(old, one.claim) and belongs_to(new, staged)):
            await turns.start_over(run, f"the claims of {run.replica} have changed")
        on_old = binding.claim_for(one.name, old, one.claim, one.claim)
        on_new = binding.claim_for(one.name, new, staged, one.template, one.claim)
        swaps.append(Swap(uid_of(one.claim), one.staging, on_old, on_new))
        turns.note_owner(run, one.name, one.claim)
    notes[_SWAPS] = msgspec.to_builtins(swaps)
    notes[_BEGAN] = text_at(await movers.current(run), "metadata", "creationTimestamp")


def _swaps(run: SetRun) -> list[Swap]:
    return msgspec.convert(marks.state(run).notes[_SWAPS], list[Swap])


async def swap(run: SetRun) -> None:
    notes, swaps = marks.state(run).notes, _swaps(run)
    await movers.remove(run)
    if await turns.is_namespace_going(run):
        for one in swaps:
            await pins.unpin(run.kube, CLAIM, await marks.get(run, CLAIM, name_of(one.old)))
        return
    if _CURRENT not in notes:
        await _close_old_claims(run, swaps)
        notes[_CURRENT] = not await _why_stale(run, swaps)
        await run.save()
    wanted = [one.new if notes[_CURRENT] else one.old for one in swaps]
    claims = [await marks.get(run, CLAIM, name_of(one)) for one in wanted]
    if not all(map(binding.is_in_place, claims, wanted)):
        await _keep_pods_away(run, swaps)
        if await _why_no_room(run, swaps, wanted):  # a quota has come in the last moment, and this replica is down
            with suppress(Waiting):
                await staging.discard(run, but={one.staging for one in swaps})
    for one, claim, made in zip(swaps, claims, wanted, strict=True):
        if notes[_CURRENT] and uid_of(claim) == one.uid:  # once more, right before the claim goes
            await _set_aside(run, one, claim)
        await binding.bind(run.kube, made, one.staging if notes[_CURRENT] else name_of(made))
    if not notes[_CURRENT]:
        raise marks.failure(
            f"something else may have written to the volumes of {run.replica} while they were exchanged"
        )
    notes[turns.DONE] = " ".join(_way_back(run, one) for one in swaps)
    marks.moving(run).moved += [] if run.replica in marks.moving(run).moved else [run.replica]


def _way_back(run: SetRun, one: Swap) -> str:
    name, old = name_of(one.old), volume_of(one.old)
    restore = command("unstuck", "restore", "-n", run.ref.namespace, name, "--as", f"{name}-old", "--volume", old)
    return f"{name} is on {volume_of(one.new)}, and its old volume is set aside. To open that: {restore}"


async def _why_stale(run: SetRun, swaps: list[Swap]) -> str | None:
    if not holding.is_intact(run, await marks.get(run, POD, run.replica)):
        return "something else has released its pod"
    names, began = {name_of(one.old) for one in swaps}, marks.state(run).notes[_BEGAN]
    for pod in await run.kube.select(
        Query(POD, run.ref.namespace), lambda pod: names & move_sources.claims_used_by(pod)
    ):
        is_old = text_at(pod, "metadata", "creationTimestamp") < began and has_finished(pod)
        if name_of(pod) != run.replica and not is_old:
            return f"the pod {name_of(pod)} has mounted one of its claims"
    return None


async def _set_aside(run: SetRun, one: Swap, claim: Json) -> None:
    if belongs_to(volume := await marks.get(run, VOLUME, volume_of(one.old)), claim):
        await policy.set_aside(run.kube, volume, claim, volume_of(one.new))


async def _close_old_claims(run: SetRun, swaps: list[Swap]) -> None:
    claims = [await marks.get(run, CLAIM, name_of(one.old)) for one in swaps]
    if not any(is_deleting(claim) and pins.is_pinned(claim) for claim in claims):
        copies = [await marks.get(run, VOLUME, volume_of(one.new)) for one in swaps]
        why = await _why_stale(run, swaps)
        for one, claim, copy in zip(swaps, claims, copies, strict=True):
            staged = await marks.get(run, CLAIM, one.staging)
            if uid_of(claim) != one.uid or is_deleting(claim) or not belongs_to(copy, staged):
                why = f"the claims of {run.replica} have changed"
        if why:
            await _undo(run, swaps, claims)
            await turns.start_over(run, why)
        if refusal := await _why_refused(run, swaps):
            await _undo(run, swaps, claims)
            raise marks.failure(f"{run.replica} keeps its old volumes, because {refusal}")
        for one, claim, copy in zip(swaps, claims, copies, strict=True):
            old = await marks.get(run, VOLUME, volume_of(one.old))
            await policy.retain(run.kube, copy, then="Retain" if old and policy.own_policy(old) == "Retain" else "")
            await _set_aside(run, one, claim)
            if not pins.is_pinned(claim):
                await run.kube.patch(Ref.to(CLAIM, claim), {"metadata": pins.pinned(claim)})
    for one, claim in zip(swaps, claims, strict=True):
        if uid_of(claim) == one.uid:
            await pins.delete(run.kube, CLAIM, claim)


async def _why_no_room(run: SetRun, swaps: list[Swap], wanted: list[Json]) -> str | None:
    staged = {one.staging for one in swaps} if wanted == [one.new for one in swaps] else set()
    return await quotas.why_no_room(run.kube, run.ref.namespace, wanted, lambda claim: name_of(claim) in staged)


async def _why_refused(run: SetRun, swaps: list[Swap]) -> str | None:
    """Once the old claims have been deleted, the replica is down until they can be created again."""
    for one in swaps:
        error = await run.inquiry.create_error(CLAIM, one.new)
        if error and not is_over_quota(error):
            return f"its claim {name_of(one.new)} could not be created again: {error}"
    return await _why_no_room(run, swaps, [one.new for one in swaps])


async def _undo(run: SetRun, swaps: list[Swap], claims: list[Json]) -> None:
    for one, claim in zip(swaps, claims, strict=True):
        volume = await marks.get(run, VOLUME, volume_of(one.old))
        if belongs_to(volume, claim) and stored.set_aside_of(volume):
            await policy.put_back(run.kube, volume)
        await pins.unpin(run.kube, CLAIM, claim)


async def _keep_pods_away(run: SetRun, swaps: list[Swap]) -> None:
    """From here on there is no way back, so whatever goes wrong is waited out."""
    try:
        await holding.take(run, await marks.get(run, POD, run.replica), even_if_missing=True)
    except CalledOff as off:
        raise Waiting(str(off), blocked=True) from None
    if not marks.state(run).notes[_CURRENT]:
        users = await run.kube.select(Query(POD, run.ref.namespace), move_sources.claims_used_by)
        running = [pod for pod in users if text_at(pod, "spec", "nodeName")]
        for one in swaps:
            for why in move_sources.other_users(name_of(one.old), run.replica, running):
                raise Waiting(f"{why}. {run.replica} can start again only once that pod has ended", blocked=True)
