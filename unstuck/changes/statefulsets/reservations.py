"""Reserving the new names of claims that are renamed.

The new set's controller would create those claims itself, empty. So they exist before it does. Each names the volume of
its predecessor and stays Pending while that one has it, so no pod can start on it.
"""

from unstuck.changes.deciding import claim_names
from unstuck.changes.statefulsets import kept_claims
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.kube.claims import (
    Claim,
    belongs_to,
    is_reservation,
    is_reserved,
    is_scaled_away,
    requested_size,
    volume_of,
)
from unstuck.kube.client import Query
from unstuck.kube.objects import (
    Json,
    annotations_of,
    is_deleting,
    map_at,
    name_of,
    quantity,
    text_at,
    union,
    with_value,
)
from unstuck.kube.resources import CLAIM, POD, VOLUME
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves.move import Move
from unstuck.moves.volumes import binding, pins, policy
from unstuck.moves.volumes import kept as kept_volumes
from unstuck.moves.volumes.kept import KeptVolume


async def make(move: Move, wanted: Json) -> None:
    run: SetRun = move.run
    templates = templates_by_name(wanted)
    renames = {
        name: source
        for name, source in run.journal.work.renames.items()
        if (claim_names.is_plain(wanted, source.to) if source.to else name in templates)
    }
    if not renames:
        return
    claims = await move.kube.select(Query(CLAIM, move.namespace))
    by_name, bound = {name_of(one): one for one in claims}, {volume_of(one) for one in claims if Claim.of(one).bound}
    without_claim = await kept_volumes.named(move.kube, move.namespace, set(run.journal.kept) - bound)
    for claim, template, replica in move_sources.pairs(
        wanted, renames, kept_volumes.with_pruned(claims, without_claim)
    ):
        name, source = move_sources.new_name(renames, template, replica), renames[template]
        taken = by_name.get(name)
        if taken and source.to and not is_reservation(taken):
            await _make_way(move, taken, claim)
        if taken and is_deleting(taken) and not is_reserved(taken) and volume_of(taken) != volume_of(claim):
            raise Waiting(f"an earlier claim {name} is being deleted")
        if taken or is_scaled_away(claim):
            continue
        if not (Claim.of(claim).bound or is_reserved(claim) or volume_of(claim) in run.journal.kept):
            if text_at(claim, "status", "phase") == "Pending" and await move.get(POD, replica):
                raise Waiting(f"the claim {name_of(claim)} is not bound yet")
            continue
        await secure(move, claim, name)
        if not (volume := await move.get(VOLUME, volume_of(claim))):
            raise Waiting(f"the volume of the claim {name_of(claim)} has been deleted", blocked=True)
        if source.to:
            theirs = move.state.plain.get(name, {})
            made = binding.claim_for(name, volume, _as_small_as(theirs, claim), theirs)
        else:
            # A plain claim's labels and annotations say that Helm or Argo CD deploys it, which is not so of this one.
            earlier = () if source.claim else (claim,)
            selected = {"metadata": {"labels": map_at(wanted, "spec", "selector", "matchLabels")}}
            made = binding.claim_for(name, volume, claim, *earlier, templates[template], selected)
        pinned = {"labels": {annotations.RENAMING: kept_volumes.label_for(run.ref)}} | pins.pinned({})
        reservation = binding.reservation_for(union(made, {"metadata": pinned}), volume, move.mark)
        await move.create(CLAIM, f"the claim {name}", reservation)


async def secure(move: Move, claim: Json, *other_names: str) -> None:
    """Puts on record that the claim's volume has these names, in case the set is deleted or the claim is pruned."""
    await kept_claims.keeper(move.run).keep(claim, other_names)
    move.run.journal.keeps, move.run.journal.kept = True, sorted({*move.run.journal.kept, volume_of(claim)})


async def _make_way(move: Move, theirs: Json, source: Json) -> None:
    """The rollback has created the plain claim anew, unless it came before the claim had given up its volume."""
    if not belongs_to(await move.get(VOLUME, volume_of(source)), theirs):
        move.state.plain[name_of(theirs)] = stored.saved_claim(theirs)
        await move.run.save()
        await binding.displace(move.kube, theirs, volume_of(source))


def _as_small_as(theirs: Json, claim: Json) -> Json:
    """The volume may have grown. If the claim said so, its deployer's next apply would try to shrink it, and fail."""
    size = min(filter(None, map(requested_size, (theirs, claim))), key=quantity)
    return with_value(claim, ("spec", "resources"), {"requests": {"storage": size}})


async def of_set(move: Move) -> list[Json]:
    return list(filter(is_reservation, await move.marked(CLAIM)))


async def tidy(move: Move) -> None:
    """Gives up the names that nobody is going to use."""
    for claim in await of_set(move):
        if move.run.live and not is_deleting(move.run.live):
            if not claim_names.is_mounted(move.run.live, name_of(claim)):
                await _give_up(move, claim)
        elif not await _is_kept(move, claim):  # or else the step `settle` sees to it
            await secure(move, claim)  # a rename that 756cff6 began has kept no volume
            if not await _is_kept(move, claim):
                await _give_up(move, claim)


async def _is_kept(move: Move, claim: Json) -> bool:
    return bool(KeptVolume.of(await move.get(VOLUME, volume_of(claim))))


async def _give_up(move: Move, claim: Json) -> None:
    """If the claim that had the volume is going too, the volume stays on `Retain`."""
    volume = await move.get(VOLUME, volume_of(claim))
    bound_to = map_at(volume, "spec", "claimRef")
    holder = await move.get(CLAIM, bound_to["name"]) if bound_to.get("namespace") == move.namespace else {}
    if annotations.RECLAIM_POLICY in annotations_of(volume) and not KeptVolume.of(volume):
        lasts = belongs_to(volume, holder) and not is_deleting(holder) and name_of(holder) != name_of(claim)
        await policy.put_back(move.kube, volume, "" if lasts else "Retain")
    await binding.give_up(move.kube, claim)
