"""Reading what `unstuck free` decides by: for all volumes before it asks, and for each one again before it is freed."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from unstuck.audit import freeing, only_copy
from unstuck.audit.findings import Patch
from unstuck.audit.inputs.storage import VOLUMES, Volume
from unstuck.audit.only_copy import Evidence
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.formats.annotations import Mode, lowest, mode_of
from unstuck.kube.client import Kube, each, unless
from unstuck.kube.resources import NAMESPACE, VOLUME, Ref
from unstuck.moves.freeing.choosing import Choice, Wish, choose
from unstuck.moves.inventory import storage, taking
from unstuck.moves.inventory.storage import Volumes
from unstuck.text import command


@dataclass(frozen=True)
class Shortlist:
    wish: Wish
    config: Config
    install_namespace: str
    choices: list[Choice]
    set_aside: list[Volume]  # in the whole cluster

    @classmethod
    async def take(cls, kube: Kube, wish: Wish, config: Config, install_namespace: str) -> "Shortlist":
        volumes, now = await _all_volumes(kube), time.time()
        for name in sorted({*wish.names} - {one.name for one in volumes.set_aside}):
            what = "is not set aside" if volumes.named(name) else "does not exist"
            raise UnstuckError(f"the volume {name} {what}. See: {command('unstuck', 'volumes', '-A')}")
        meant = [
            one
            for one in taking.chosen(volumes.set_aside, "", None)
            if (one.name in wish.names if wish.names else not wish.why_not_meant(one, now))
        ]
        shortlist = cls(wish, config, install_namespace, [], volumes.set_aside)
        places: dict[str, tuple[Mode, Evidence]] = {}

        async def read(namespace: str) -> None:
            places[namespace] = await shortlist._read_namespace(kube, namespace, volumes.named)

        await each(read, [*{one.claim_namespace for one in meant}])
        for one in meant:
            mode, around = places[one.claim_namespace]
            shortlist.choices.append(choose(one, only_copy.judge(one, around), wish, mode, now))
        return shortlist

    async def again(self, kube: Kube, name: str) -> tuple[Choice, list[Patch]] | None:
        """With the writes that would free it. None if it has gone.

        The volume is read first, since a write can be made to depend on that. What it cannot depend on comes last.
        """
        if not (volume := await read_volume(kube, name)):
            return None
        known, last = {name: volume}, volume
        older = (one.name for one in self.set_aside if one.aside and one.aside.moved_to == name)
        earlier = [found for one in older if (found := await read_volume(kube, one))]
        while last.aside and last.aside.moved and last.aside.moved_to not in known:
            if not (copy := await read_volume(kube, last.aside.moved_to)):
                break
            known[copy.name] = last = copy
        mode, around = await self._read_namespace(kube, volume.claim_namespace, known.get)
        choice = choose(volume, only_copy.judge(volume, around), self.wish, mode, time.time())
        return choice, freeing.writes(volume, earlier, around)

    async def _read_namespace(
        self, kube: Kube, namespace: str, volume: Callable[[str], Volume | None]
    ) -> tuple[Mode, Evidence]:
        if not namespace:  # the volume is in a newer format, and has lost its claimRef
            return Mode.FIX, storage.evidence(namespace, volume, {}, {})
        mode = Mode.OFF if self.config.excludes(namespace) else Mode.FIX
        with unless(403):
            mode = lowest(mode, mode_of(await kube.get(Ref(NAMESPACE, "", namespace))))
        if (journals := await storage.journals(kube, self.install_namespace, namespace)) is None:
            raise UnstuckError(
                f"cannot see whether a move is under way in {namespace}: "
                f"that needs permission to list secrets there and in {self.install_namespace}"
            )
        claims = await storage.claims(kube, namespace)
        return mode, storage.evidence(namespace, volume, claims[namespace], journals)


async def read_volume(kube: Kube, name: str) -> Volume | None:
    raw = await kube.get(Ref(VOLUME, "", name))
    return VOLUMES.compact(raw) if raw else None


async def _all_volumes(kube: Kube) -> Volumes:
    with unless(403):
        return await Volumes.read(kube)
    raise UnstuckError(
        "freeing needs permission to get, list and patch persistentvolumes, which belong to no namespace. "
        "Ask an administrator of the cluster to run this"
    )
