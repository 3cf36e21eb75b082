"""What becomes of the volumes that were kept for a change, once that has ended in whatever way.

- If the workload mounts the claim, all is as it was before. If that claim has been pruned, it is created again first.
- If it does not, the volume stays on `Retain`, since a deployer can prune the claim at any later time.
- If the workload has been deleted, nobody knows which manifest will bring it back. So every name that a claim had or
  was to get stays taken, and no replica can start on an empty one.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from unstuck.changes.deciding import claim_names
from unstuck.config.model import Config
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.formats.stored import Keeping
from unstuck.kube import prune_marks
from unstuck.kube.claims import belongs_to, is_reservation, volume_of
from unstuck.kube.client import Kube, Query, each, unless
from unstuck.kube.objects import (
    REQUEST_SECONDS,
    Json,
    annotations_of,
    contains,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    parse_time,
    version_of,
)
from unstuck.kube.resources import CLAIM, NAMESPACE, Ref
from unstuck.moves.volumes import binding, pins, policy
from unstuck.moves.volumes import kept as kept_volumes
from unstuck.moves.volumes.kept import KeptVolume


async def settle(kube: Kube, config: Config, workload: Ref) -> None:
    """Does nothing while a change is pending or may be about to be. The caller knows that no journal needs them."""
    # In the reverse order of admission's writes, so that whatever is seen of one, its pending change is seen too.
    claims = await kube.select(Query(CLAIM, workload.namespace))
    volumes = await kept_volumes.of_workload(kube, workload) if config.statefulsets.move_data else []
    live = await kube.get(workload) or {}
    if stored.pending_of(live) or any(_is_being_admitted(one, live) for one in volumes):
        return
    if not live or is_deleting(live):
        for one in volumes:
            await _park(kube, workload, one, claims)
    elif not waiting_for_volumes(live, claims):
        await bring_back(kube, volumes, lambda one: is_still_needed(one, live))
        await _release(kube, workload, live, volumes, claims)


def _is_being_admitted(volume: KeptVolume, live: Json) -> bool:
    """An update can only be stored on the version that was admitted. If that has gone, it has been, or never will."""
    is_fresh = time.time() < (parse_time(volume.record.at) or 0) + REQUEST_SECONDS
    return bool(live) and is_fresh and volume.kept.admitted_on == version_of(live)


def waiting_for_volumes(live: Json, claims: Sequence[Json]) -> list[Json]:
    return [claim for claim in claims if is_reservation(claim) and claim_names.is_mounted(live, name_of(claim))]


def is_still_needed(volume: KeptVolume, live: Json) -> bool:
    return volume.kept.state is Keeping.OPEN and claim_names.is_needed(live, volume.claim)


async def bring_back(kube: Kube, volumes: Sequence[KeptVolume], is_wanted: Callable[[KeptVolume], bool]) -> None:
    """Creates each pruned claim again. A pod that has its volume mounted goes on running."""
    # A name that was left behind, used again and left again has several volumes.
    newest = {one.claim: one for one in sorted(filter(is_wanted, volumes), key=lambda one: one.record.at)}
    await each(partial(_bring_back, kube), list(newest.values()))


async def _bring_back(kube: Kube, volume: KeptVolume) -> None:
    saved, raw = volume.record.claim, volume.raw
    claim = await kube.get(Ref(CLAIM, namespace_of(saved), volume.claim)) or {}
    is_another = volume_of(claim) not in ("", name_of(raw))
    if is_another and is_deleting(claim):
        raise Waiting(f"an earlier claim {volume.claim} is being deleted")
    is_whole = (
        belongs_to(raw, claim) and not is_deleting(claim) and annotations.RECLAIM_POLICY not in annotations_of(raw)
    )
    if not (is_another or is_whole):
        await binding.bind(kube, binding.claim_for(volume.claim, raw, saved, saved), volume.claim)


async def _release(kube: Kube, workload: Ref, live: Json, volumes: list[KeptVolume], claims: list[Json]) -> None:
    ours = {name_of(one.raw) for one in volumes}
    for claim in claims:
        if is_reservation(claim) and volume_of(claim) in ours:
            await binding.give_up(kube, claim)
        elif claim_names.is_mounted(live, name_of(claim)):
            await _unmark(kube, workload, claim, prune_marks.to_unmark(claim))
        else:
            await _unmark(kube, workload, claim, {})
    for one in volumes:
        holder = next((claim for claim in claims if belongs_to(one.raw, claim) and not is_deleting(claim)), None)
        if holder and claim_names.is_mounted(live, name_of(holder)):
            await policy.put_back(kube, one.raw)
        else:
            await _record(kube, workload, one, Keeping.LEFT)


async def _unmark(kube: Kube, workload: Ref, claim: Json, notes: Json) -> None:
    is_ours = labels_of(claim).get(annotations.RENAMING) == kept_volumes.label_for(workload)
    patch = {"metadata": {"annotations": notes, "labels": {annotations.RENAMING: None} if is_ours else {}}}
    if not contains(claim, patch):
        with unless(404):
            await kube.patch(Ref.to(CLAIM, claim), patch)


async def _record(kube: Kube, workload: Ref, volume: KeptVolume, state: Keeping) -> None:
    kept = replace(volume.kept, state=state, names=[] if state is Keeping.LEFT else volume.kept.names)
    await policy.keep(kube, volume.raw, replace(volume.record, kept=kept), kept_volumes.label_for(workload))


async def _park(kube: Kube, workload: Ref, volume: KeptVolume, claims: list[Json]) -> None:
    if volume.kept.state is not Keeping.OPEN:
        return await _record(kube, workload, volume, volume.kept.state)
    by_name = {name_of(claim): claim for claim in claims}
    own = [claim for claim in claims if volume_of(claim) == name_of(volume.raw)]
    lasting = [claim for claim in own if not is_deleting(claim)]
    is_orphaned = any(belongs_to(volume.raw, claim) and not owners_of(claim) for claim in lasting)
    namespace = await kube.get(Ref(NAMESPACE, "", workload.namespace))
    stays = lasting and namespace and not is_deleting(namespace) and (is_orphaned or not volume.kept.goes_with_workload)
    for claim in filter(is_reservation, own):  # no finalizer of ours may outlast the change
        await (pins.unpin(kube, CLAIM, claim) if stays else binding.give_up(kube, claim))
    for name in volume.kept.names if stays else ():
        if name not in by_name:
            like = volume.record.claim if name == name_of(volume.record.claim) else lasting[0]
            made = binding.claim_for(name, volume.raw, like, like)
            await kube.create(CLAIM, binding.reservation_for(made, volume.raw, annotations.mark_for(workload.name)))
            raise Waiting(f"the name {name} is being reserved")
        if is_deleting(by_name[name]):
            raise Waiting(f"the claim {name} is being deleted, and its name can be reserved only after that")
    for claim in own:
        await _unmark(kube, workload, claim, {})
    return await _record(kube, workload, volume, Keeping.PARKED if stays else Keeping.LEFT)
