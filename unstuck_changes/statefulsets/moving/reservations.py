"""Reserving the new names of claims that are renamed.

The new set's controller would create those claims itself, empty. So they exist before it does. Each names the volume of
its predecessor and stays Pending while that one has it, so no pod can start on it.
"""

from unstuck_changes.statefulsets.journal import SetRun
from unstuck_changes.statefulsets.moving import admission, marks
from unstuck_changes.statefulsets.moving.transfers import is_scaled_away
from unstuck_changes.steps import Waiting
from unstuck_changes.storage import binding, pins, policy
from unstuck_core import annotations
from unstuck_core.claims import belongs_to, is_reserved, origin_of, volume_of
from unstuck_core.decisions.facts import Claim
from unstuck_core.kube.client import Query, unless
from unstuck_core.kube.resources import CLAIM, POD, VOLUME, Ref
from unstuck_core.objects import Json, annotations_of, is_deleting, map_at, name_of, text_at, union
from unstuck_core.sets import move_sources
from unstuck_core.sets.statefulset import templates_by_name


async def make(run: SetRun, wanted: Json) -> None:
    templates = templates_by_name(wanted)
    renames = {name: source for name, source in run.journal.work.renames.items() if name in templates}
    claims = await run.kube.select(Query(CLAIM, run.ref.namespace)) if renames else []
    by_name, selected = {name_of(one): one for one in claims}, map_at(wanted, "spec", "selector", "matchLabels")
    for claim, template, replica in move_sources.pairs(wanted, renames, claims):
        name, taken = f"{template}-{replica}", by_name.get(f"{template}-{replica}")
        if taken and is_deleting(taken) and not is_reserved(taken):
            raise Waiting(f"an earlier claim {name} is being deleted")
        if (taken and not is_reserved(taken)) or is_scaled_away(claim):
            continue
        if not (Claim.of(claim).bound or is_reserved(claim) or taken):
            if text_at(claim, "status", "phase") == "Pending" and await marks.get(run, POD, replica):
                raise Waiting(f"the claim {name_of(claim)} is not bound yet")
            continue
        if not (volume := await marks.get(run, VOLUME, volume_of(claim))):
            raise Waiting(f"the volume of the claim {name_of(claim)} has been deleted", blocked=True)
        if not taken:
            # A plain claim's labels and annotations say that Helm or Argo CD deploys it, and they would prune this one.
            earlier = () if "claim" in renames[template] else (claim,)
            made = binding.claim_for(
                name, volume, claim, *earlier, templates[template], {"metadata": {"labels": selected}}
            )
            marked = {
                "labels": {annotations.MOVE: marks.mark(run)},
                "annotations": {annotations.RENAMED_FROM: origin_of(claim)},
            }
            await admission.create(run, CLAIM, f"the claim {name}", union(made, {"metadata": marked | pins.pinned({})}))
        # Helm deletes a plain claim that has left the chart. Only its pod keeps it from going, and the volume with it.
        await policy.retain(run.kube, volume)


async def of_set(run: SetRun) -> list[Json]:
    return [one for one in await marks.marked(run, CLAIM) if annotations.RENAMED_FROM in annotations_of(one)]


async def give_up(run: SetRun, claim: Json) -> None:
    """If the claim that had the volume is going too, the volume stays on `Retain`."""
    volume = await marks.get(run, VOLUME, volume_of(claim))
    bound_to = map_at(volume, "spec", "claimRef")
    holder = await marks.get(run, CLAIM, bound_to["name"]) if bound_to.get("namespace") == run.ref.namespace else {}
    if annotations.RECLAIM_POLICY in annotations_of(volume):
        lasts = belongs_to(volume, holder) and not is_deleting(holder) and name_of(holder) != name_of(claim)
        await policy.put_back(run.kube, volume, "" if lasts else "Retain")
    await pins.delete(run.kube, CLAIM, claim)
    if claim := await marks.get(run, CLAIM, name_of(claim)):
        with unless(404):
            await run.kube.patch(Ref.to(CLAIM, claim), {"metadata": pins.unpinned(claim)})
