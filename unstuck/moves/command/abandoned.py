"""Releasing a replica that `unstuck move` has left held, because it was killed or has lost its connection.

The auditor does not trust that command's journal, and needs none for this. A move takes no harm if its hold is lost
while the claims are whole: it copies again. The time is taken on this clock alone, since the command's may be wrong.
"""

import asyncio
import time
from dataclasses import dataclass

from unstuck import logs
from unstuck.audit.cache import Cache, Input, Record, identity
from unstuck.audit.scopes import WHOLE_CLUSTER
from unstuck.changes import progress
from unstuck.config.model import Config
from unstuck.formats import annotations
from unstuck.kube import events, topology
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.objects import Json, annotations_of, is_deleting, name_of, namespace_of, text_at, uid_of
from unstuck.kube.resources import NODE, POD, Ref
from unstuck.moves.holders import held_pods
from unstuck.moves.pods import reader_name
from unstuck.text import command

_LOOKS, _PAUSE_SECONDS = 120, 0.25


@dataclass(frozen=True, slots=True)
class Hold(Record):
    sign_of_life: str


def _hold(raw: Json) -> Hold | None:
    sign = annotations_of(raw).get(annotations.ALIVE)
    return Hold(*identity(raw), sign) if sign else None


HOLDS = Input(POD, _hold, labels=annotations.HELD, metadata_only=True)


async def release_forever(kube: Kube, config: Config, cache: Cache) -> None:
    seen: dict[Hold, float] = {}
    while True:
        await asyncio.sleep(config.timings.poll)
        now = time.monotonic()
        seen = {hold: seen.get(hold, now) for hold in cache[HOLDS].within(WHOLE_CLUSTER)}
        for hold, since in seen.items():
            if now - since >= config.timings.abandoned_hold and not config.excludes(hold.namespace):
                try:
                    await _release(kube, hold)
                except KubeError as error:
                    logs.warning("could not release a held pod", object=str(hold.ref(POD)), error=str(error))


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
