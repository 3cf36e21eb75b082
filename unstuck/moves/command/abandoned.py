"""Releasing a replica or a claim that `unstuck move` has left held, because it was killed or has lost its connection.

The auditor does not trust that command's journal, and needs none for this. A move takes no harm if its hold is lost
while the claims are whole: it copies again. The time is taken on this clock alone, since the command's may be wrong.
"""

import asyncio
import time
from dataclasses import dataclass

from msgspec import UNSET

from unstuck import logs
from unstuck.audit.cache import Cache, Input, Record, identity
from unstuck.audit.scopes import WHOLE_CLUSTER
from unstuck.changes import progress
from unstuck.changes.journal_secret import JournalSecret
from unstuck.config.model import Config
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.kube import events, topology
from unstuck.kube.claims import belongs_to, volume_of
from unstuck.kube.client import Kube, KubeError, Query, unless
from unstuck.kube.objects import Json, annotations_of, is_deleting, name_of, namespace_of, text_at, uid_of
from unstuck.kube.resources import CLAIM, NODE, POD, VOLUME, Ref, Resource
from unstuck.moves.holders import held_pods, reopening, users
from unstuck.moves.move import HOLD_LOST, command_for
from unstuck.moves.pods import reader_name
from unstuck.moves.volumes import binding, pins, policy
from unstuck.text import command

_LOOKS, _PAUSE_SECONDS = 120, 0.25
_GIVEN_UP = "given-up"  # in place of the command's mark


@dataclass(frozen=True, slots=True)
class Hold(Record):
    sign_of_life: str


def _hold(raw: Json) -> Hold | None:
    sign = annotations_of(raw).get(annotations.ALIVE)
    return Hold(*identity(raw), sign) if sign else None


HOLDS = {one: Input(one, _hold, labels=annotations.HELD, metadata_only=True) for one in (POD, CLAIM)}


async def release_forever(kube: Kube, config: Config, cache: Cache, resource: Resource) -> None:
    seen: dict[Hold, float] = {}
    while True:
        await asyncio.sleep(config.timings.poll)
        now = time.monotonic()
        seen = {hold: seen.get(hold, now) for hold in cache[HOLDS[resource]].within(WHOLE_CLUSTER)}
        for hold, since in seen.items():
            if now - since >= config.timings.abandoned_hold and not config.excludes(hold.namespace):
                try:
                    await (_release if resource == POD else _reopen)(kube, hold)
                except (KubeError, Waiting) as error:
                    logs.warning("could not end a hold", object=str(hold.ref(resource)), error=str(error))


async def _release(kube: Kube, hold: Hold) -> None:
    pod = await kube.get(hold.ref(POD)) or {}
    is_still_so = uid_of(pod) == hold.uid and annotations_of(pod).get(annotations.ALIVE) == hold.sign_of_life
    if is_still_so and not await held_pods.unbound_claim(kube, pod):
        taints = await _keeping_it_out(kube, pod)
        await held_pods.release(kube, pod)
        again = command("unstuck", "move", "-n", hold.namespace, hold.name.rpartition("-")[0])
        said = f"{hold.name} was released, because the command that held it has gone silent. To go on, run: {again}"
        await events.record(kube, hold.ref(POD), progress.RELEASED, said, warning=True)
        if taints:
            await _let_back(kube, hold, taints)


async def _keeping_it_out(kube: Kube, pod: Json) -> list[str]:
    """The taints of the Node that it was leaving, unless a drain has taken its reader, and so wants it gone too."""
    reader = await kube.get(Ref(POD, namespace_of(pod), reader_name(name_of(pod))))
    node = text_at(pod, "spec", "nodeName")
    if not (reader and node) or is_deleting(reader):
        return []
    return topology.barriers(await kube.get(Ref(NODE, "", node)) or {})


async def _let_back(kube: Kube, hold: Hold, taints: list[str]) -> None:
    """A set that has been scaled down makes no next pod."""
    for _ in range(_LOOKS):
        with unless(404, 409):
            if (pod := await kube.get(hold.ref(POD))) and uid_of(pod) != hold.uid:
                return await held_pods.let_past(kube, pod, taints)
        await asyncio.sleep(_PAUSE_SECONDS)
    return None


async def _reopen(kube: Kube, hold: Hold) -> None:
    """The command names the new volume on the old one, and then looks at the label. Here it is the other way round,
    so even a command that wakes up just now does not exchange the volumes.
    """
    ref, claim = hold.ref(CLAIM), await kube.get(hold.ref(CLAIM)) or {}
    if uid_of(claim) != hold.uid or annotations_of(claim).get(annotations.ALIVE) != hold.sign_of_life:
        return
    claim = await kube.patch(Ref.to(CLAIM, claim), {"metadata": {"labels": {annotations.HELD: _GIVEN_UP}}})
    volume = await kube.get(Ref(VOLUME, "", volume_of(claim))) or {}
    record, borrower = stored.record_on(volume), reopening.borrower_of(hold.name)
    if not volume or (record and record.moved_to):
        return
    if not is_deleting(claim):
        await kube.patch(Ref.to(CLAIM, claim), {"metadata": reopening.UNHELD | pins.unpinned(claim)})
        if belongs_to(volume, claim):
            await policy.end_handover(kube, volume, claim)
        return
    for left in reversed(range(_LOOKS)):
        try:
            await binding.bind(kube, reopening.on_old_volume(claim, volume), borrower)
            break
        except (Waiting, KubeError):
            if not left:
                raise
            await asyncio.sleep(_PAUSE_SECONDS)
    nodes = [one for one in await kube.select(Query(NODE)) if topology.allow(topology.of_volume(volume), one)]
    if taints := set.intersection(*(set(topology.barriers(one)) for one in nodes)) if nodes else set():
        for pod in await users.of(kube, hold.namespace, [hold.name]):
            await held_pods.let_past(kube, pod, sorted(taints))
    said = (
        f"{hold.name} was released, because the command that held it has gone silent. To go on, run: {command_for(ref)}"
    )
    await events.record(kube, ref, progress.RELEASED, said, warning=True)


async def catch_up(kube: Kube, secret: JournalSecret) -> None:
    """For the command's next run. Its journal does not know that the auditor has created the claims again."""
    ref, journal = secret.workload, await secret.load()
    if not (journal and (turn := journal.replicas.get(ref.name)) and turn.so_far.current is UNSET):
        return
    for name, last in turn.so_far.closed.items():
        claim = await kube.get(Ref(CLAIM, ref.namespace, name)) or {}
        is_back = uid_of(claim) != uid_of(last) and binding.is_in_place(claim, last)
        if is_back and name not in turn.so_far.reopened and not turn.so_far.starts_over and not turn.called_off:
            turn.so_far.reopened.append(name)
            journal.uid = uid_of(claim) if name == ref.name else journal.uid
    if turn.so_far.reopened and turn.step != "release":
        turn.so_far.starts_over = turn.so_far.starts_over or HOLD_LOST
        await secret.save(journal)
