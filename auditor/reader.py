"""Listing an input into the snapshot."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from unstuck_core import logs
from unstuck_core.audit.scopes import Scope
from unstuck_core.audit.snapshot import Input, Key, Reach, Snapshot, Store
from unstuck_core.installation import Installation
from unstuck_core.kube.client import Kube, KubeError, Query, unless
from unstuck_core.kube.resources import NAMESPACE, Ref, Resource
from unstuck_core.objects import Json, name_of, namespace_of


def key_of(raw: Json) -> Key:
    return namespace_of(raw), name_of(raw)


def problem_of(error: KubeError, query: Query, verbs: str) -> str:
    if error.status != 403:
        return str(error)
    where = f"in namespace {query.namespace}" if query.namespace else "cluster-wide"
    return f"forbidden, needs permission to {verbs} {query.resource.full_name} {where}"


@dataclass(frozen=True)
class Reader:
    kube: Kube
    installation: Installation
    progress: Callable[[Input[Any], int], None] = lambda source, count: None

    async def snapshot(self, inputs: Iterable[Input[Any]], namespace: str = "") -> Snapshot:
        """Read all that is needed to judge one namespace, or every one. What cannot be read is marked so."""
        snapshot = Snapshot(inputs)
        await asyncio.gather(*(self._read(source, store, namespace) for source, store in snapshot.stores.items()))
        return snapshot

    async def served(self, source: Input[Any]) -> Resource | None:
        if not source.custom:
            return source.resource
        # By discovery: a list of a kind that does not exist is answered with 403 unless one has the right to it.
        for resource in filter(None, (source.resource, source.older)):
            if await self.kube.serves(resource):
                return resource
        return None

    def query(self, source: Input[Any], resource: Resource, namespace: str = "") -> Query:
        where = {Reach.NAMESPACE: namespace, Reach.INSTALLATION: self.installation.namespace}.get(source.reach, "")
        return Query(resource, where, source.labels, source.fields, source.metadata_only)

    async def list_into(self, source: Input[Any], store: Store[Any], query: Query) -> tuple[str, set[Scope]]:
        """Gives the version to watch from, and the scopes that changed."""
        version, changed, unseen, count = "", set(), set(store.records) | store.unreadable, 0
        async for page in _prefetched(self.kube.pages(query)):
            version = page.metadata["resourceVersion"]
            for raw in page.objects():
                unseen.discard(key_of(raw))
                changed |= await self.take(source, store, raw)
            count += len(page.items or ())
            self.progress(source, count)
        for key in unseen:
            changed |= store.put(key, None)
        return version, changed

    async def take(self, source: Input[Any], store: Store[Any], raw: Json) -> set[Scope]:
        key = key_of(raw)
        if source.needs_body and source.needs_body(raw):
            if not (whole := await self.kube.get(Ref(source.resource, *key))):
                return store.put(key, None)
            raw = whole
        try:
            record = source.compact(raw)
        except Exception as error:
            logs.bug("cannot read an object", error, object=str(Ref(source.resource, *key)))
            return store.put_unreadable(key)
        return store.put(key, record)

    async def _read(self, source: Input[Any], store: Store[Any], namespace: str) -> None:
        query = self.query(source, source.resource, namespace)
        try:
            if not (resource := await self.served(source)):
                store.absent = True
            elif source.reach is Reach.THE_NAMESPACE_ITSELF and namespace:
                if raw := await self.kube.get(Ref(NAMESPACE, "", namespace)):
                    await self.take(source, store, raw)
            else:
                await self._list_as_allowed(source, store, self.query(source, resource, namespace), namespace)
            store.problem = None
        except KubeError as error:
            store.problem = problem_of(error, query, "get and list" if source.needs_body else "list")

    async def _list_as_allowed(self, source: Input[Any], store: Store[Any], query: Query, namespace: str) -> None:
        try:
            await self.list_into(source, store, query)
        except KubeError as error:
            if error.status == 403 and source.reach is Reach.CLUSTER_IF_ALLOWED and namespace:
                await self.list_into(source, store, Query(query.resource, namespace))
                return
            if error.status == 403 and source.reach is Reach.INSTALLATION:
                with unless(403):
                    if not await self.kube.get(Ref(NAMESPACE, "", query.namespace)):
                        return  # kube-unstuck is not installed, so it has no objects
            raise error


async def _prefetched(pages: AsyncIterator[Any]) -> AsyncIterator[Any]:
    """Ask for the next page while this one is worked on."""
    upcoming = asyncio.ensure_future(anext(pages, None))
    try:
        while page := await upcoming:
            upcoming = asyncio.ensure_future(anext(pages, None))
            await asyncio.sleep(0)
            yield page
    finally:
        upcoming.cancel()
