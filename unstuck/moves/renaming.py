"""The step `rename`: bind each replica's volumes to the claims that reserve their new names.

It goes from the lowest replica up, because the controller does nothing above a pod that lacks one of its claims.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from unstuck.changes.deciding import claim_names
from unstuck.changes.deciding.decision import Change
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.journal import Ending
from unstuck.changes.recreating import preconditions, settling
from unstuck.changes.statefulsets import lost_pods, ownership, replacement
from unstuck.changes.statefulsets.journal import Moving, SetRun, StatefulSetJournal
from unstuck.changes.steps import CalledOff, read_workload
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.kube import set_pods
from unstuck.kube.claims import volume_of
from unstuck.kube.client import Query
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    is_deleting,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM, POD, VOLUME
from unstuck.kube.statefulset import ordinals
from unstuck.moves import holding, marks, reservations, turns
from unstuck.moves.volumes import binding
from unstuck.moves.volumes.kept import KeptVolume

_CLAIMS = "claims"  # in the replica's notes: each new claim, and the name of the one that has its volume


async def unfinished(inquiry: Inquiry, live: Json) -> StatefulSetJournal | None:
    """For a set that was deleted during a rename, and has come back with names that are only reserved."""
    mark = annotations.mark_for(name_of(live), by_hand=False)
    claims = await inquiry.kube.select(Query(CLAIM, namespace_of(live), f"{annotations.MOVE}={mark}"))
    if not (waiting := settling.waiting_for_volumes(live, claims)):
        return None
    return StatefulSetJournal(
        step="rename",
        workload=live,
        pending=stored.Pending(uid=uid_of(live), fields={}, changes=[str(Change.RENAME)], base=str(time.time())),
        uid=uid_of(live),
        summary=f"it was deleted during a rename, so these claims get its volumes: {', '.join(map(name_of, waiting))}",
        moving=Moving(inquiry.config.mover.model_dump(by_alias=True)),
        keeps=True,
    )


async def reserved_by_replica(run: SetRun) -> dict[str, list[Json]]:
    """Those that the set mounts."""
    found = defaultdict(list)
    for claim in await reservations.of_set(run):
        if (ordinal := claim_names.ordinal_of(run.live, name_of(claim))) is not None:
            found[ordinal].append(claim)
    return {f"{run.ref.name}-{ordinal}": found[ordinal] for ordinal in sorted(found)}


async def _down_for_it(run: SetRun, replicas: Iterable[str]) -> list[str]:
    """Those that cannot run until their turn has come. It costs them no stop, so nothing holds it up."""
    existing = {name_of(pod): pod for pod in (await set_pods.pods_of(run.kube, run.live)).values()}
    wanted = {f"{run.ref.name}-{ordinal}" for ordinal in ordinals(run.live)}
    return [name for name in replicas if name in wanted and (name not in existing or _only_waits(run, existing[name]))]


def _only_waits(run: SetRun, pod: Json) -> bool:
    """Whether it may start as soon as the new claims are bound."""
    return (
        not text_at(pod, "spec", "nodeName")
        and not set_pods.lacks_claims(pod, run.live)
        and not _has_old_claim(run, pod)
    )


def _has_old_claim(run: SetRun, pod: Json) -> bool:
    return not all(claim_names.is_mounted(run.live, name) for name in claims_named_by(pod))


async def replicas(run: SetRun) -> list[str]:
    if not await read_workload(run) or await turns.is_namespace_going(run):
        return []
    with suppress(CalledOff, Waiting):  # for a claim that the old set made at the last moment
        await reservations.make(run, run.live)
    reserved = await reserved_by_replica(run)
    for claim in (claim for claims in reserved.values() for claim in claims):
        await reservations.secure(run, claim)
    return list(dict.fromkeys((*await _down_for_it(run, reserved), *reserved)))


async def may_go_on(run: SetRun) -> None:
    """A replica that has stopped can start again only on its new claims, so it is not interrupted."""
    if not await read_workload(run):
        raise CalledOff(str(preconditions.deleted_by_another(run)), Ending.DROPPED)
    if holding.is_held(await marks.get(run, POD, run.replica)):
        return
    down = await _down_for_it(run, await reserved_by_replica(run))
    why = f"{down[0]} is down, and gets its volumes first" if down else turns.why_pause(run)
    if why and run.replica not in down:
        await turns.start_over(run, why)


async def stop(run: SetRun) -> None:
    await replacement.clear_broken(run)
    reserved, pod = (await reserved_by_replica(run)).get(run.replica, []), await marks.get(run, POD, run.replica)
    claims = []
    for claim in reserved:
        origin, volume = annotations_of(claim)[annotations.RENAMED_FROM], await marks.get(run, VOLUME, volume_of(claim))
        if not volume:
            raise Waiting(
                f"the volume {volume_of(claim)}, which had the data of {origin}, has been deleted", blocked=True
            )
        if (kept := KeptVolume.of(volume)) and kept.claim in kept.kept.names and kept.claim != name_of(claim):
            origin = kept.claim  # another of its names may have got it since this one was reserved
        claims.append((binding.claim_for(name_of(claim), volume, claim, claim), origin))
        if not claim_names.is_plain(run.live, name_of(claim)):
            turns.note_owner(run, name_of(claim), await marks.get(run, CLAIM, origin))
    marks.state(run).notes[_CLAIMS] = claims
    if holding.is_wanted(run) and not holding.is_held(pod):
        await ownership.wait_until_observed(run.kube, run.live)
        await lost_pods.with_added_claims(run, holding.ordinal_of(run))  # or a quota could keep it from returning
    waits = _only_waits(run, pod)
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


async def restart(run: SetRun) -> None:
    """A replica that is down for the rename does not wait until this one is ready."""
    await replacement.clear_broken(run)
    others = (await reserved_by_replica(run)).keys() - {run.replica}
    await turns.end(run, waits=not (others and await _down_for_it(run, others)))
