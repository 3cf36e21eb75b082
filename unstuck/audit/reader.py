"""Listing objects from the API server into a cache."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from unstuck.audit.cache import FORBIDDEN, Cache, Input, Key, Reach
from unstuck.audit.feeds import Feed, feeds_of
from unstuck.kube.client import Kube, KubeError, Page, Query, unless
from unstuck.kube.installation import Installation
from unstuck.kube.objects import Json
from unstuck.kube.resources import NAMESPACE, Ref, Resource


def key_of(raw: Json) -> Key:
    meta = raw["metadata"]
    return sys.intern(meta.get("namespace", "")), meta["name"]


def problem_of(error: KubeError, query: Query, verbs: str) -> str:
    if error.status != 403:
        return str(error)
    where = f"in namespace {query.namespace}" if query.namespace else "cluster-wide"
    return f"{FORBIDDEN}, needs permission to {verbs} {query.resource.full_name} {where}"


@dataclass(frozen=True)
class Reader:
    kube: Kube
    installation: Installation
    progress: Callable[[Input[Any], int], None] = lambda source, count: None
    without_clones: bool = False  # for one namespace, `Reach.CLUSTER_IF_ALLOWED` then stays within it

    async def read(self, inputs: Iterable[Input[Any]], namespace: str = "") -> Cache:
        """Reads what the checks need for one namespace, or for all. An input that cannot be read gets a `problem`."""
        cache = Cache(inputs)
        await asyncio.gather(*(self._read(feed, namespace) for feed in feeds_of(cache, namespace)))
        return cache

    async def served(self, source: Input[Any]) -> Resource | None:
        """The version of the resource that this cluster serves, or None if its CRD is not installed."""
        if not source.custom:
            return source.resource
        # Ask discovery. Without the right to it, a list of a kind that does not exist is answered with 403, not 404.
        for resource in filter(None, (source.resource, source.older)):
            if await self.kube.serves(resource):
                return resource
        return None

    def query(self, feed: Feed, resource: Resource, namespace: str = "") -> Query:
        source = feed.selection
        where = {Reach.NAMESPACE: namespace, Reach.INSTALLATION: self.installation.namespace}.get(source.reach, "")
        if source.reach is Reach.CLUSTER_IF_ALLOWED and self.without_clones:
            where = namespace
        return Query(resource, where, source.labels, source.fields, feed.metadata_only)

    async def list_into(self, feed: Feed, query: Query, turns: asyncio.Semaphore | None = None) -> None:
        """Lists that share `turns` hold only so many pages in memory together. Any other goes as fast as it can."""
        listed = self.kube.pages(query)
        async with aclosing(_in_turn(listed, turns) if turns else prefetched(listed)) as pages:
            async for page in pages:
                if page.is_first:
                    version: str = page.metadata["resourceVersion"]
                    unseen, count = feed.known_names(), 0
                for raw in map(feed.decode, page.items or ()):
                    namespace, name = key = key_of(raw)
                    unseen[namespace].pop(name, None)
                    await self.take(feed, key, raw)
                count += len(page.items or ())
                page.items = None  # or it would stay in memory until the next one has come
                self.progress(feed.selection, count)
        feed.remove(unseen)
        feed.set_version(version)

    async def take(self, feed: Feed, key: Key, raw: Json) -> None:
        if feed.body_needed_if and any(needed(raw) for needed in feed.body_needed_if):
            feed.put(key, await self.kube.get(Ref(feed.selection.resource, *key)))
        else:
            feed.put(key, raw)

    async def _read(self, feed: Feed, namespace: str) -> None:
        source = feed.selection
        try:
            if not (resource := await self.served(source)):
                feed.set_absent(True)
            elif source.reach is Reach.THE_NAMESPACE_ITSELF and namespace:
                feed.put(("", namespace), await self.kube.get(Ref(NAMESPACE, "", namespace)))
            else:
                await self._list_as_allowed(feed, self.query(feed, resource, namespace), namespace)
            feed.set_problem(None)
        except KubeError as error:
            query = self.query(feed, source.resource, namespace)
            feed.set_problem(problem_of(error, query, "get and list" if feed.body_needed_if else "list"))

    async def _list_as_allowed(self, feed: Feed, query: Query, namespace: str) -> None:
        try:
            await self.list_into(feed, query)
        except KubeError as error:
            if error.status == 403 and feed.selection.reach is Reach.CLUSTER_IF_ALLOWED and namespace:
                await self.list_into(feed, replace(query, namespace=namespace))
                return
            if error.status == 403 and feed.selection.reach is Reach.INSTALLATION:
                with unless(403):
                    if not await self.kube.get(Ref(NAMESPACE, "", query.namespace)):
                        return  # kube-unstuck is not installed, so it has no objects
            raise error


async def _in_turn(pages: AsyncIterator[Page], turns: asyncio.Semaphore) -> AsyncGenerator[Page]:
    """A turn is one page, so that a short list does not wait for the end of a long one."""
    while True:
        async with turns:
            if not (page := await anext(pages, None)):
                return
            yield page


async def prefetched(pages: AsyncIterator[Page]) -> AsyncGenerator[Page]:
    """Asks for the next page while the caller works on this one."""
    upcoming = asyncio.ensure_future(anext(pages, None))
    try:
        while page := await upcoming:
            upcoming = asyncio.ensure_future(anext(pages, None))
            await asyncio.sleep(0)
            yield page
    finally:
        upcoming.cancel()
