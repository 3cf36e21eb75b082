"""Running the command's move, and freeing the pods that a move holds and that no auditor's journal knows."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from unstuck.changes import overview
from unstuck.changes.active import ActiveChange
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.procedure import Procedure
from unstuck.changes.steps import Halt
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.formats.annotations import By
from unstuck.history.record import Phase
from unstuck.kube.client import Kube, KubeError, Query, unless
from unstuck.kube.installation import Installation
from unstuck.kube.objects import Json, annotations_of, name_of, namespace_of
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, Ref
from unstuck.moves.command import abandoned, caller, permissions
from unstuck.moves.holders import held_pods
from unstuck.moves.move import command_for, mark_of
from unstuck.moves.queue.interface import Turns
from unstuck.moves.queue.leases import Asker

_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.1
_SIGN_SECONDS = 10


@dataclass(frozen=True)
class HeldPod:
    is_free: bool
    said: str


async def until_paused(kube: Kube, config: Config, change: ActiveChange, queue: Turns | None = None) -> bool:
    """Carries a move out until it ends, or until it has been asked to pause and is between two replicas."""
    procedure = Procedure(kube, Installation(change.ref.namespace), config, None, queue)
    secret = JournalSecret.by_hand(kube, change.ref)
    await abandoned.catch_up(kube, secret)
    stopped = f"its command was stopped. To go on, run: {command_for(change.ref)}"
    if (journal := await secret.load()) and journal.waiting == stopped:
        journal.waiting, journal.phase = "", ""
        await secret.save(journal)
    task = asyncio.create_task(procedure.carry_out(change, secret))
    try:
        while not task.done():
            await asyncio.wait([task], timeout=_POLL_SECONDS)
            states = change.journal.replicas.values() if change.journal else None
            if change.halt is Halt.PAUSE and change.waiting and not any(one.is_under_way for one in states or ()):
                break
        else:
            task.result()
        has_ended = task.done()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        if queue:
            await queue.leave(change.ref)
    with suppress(UnstuckError):  # it is only for `status` and `audit`
        if not has_ended and (journal := await secret.load()):
            journal.waiting, journal.phase = stopped, Phase.BLOCKED
            await secret.save(journal)
    return has_ended


async def give_up(kube: Kube, config: Config, ref: Ref) -> None:
    """Cancels a move whose command no longer runs, if this user has the rights to."""
    with suppress(UnstuckError, TimeoutError):
        await permissions.check(kube, ref.namespace, of_a_claim=ref.resource == CLAIM)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await until_paused(
                kube, config, ActiveChange(ref, instead=caller.KINDS[ref.resource.kind], halt=Halt.CANCEL)
            )


async def keep_asking(asker: Asker) -> None:
    while True:
        with suppress(KubeError):
            await asker.renew()
        await asyncio.sleep(asker.config.timings.poll)


async def keep_holding(kube: Kube, ref: Ref) -> None:
    """Shows an auditor that this process is still there for the pod or the claims that it holds."""
    resource = CLAIM if ref.resource == CLAIM else POD
    query = Query(resource, ref.namespace, f"{annotations.HELD}={mark_of(ref, By.COMMAND)}")
    while True:
        with suppress(KubeError):
            for held in await kube.select(query, lambda one: annotations.ALIVE in annotations_of(one)):
                await kube.patch(Ref.to(resource, held), {"metadata": held_pods.sign_of_life()})
        await asyncio.sleep(_SIGN_SECONDS)


async def free(kube: Kube, config: Config, known: set[Ref]) -> list[HeldPod]:
    """`known` has each workload whose journal the caller sees to."""
    freed, held = [], []
    for one in await overview.moves_by_hand(kube, ""):
        ref = Ref(CLAIM, one.namespace, one.name)
        is_readable = one.kind == CLAIM.kind and one.step != overview.UNREADABLE
        if is_readable and (journal := await JournalSecret.by_hand(kube, ref).load()) and journal.guards_data():
            freed.append(await _pause(kube, config, ref, ref))
    with unless(403):
        held = await kube.select(Query(POD, labels=annotations.HELD))
    sets = ((pod, Ref(STATEFUL_SET, namespace_of(pod), name_of(pod).rpartition("-")[0])) for pod in held)
    return freed + [await _free(kube, config, pod, ref) for pod, ref in sets if ref not in known]


async def _pause(kube: Kube, config: Config, ref: Ref, held: Ref) -> HeldPod:
    change = ActiveChange(ref, instead=caller.KINDS[ref.resource.kind], halt=Halt.PAUSE)
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await until_paused(kube, config, change)
            return HeldPod(True, f"{held}: released. To go on with its move, run: {command_for(ref)}")
    return HeldPod(False, f"{held}: still held: {change.waiting}")


async def _free(kube: Kube, config: Config, pod: Json, ref: Ref) -> HeldPod:
    title = Ref.to(POD, pod)
    if await JournalSecret.by_hand(kube, ref).load():
        return await _pause(kube, config, ref, title)
    if name := await held_pods.unbound_claim(kube, pod):
        return HeldPod(
            False,
            f"{title}: still held: its journal is gone, and its claim {name} is not bound, so it could start on an "
            "empty volume. The runbook of the alert UnstuckReplicaHeld says what to do.",
        )
    await held_pods.release(kube, pod)
    return HeldPod(True, f"{title}: released. Its journal is gone, and its claims are whole.")
