"""The step `rename`: bind each replica's volumes to the claims that reserve their new names.

It goes from the lowest replica up, because the controller does nothing above a pod that lacks one of its claims.
"""

from contextlib import suppress

from unstuck_changes.statefulsets import ownership, pods
from unstuck_changes.statefulsets.journal import SetRun
from unstuck_changes.statefulsets.moving import holding, marks, reservations, turns
from unstuck_changes.steps import CalledOff, Waiting
from unstuck_changes.storage import binding
from unstuck_core import annotations
from unstuck_core.claims import volume_of
from unstuck_core.kube.resources import CLAIM, POD, VOLUME
from unstuck_core.objects import Json, annotations_of, is_deleting, name_of, text_at
from unstuck_core.sets.statefulset import ordinal_in, templates_by_name

_CLAIMS = "claims"  # in the replica's notes: each new claim, and the name of the one that has its volume


async def reserved_by_replica(run: SetRun) -> dict[str, list[Json]]:
    """Those that the set uses. If it has been deleted, the rename is finished, so that its claims are all alike."""
    moving, found = marks.moving(run), []
    if run.live:
        moving.templates = list(templates_by_name(run.live))
    for claim in await reservations.of_set(run):
        ordinals = (ordinal_in(f"{template}-{run.ref.name}", name_of(claim)) for template in moving.templates)
        found += [(ordinal, claim) for ordinal in ordinals if ordinal is not None]
    return {f"{run.ref.name}-{n}": [claim for m, claim in found if m == n] for n in sorted({n for n, _ in found})}


async def replicas(run: SetRun) -> list[str]:
    await turns.read_set(run)
    if await turns.is_namespace_going(run):
        return []
    if run.live:
        with suppress(CalledOff, Waiting):  # for a claim that the old set made at the last moment
            await reservations.make(run, run.live)
    return list(await reserved_by_replica(run))


async def may_go_on(run: SetRun) -> None:
    """A replica that has stopped can start again only on its new claims, so it is not interrupted."""
    await turns.read_set(run)
    if not holding.is_held(await marks.get(run, POD, run.replica)) and (why := turns.why_pause(run)):
        await turns.start_over(run, why)


async def stop(run: SetRun) -> None:
    reserved, pod = (await reserved_by_replica(run)).get(run.replica, []), await marks.get(run, POD, run.replica)
    claims = []
    for claim in reserved:
        origin, volume = annotations_of(claim)[annotations.RENAMED_FROM], await marks.get(run, VOLUME, volume_of(claim))
        if not volume:
            raise Waiting(
                f"the volume {volume_of(claim)}, which had the data of {origin}, has been deleted", blocked=True
            )
        claims.append((binding.claim_for(name_of(claim), volume, claim, claim), origin))
        turns.note_owner(run, name_of(claim), await marks.get(run, CLAIM, origin))
    marks.state(run).notes[_CLAIMS] = claims
    if holding.is_wanted(run) and not holding.is_held(pod):
        await ownership.wait_until_observed(run.kube, run.live)
    # A pod that is only waiting for the new claims may start as soon as they are bound.
    waits = pod and run.live and not text_at(pod, "spec", "nodeName") and not pods.lacks_claims(pod, run.live)
    if holding.is_held(pod) or (pod and not waits) or (holding.is_wanted(run) and any(map(is_deleting, reserved))):
        try:
            await holding.take(run, pod, even_if_missing=True)
        except (holding.NodeNotReady, CalledOff) as why:
            await turns.start_over(run, str(why))


async def rebind(run: SetRun) -> None:
    notes = marks.state(run).notes
    if not await turns.is_namespace_going(run):
        for claim, origin in notes[_CLAIMS]:
            await binding.bind(run.kube, claim, origin)
        renamed = ", ".join(f"{origin} is now {name_of(claim)}" for claim, origin in notes[_CLAIMS])
        notes[turns.DONE] = f"Nothing was copied: {renamed}"
