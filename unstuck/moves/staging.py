"""The step `stage`: make every replica's new volumes, and prove that its files can be copied to them.

It comes before the set is recreated and before any replica stops, so that a move which cannot succeed changes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

from unstuck.changes.statefulsets import ownership
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.kube import prune_marks, set_pods, statefulset
from unstuck.kube.claims import belongs_to, class_of, volume_of
from unstuck.kube.client import Query
from unstuck.kube.objects import Json, annotations_of, contains, is_deleting, labels_of, name_of, text_at
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, STORAGE_CLASS, VOLUME, Ref
from unstuck.moves import admission, marks, movers, reservations, transfers
from unstuck.moves.transfers import Transfer
from unstuck.moves.volumes import pins, policy
from unstuck.text import command, quoted
from unstuck_mover.protocol import MoverReport, Task

_PROVEN, _OCCUPIED = "proven", "occupied"  # what a staging claim's annotation says of its volume
_NOT_FOR_A_COPY = ("dataSource", "dataSourceRef", "volumeName")


async def stage(run: SetRun) -> None:
    wanted = run.wanted
    await wait_for_other_move(run)
    if any("to" in source for source in run.journal.work.renames.values()):
        await reservations.make(run, wanted)  # which finds out what the plain claim asks for
    due = await transfers.of_set(run, wanted, renamed=False)
    await discard(run, but={one.staging for each in due.values() for one in each})
    if due:
        await wait_for_rollout(run)
    await reservations.make(run, wanted)
    for each in due.values():  # all claims first, so that a quota is found out at once
        await _claims_for(run, each)
    for replica, each in due.items():
        await prove(replace(run, replica=replica), each)


async def withdraw(run: SetRun) -> None:
    """The set is as it was, so the same manifest can be applied again once the cause is gone."""
    live = await run.kube.get(run.ref)
    if live and stored.pending_of(live) == run.journal.pending:
        await run.kube.patch(Ref.to(STATEFUL_SET, live), {"metadata": {"annotations": {annotations.PENDING: None}}})


async def wait_for_other_move(run: SetRun) -> None:
    by_hand = marks.moving(run).by_hand
    theirs = f"{annotations.MOVE}={annotations.mark_for(run.ref.name, by_hand=not by_hand)}"
    if await run.kube.select(Query(CLAIM, run.ref.namespace, theirs, metadata_only=True)):
        if by_hand:
            raise marks.failure("the auditor is moving this set's data")
        move = command("unstuck", "move", "-n", run.ref.namespace, run.ref.name)
        raise Waiting(f"somebody is moving this set's data. If they have stopped, run: {move} --cancel")


async def wait_for_rollout(run: SetRun) -> None:
    live = run.live
    await ownership.wait_until_observed(run.kube, live)
    if statefulset.rolls_every_pod(live) and set_pods.is_rolling(live, await set_pods.pods_of(run.kube, live)):
        raise Waiting("the set is rolling its pods, and its data is moved only after that")


async def _claims_for(run: SetRun, due: Sequence[Transfer]) -> list[Json]:
    claims = [await marks.get(run, CLAIM, one.staging) or await _create(run, one) for one in due]
    if going := next(filter(is_deleting, claims), None):
        await movers.remove(run)
        raise Waiting(f"the claim {name_of(going)} is being deleted")
    return claims


async def _create(run: SetRun, transfer: Transfer) -> Json:
    template, wanted = transfer.template, class_of(transfer.template)
    if wanted and not await _exists(run, wanted):
        raise marks.failure(f"the storage class {quoted(wanted)} does not exist")
    metadata = {
        "namespace": run.ref.namespace,
        "name": transfer.staging,
        "labels": labels_of(template) | {annotations.MOVE: marks.mark(run)},
        "annotations": {key: value for key, value in annotations_of(template).items() if key != annotations.MOVE},
    }
    spec = {key: value for key, value in template["spec"].items() if key not in _NOT_FOR_A_COPY}
    staging = prune_marks.marked({"metadata": metadata, "spec": spec})  # its labels may be those that Argo CD tracks
    return await admission.create(run, CLAIM, f"the new claim for {transfer.name}", staging)


async def _exists(run: SetRun, storage_class: str) -> bool:
    """Volumes that were made by hand can name a class that is no object."""
    if storage_class in map(name_of, await run.kube.select(Query(STORAGE_CLASS))):
        return True
    return bool(await run.kube.select(Query(VOLUME), lambda one: class_of(one) == storage_class))


async def prove(run: SetRun, due: Sequence[Transfer]) -> None:
    """Returns once a mover has started beside the replica, and has found empty volumes with room for its files."""
    claims = await _claims_for(run, due)
    if all(annotations_of(claim).get(annotations.MOVE) == _PROVEN for claim in claims):
        return
    pod = await marks.get(run, POD, run.replica)
    mover = await movers.ensure(run, pod, due, (Task.CHECK,))
    if not (report := await movers.outcome(run, mover, Task.CHECK)):
        raise Waiting(f"the files of {run.replica} are being measured")
    if _suggests_user(run, movers.design_for(run, pod).context(due), report):
        await pins.delete(run.kube, POD, mover)
        marks.moving(run).owner = report.owner
        await run.save()
        raise Waiting(f"the mover of {run.replica} is starting")
    if report.occupied or not report.problem:
        note = {"metadata": {"annotations": {annotations.MOVE: _OCCUPIED if report.occupied else _PROVEN}}}
        for claim in (claim for claim in claims if not contains(claim, note)):
            await run.kube.patch(Ref.to(CLAIM, claim, unchanged=False), note)
    movers.require(run, report)
    await pins.delete(run.kube, POD, mover)


def _suggests_user(run: SetRun, context: Json, report: MoverReport) -> bool:
    """A pod may leave its user or its group to its image, and then only its files tell who that is."""
    if not report.owner or marks.moving(run).owner or not report.owner[0]:
        return False
    return context.get("runAsUser") in (None, 0, report.owner[0])


async def discard(run: SetRun, but: set[str]) -> None:
    """Removes the other staging claims, with their volumes and their movers."""
    claims = [one for one in await marks.marked(run, CLAIM) if annotations.RENAMED_FROM not in annotations_of(one)]
    going = {name_of(claim): claim for claim in claims if name_of(claim) not in but}
    for mover in await marks.marked(run, POD) if going else ():
        if going.keys() & set_pods.claims_mounted(mover).values():
            await pins.delete(run.kube, POD, mover)
    for claim in (claim for claim in going.values() if not is_deleting(claim)):
        volume = await marks.get(run, VOLUME, volume_of(claim)) if volume_of(claim) else {}
        if belongs_to(volume, claim):
            await policy.put_back(run.kube, volume, _policy_to_discard(volume, claim))
        await run.kube.delete(Ref.to(CLAIM, claim))  # at this version, so that no volume has been bound unseen
    if going:
        raise Waiting(f"the claim {min(going)} is being deleted")


def _policy_to_discard(volume: Json, claim: Json) -> str:
    """A volume that was made for this claim goes with it, even in a class that retains. Any other is left as it was."""
    if annotations_of(claim).get(annotations.MOVE) == _OCCUPIED:
        return "Retain"
    made, asked = (text_at(one, "metadata", "creationTimestamp") for one in (volume, claim))
    return "Delete" if "pv.kubernetes.io/provisioned-by" in annotations_of(volume) and made >= asked else ""
