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
from unstuck.kube import events
from unstuck.kube.client import Kube, KubeError
from unstuck.kube.objects import Json, annotations_of, uid_of
from unstuck.kube.resources import POD
from unstuck.moves.holders import held_pods
from unstuck.text import command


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
        await held_pods.release(kube, pod)
        again = command("unstuck", "move", "-n", hold.namespace, hold.name.rpartition("-")[0])
        said = f"{hold.name} was released, because the command that held it has gone silent. To go on, run: {again}"
        await events.record(kube, hold.ref(POD), progress.RELEASED, said, warning=True)
