"""The step `tidy`: remove whatever a move has made for the time being, however it has ended."""

from unstuck.changes.deciding import claim_names
from unstuck.changes.journal import Ending
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube.claims import belongs_to, volume_of
from unstuck.kube.objects import Json, annotations_of, is_deleting, map_at, name_of
from unstuck.kube.resources import CLAIM, POD, VOLUME
from unstuck.moves import holding, marks, reservations, staging
from unstuck.moves.volumes import binding, pins, policy
from unstuck.moves.volumes.kept import KeptVolume
from unstuck.text import command


async def tidy(run: SetRun) -> None:
    for pod in await marks.marked(run, POD, annotations.HELD):
        await holding.release(run.kube, pod)
    movers = await marks.marked(run, POD)
    for mover in movers:
        await pins.delete(run.kube, POD, mover)
    for claim in await reservations.of_set(run):
        if run.live and not is_deleting(run.live):
            if not claim_names.is_mounted(run.live, name_of(claim)):
                await _give_up(run, claim)
        elif not KeptVolume.of(await marks.get(run, VOLUME, volume_of(claim))):  # or else the step `settle` sees to it
            await _give_up(run, claim)
    await staging.discard(run, but=set())
    if movers:
        raise Waiting(f"the pod {name_of(movers[0])} is being deleted")
    if run.journal.cause and not run.journal.postponed:
        run.journal.cause += _what_is_left(run)


async def _give_up(run: SetRun, claim: Json) -> None:
    """If the claim that had the volume is going too, the volume stays on `Retain`."""
    volume = await marks.get(run, VOLUME, volume_of(claim))
    bound_to = map_at(volume, "spec", "claimRef")
    holder = await marks.get(run, CLAIM, bound_to["name"]) if bound_to.get("namespace") == run.ref.namespace else {}
    if annotations.RECLAIM_POLICY in annotations_of(volume) and not KeptVolume.of(volume):
        lasts = belongs_to(volume, holder) and not is_deleting(holder) and name_of(holder) != name_of(claim)
        await policy.put_back(run.kube, volume, "" if lasts else "Retain")
    await binding.give_up(run.kube, claim)


def _what_is_left(run: SetRun) -> str:
    moving = marks.moving(run)
    if run.journal.ending is Ending.DROPPED or not moving.began:
        return ""
    who = f"Only {', '.join(moving.moved)} moved, and the others" if moving.moved else "All replicas"
    left, again = f". {who} keep their old volumes", command("unstuck", "move", "-n", run.ref.namespace, run.ref.name)
    if moving.by_hand:
        return left
    return f"{left}, but the set has the new templates. Apply the old manifest, or try again with: {again}"
