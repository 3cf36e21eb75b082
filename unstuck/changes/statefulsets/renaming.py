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
from unstuck.changes.statefulsets import lost_pods, move_caller, ownership, replacement, reservations
from unstuck.changes.statefulsets.journal import StatefulSetJournal
from unstuck.changes.steps import CalledOff, read_workload
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.kube import set_pods, topology
from unstuck.kube.claims import volume_of
from unstuck.kube.client import Query
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    is_deleting,
    is_unschedulable,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM, VOLUME
from unstuck.kube.statefulset import ordinals
from unstuck.moves.interfaces import Unavailable
from unstuck.moves.move import Move
from unstuck.moves.state import Moving
from unstuck.moves.steps import queueing, staging, turns
from unstuck.moves.volumes import binding
from unstuck.moves.volumes.kept import KeptVolume


async def unfinished(inquiry: Inquiry, live: Json) -> StatefulSetJournal | None:
    """For a set that was deleted during a rename, and has come back with names that are only reserved."""
    mark = annotations.mark_for(name_of(live))
    claims = await inquiry.kube.select(Query(CLAIM, namespace_of(live), f"{annotations.MOVE}={mark}"))
    if not (waiting := settling.waiting_for_volumes(live, claims)):
        return None
    return StatefulSetJournal(
        step="rename",
        workload=live,
        pending=stored.Pending(uid=uid_of(live), fields={}, changes=[str(Change.RENAME)], base=str(time.time())),
        uid=uid_of(live),
        summary=f"it was deleted during a rename, so these claims get its volumes: {', '.join(map(name_of, waiting))}",
        moving=Moving.of(inquiry.config),
        keeps=True,
    )


async def wait_for_turn(move: Move) -> bool:
    """Before the set is recreated, since it is fragile from then on. Gives whether it may not wait.

    That is so if a replica cannot start, perhaps because a deployer has pruned the claim with the old name.
    """
    run = move.run
    pods = await set_pods.pods_of(move.kube, run.live)
    if any(map(is_unschedulable, pods.values())):
        return True
    if pods:
        first = staging.turn_of(move, name_of(pods[min(pods)]))
        queueing.wait_for_window(first, 0)
        await queueing.take_turn(first)
    return False


async def reserved_by_replica(move: Move) -> dict[str, list[Json]]:
    """Those that the set mounts."""
    found = defaultdict(list)
    for claim in await reservations.of_set(move):
        if (ordinal := claim_names.ordinal_of(move.run.live, name_of(claim))) is not None:
            found[ordinal].append(claim)
    return {f"{move.run.ref.name}-{ordinal}": found[ordinal] for ordinal in sorted(found)}


async def _down_for_it(move: Move, replicas: Iterable[str]) -> list[str]:
    """Those that cannot run until their turn has come. It costs them no stop, so nothing holds it up."""
    existing = {name_of(pod): pod for pod in (await set_pods.pods_of(move.kube, move.run.live)).values()}
    wanted = {f"{move.run.ref.name}-{ordinal}" for ordinal in ordinals(move.run.live)}
    return [name for name in replicas if name in wanted and (name not in existing or _only_waits(move, existing[name]))]


def _only_waits(move: Move, pod: Json) -> bool:
    """Whether it may start as soon as the new claims are bound."""
    return (
        not text_at(pod, "spec", "nodeName")
        and not set_pods.lacks_claims(pod, move.run.live)
        and not _has_old_claim(move, pod)
    )


def _has_old_claim(move: Move, pod: Json) -> bool:
    return not all(claim_names.is_mounted(move.run.live, name) for name in claims_named_by(pod))


async def replicas(move: Move) -> list[str]:
    if not await read_workload(move.run) or await move.is_namespace_going():
        return []
    with suppress(CalledOff, Waiting):  # for a claim that the old set made at the last moment
        await reservations.make(move, move.run.live)
    reserved = await reserved_by_replica(move)
    for claim in (claim for claims in reserved.values() for claim in claims):
        await reservations.secure(move, claim)
    return list(dict.fromkeys((*await _down_for_it(move, reserved), *reserved)))


async def may_go_on(move: Move) -> None:
    """A replica that has stopped can start again only on its new claims, so it is not interrupted."""
    if not await read_workload(move.run):
        raise CalledOff(str(preconditions.deleted_by_another(move.run)), Ending.DROPPED)
    if (await move.holder.usage()).hold:
        return
    down = await _down_for_it(move, await reserved_by_replica(move))
    why = f"{down[0]} is down, and gets its volumes first" if down else turns.why_pause(move)
    if why and move.name not in down:
        await move.start_over(why)


async def stop(move: Move) -> None:
    run, replica = move.run, move_caller.replica_in(move)
    await replacement.clear_broken(run)
    reserved, usage = (await reserved_by_replica(move)).get(move.name, []), await replica.usage()
    claims = []
    for claim in reserved:
        origin, volume = annotations_of(claim)[annotations.RENAMED_FROM], await move.get(VOLUME, volume_of(claim))
        if not volume:
            raise Waiting(
                f"the volume {volume_of(claim)}, which had the data of {origin}, has been deleted", blocked=True
            )
        if (kept := KeptVolume.of(volume)) and kept.claim in kept.kept.names and kept.claim != name_of(claim):
            origin = kept.claim  # another of its names may have got it since this one was reserved
        claims.append((binding.claim_for(name_of(claim), volume, claim, claim), origin))
        if not claim_names.is_plain(run.live, name_of(claim)):
            turns.note_owner(move, name_of(claim), await move.get(CLAIM, origin))
    move.turn.so_far.renames = claims
    if replica.is_wanted and not usage.hold:
        await ownership.wait_until_observed(run.kube, run.live)
        await lost_pods.with_added_claims(run, replica.ordinal)  # or a quota could keep it from returning
    must_stop = usage.pod and not _only_waits(move, usage.pod)
    if usage.host and not usage.hold and (closed := topology.why_closed(usage.host, usage.tolerations)):
        await move.start_over(f"the Node {usage.node}, on which {move.name} runs, {closed}")
    if must_stop and not usage.hold and usage.restart:
        queueing.wait_for_window(move, usage.restart)
        await queueing.take_turn(move)
    if usage.hold or must_stop or (replica.is_wanted and any(map(is_deleting, reserved))):
        try:
            await replica.hold(usage, even_if_missing=True)
        except (Unavailable, CalledOff) as why:
            await move.start_over(str(why))


async def rebind(move: Move) -> None:
    so_far = move.turn.so_far
    if not await move.is_namespace_going():
        for claim, origin in so_far.renames:
            await binding.bind(move.kube, claim, origin)
        renamed = ", ".join(f"{origin} is now {name_of(claim)}" for claim, origin in so_far.renames)
        so_far.done = f"Nothing was copied: {renamed}"


async def restart(move: Move) -> None:
    """A replica that is down for the rename does not wait until this one is ready."""
    await replacement.clear_broken(move.run)
    others = (await reserved_by_replica(move)).keys() - {move.name}
    await turns.end(move, waits=not (others and await _down_for_it(move, others)))
