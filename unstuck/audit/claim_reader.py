"""Reading afresh all that the proof for one orphan needs, without listing the whole cluster.

Two things outside the PVC's namespace bear on it. One is the volumes of the PVC and of its siblings, which are fetched
by name. A volume that is missed only makes the proof fall short.

The other is a PVC in another namespace that clones it, and none of those may be missed. The cache that gave the
finding has all of them up to its resourceVersion, and a watch from there shows the later ones. But a watch does not say
when it has caught up. So the PVC gets an annotation: once the watch shows that write, it has shown every earlier one.
If any of that fails, the whole cluster is listed after all.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from unstuck import logs
from unstuck.audit.cache import Cache, Input, Store, View
from unstuck.audit.feeds import Feed
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES, PersistentVolumeClaim, Volume
from unstuck.audit.reader import Reader, key_of
from unstuck.formats import annotations
from unstuck.kube.client import KubeError, Query
from unstuck.kube.objects import format_time, version_of
from unstuck.kube.resources import CLAIM, VOLUME, Ref

_CATCH_UP_SECONDS = 10
_VOLUMES_AT_ONCE = 20


class ClaimReader:
    def __init__(self, reader: Reader, known: Cache, claim: Ref) -> None:
        self._reader, self._kube, self._claim = reader, reader.kube, claim
        self._annotated = False
        self._elsewhere: Store[PersistentVolumeClaim] = Store()
        for one in View(known, claim.namespace)[CLAIMS]:
            if one.namespace != claim.namespace:
                self._elsewhere.put((one.namespace, one.name), one)
        self._version = known[CLAIMS].version  # empty once nothing but a whole list will do
        stem = claim.name.rpartition("-")[0]
        self._volumes = [
            one.name
            for one in View(known, claim.namespace)[VOLUMES]
            if stem in (one.claim.rpartition("-")[0], one.aside and one.aside.claim.rpartition("-")[0])
        ]

    async def read(self, inputs: Iterable[Input[Any]], namespace: str) -> Cache:
        """As `Reader.cache`, but the clones in other namespaces are only as new as the last `catch_up`."""
        if not self._version:
            return await self._reader.read(inputs, namespace)
        volumes = await self._read_volumes()
        here = replace(self._reader, without_clones=True)
        cache = await here.read((source for source in inputs if source is not VOLUMES), namespace)
        cache.stores[VOLUMES] = volumes
        for clone in self._elsewhere.within(namespace):
            cache[CLAIMS].put((clone.namespace, clone.name), clone)
        return cache

    async def _read_volumes(self) -> Store[Volume]:
        store: Store[Volume] = Store()
        feed, at_once = Feed({VOLUMES: store}), asyncio.Semaphore(_VOLUMES_AT_ONCE)

        async def read(name: str) -> None:
            async with at_once:
                feed.put(("", name), await self._kube.get(Ref(VOLUME, "", name)))

        await asyncio.gather(*map(read, self._volumes))
        feed.set_problem(None)
        return store

    async def catch_up(self, claim: Ref) -> Ref | None:
        """Returns the PVC with its new resourceVersion, or None if somebody else has changed it."""
        if not self._version:
            return claim
        feed, why = Feed({CLAIMS: self._elsewhere}), "the watch did not catch up in time"
        try:
            async with aclosing(self._kube.watch(Query(CLAIM), self._version, _CATCH_UP_SECONDS)) as events:
                async for kind, raw in events:
                    if kind == "OPEN":
                        claim = await self._annotate(claim, format_time(time.time(), "microseconds"))
                    elif kind != "BOOKMARK" and (key := key_of(raw))[0] != claim.namespace:
                        feed.put(key, None if kind == "DELETED" else raw)
                    elif kind == "MODIFIED" and version_of(raw) == claim.version:
                        self._version = claim.version
                        return claim
        except KubeError as error:
            if error.status in (404, 409):
                return None
            why = str(error)
        logs.info("listing the claims of every namespace, to rule out a clone", object=str(claim), cause=why)
        self._version = ""
        return claim

    async def _annotate(self, claim: Ref, value: str) -> Ref:
        written = await self._kube.patch(claim, {"metadata": {"annotations": {annotations.REMOVING: value}}})
        # The watch may still be about to show the PVC as it was, which would prove nothing.
        if version_of(written) == claim.version:
            raise KubeError(400, "an admission webhook has undone the annotation")
        self._annotated = True
        return Ref.to(CLAIM, written)

    async def tidy(self) -> None:
        """For a PVC that stays. Nothing reads the annotation, so it does no harm if this fails."""
        if self._annotated:
            with suppress(KubeError):
                unmarked = {"metadata": {"annotations": {annotations.REMOVING: None}}}
                await self._kube.patch(replace(self._claim, version=""), unmarked)
