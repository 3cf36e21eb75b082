"""The step `stage`: make all new volumes, and prove that the files can be copied to them.

It comes before the workload is changed and before anything stops, so that a move which cannot succeed changes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

from unstuck.changes import orders
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.formats.annotations import By
from unstuck.kube import prune_marks, topology
from unstuck.kube.claims import SELECTED_NODE, belongs_to, class_of, requested_size, selected_node, volume_of
from unstuck.kube.client import Query
from unstuck.kube.objects import (
    Json,
    annotations_of,
    byte_count,
    claims_named_by,
    contains,
    is_deleting,
    labels_of,
    name_of,
    text_at,
    with_annotation,
)
from unstuck.kube.resources import CLAIM, POD, VOLUME, Ref
from unstuck.moves.interfaces import Usage
from unstuck.moves.move import Move, failure, mark_of
from unstuck.moves.steps import queueing
from unstuck.moves.transfers import Due, Transfer
from unstuck.moves.volumes import pins, policy
from unstuck.text import quoted

_PROVEN, _OCCUPIED = "proven", "occupied"  # what a staging claim's annotation says of its volume
_NOT_FOR_A_COPY = ("dataSource", "dataSourceRef", "volumeName")


async def stage_all(move: Move) -> None:
    """The whole step, for a caller that has nothing to add to it."""
    await wait_for_other_move(move)
    due = await move.caller.due(move)
    await make_room(move, due)
    await wait_for_turn(move, due)
    await stage(move, due)


async def may_begin(move: Move) -> None:
    if paused := orders.pause(move.run):
        for mover in await move.marked(POD):
            await pins.delete(move.kube, POD, mover)
        raise paused


async def wait_for_turn(move: Move, due: Due) -> None:
    move.state.sizes = {name: sum(byte_count(requested_size(one.claim)) for one in each) for name, each in due.items()}
    if due:
        await queueing.take_turn(turn_of(move, next(iter(due))))


async def make_room(move: Move, due: Due) -> None:
    await discard(move, but={one.staging for each in due.values() for one in each})
    if due:
        await turn_of(move, next(iter(due))).holder.wait_until_steady()


async def stage(move: Move, due: Due) -> None:
    turns = [(turn_of(move, name), each) for name, each in due.items()]
    for turn, each in turns:  # all claims first, so that a quota is found out at once
        await _claims_for(turn, each)
    for turn, each in turns:
        await prove(turn, each)


def turn_of(move: Move, name: str) -> Move:
    return replace(move, run=replace(move.run, replica=name))


async def wait_for_other_move(move: Move) -> None:
    others = ",".join(mark_of(move.run.ref, by) for by in By if by is not move.caller.by)
    if await move.kube.select(Query(CLAIM, move.namespace, f"{annotations.MOVE} in ({others})", metadata_only=True)):
        raise move.caller.give_way(move)


async def _claims_for(move: Move, due: Sequence[Transfer]) -> list[Json]:
    claims = [await move.get(CLAIM, one.staging) for one in due]
    for number, one in enumerate(due):
        claims[number] = claims[number] or await _create(move, one, await _where(move, one, due, claims))
    if going := next(filter(is_deleting, claims), None):
        await move.copier.stop()
        raise Waiting(f"the claim {name_of(going)} is being deleted")
    return claims


async def _where(move: Move, transfer: Transfer, due: Sequence[Transfer], others: list[Json]) -> str:
    """The Node to name, if the class makes its volume at once. That could else be in any zone."""
    found, wanted = await move.storage_class(transfer.template), class_of(transfer.template)
    # Volumes that were made by hand can name a class that is no object.
    if wanted and not found and not await move.kube.select(Query(VOLUME), lambda one: class_of(one) == wanted):
        raise failure(f"the storage class {quoted(wanted)} does not exist")
    if found.get("volumeBindingMode") != "Immediate":
        return ""
    return max(map(selected_node, others)) or await move.copier.node_for(await move.holder.usage(), due)


async def _create(move: Move, transfer: Transfer, node: str) -> Json:
    template = transfer.template
    notes = {key: value for key, value in annotations_of(template).items() if key != annotations.MOVE}
    metadata = {
        "namespace": move.namespace,
        "name": transfer.staging,
        "labels": labels_of(template) | {annotations.MOVE: move.mark},
        "annotations": notes | ({SELECTED_NODE: node} if node else {}),
    }
    spec = {key: value for key, value in template["spec"].items() if key not in _NOT_FOR_A_COPY}
    staging = prune_marks.marked({"metadata": metadata, "spec": spec})  # its labels may be those that Argo CD tracks
    return await move.create(CLAIM, f"the new claim for {transfer.name}", staging)


async def prove(move: Move, due: Sequence[Transfer]) -> None:
    """Returns once the copier has found empty volumes with room for the files."""
    claims, usage = await _claims_for(move, due), await move.holder.usage()
    await _remove(move, [claim for claim in claims if await _is_left_behind(move, usage, claim)])
    if all(annotations_of(claim).get(annotations.MOVE) == _PROVEN for claim in claims):
        return
    report = await move.copier.try_out(usage, due)
    if report.occupied or not report.problem:
        note = with_annotation({}, annotations.MOVE, _OCCUPIED if report.occupied else _PROVEN)
        for claim in (claim for claim in claims if not contains(claim, note)):
            await move.kube.patch(Ref.to(CLAIM, claim, unchanged=False), note)
    move.require(report)
    await move.copier.stop()


async def _is_left_behind(move: Move, usage: Usage, claim: Json) -> bool:
    """Whether its volume was made beside the holder, which has since gone where that cannot follow, as in a drain."""
    if move.way.apart or not usage.host or selected_node(claim) in ("", usage.node):
        return False
    volume = await move.get(VOLUME, volume_of(claim))
    return bool(volume) and not topology.allow(topology.of_volume(volume), usage.host)


async def discard(move: Move, but: set[str]) -> None:
    """Removes the other staging claims, with their volumes and their movers."""
    claims = [one for one in await move.marked(CLAIM) if annotations.RENAMED_FROM not in annotations_of(one)]
    await _remove(move, [claim for claim in claims if name_of(claim) not in but])


async def _remove(move: Move, claims: list[Json]) -> None:
    going = {name_of(claim): claim for claim in claims}
    for mover in await move.marked(POD) if going else ():
        if going.keys() & claims_named_by(mover):
            await pins.delete(move.kube, POD, mover)
    for claim in (claim for claim in going.values() if not is_deleting(claim)):
        volume = await move.get(VOLUME, volume_of(claim))
        if belongs_to(volume, claim):
            await policy.put_back(move.kube, volume, _policy_to_discard(volume, claim))
        await move.kube.delete(Ref.to(CLAIM, claim))  # at this version, so that no volume has been bound unseen
    if going:
        raise Waiting(f"the claim {min(going)} is being deleted")


def _policy_to_discard(volume: Json, claim: Json) -> str:
    """A volume that was made for this claim goes with it, even in a class that retains. Any other is left as it was."""
    if annotations_of(claim).get(annotations.MOVE) == _OCCUPIED:
        return "Retain"
    made, asked = (text_at(one, "metadata", "creationTimestamp") for one in (volume, claim))
    return "Delete" if "pv.kubernetes.io/provisioned-by" in annotations_of(volume) and made >= asked else ""
