"""The one client of the API server, on raw JSON.

Code that never connects, such as `unstuck plan --from`, still needs the types here. So aiohttp and all that reads a
kubeconfig, which are slow to import, are loaded only once a connection is made.
"""

from __future__ import annotations

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from unstuck.errors import UnstuckError
from unstuck.kube.objects import Json, dig, map_at, text_at
from unstuck.kube.resources import Ref, Resource
from unstuck.text import excerpt

if TYPE_CHECKING:
    import aiohttp

    from unstuck.kube.credentials import Credentials
    from unstuck.kube.exec_plugin import LendTerminal
    from unstuck.kube.impersonation import Impersonation

T = TypeVar("T")
FIELD_MANAGER = "kube-unstuck"
_PAGE_SIZE = 500
_AT_ONCE = 16
_ATTEMPTS = 5
_LIST_ATTEMPTS = 3
_REQUEST_SECONDS = 30
# A request that is asked to wait longer fails at once. What a caller has checked before a write goes stale.
_LONGEST_WAIT_TO_READ, _LONGEST_WAIT_TO_WRITE = 60, 10
_WATCH_GRACE_SECONDS = 5
_METADATA = "application/json;as={};g=meta.k8s.io;v=v1"


class KubeError(UnstuckError):
    """A failed request. The status is 0 if no answer came."""

    def __init__(self, status: int, message: str, body: Json | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = body or {}
        self.repeated = False  # an earlier try of this request failed, and may have landed all the same
        self.retry_after = 0.0  # how many seconds the server asked us to wait

    @property
    def transient(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class ConnectionBroken(KubeError):
    """The connection was cut before the whole answer had come. A write may have landed."""


@contextmanager
def unless(*statuses: int) -> Iterator[None]:
    """Go on after the block if the API server answers with one of these."""
    try:
        yield
    except KubeError as error:
        if error.status not in statuses:
            raise


async def each(send: Callable[[T], Awaitable[None]], items: Sequence[T]) -> None:
    """Several at a time, since there can be thousands and somebody is waiting. None is under way when this raises."""
    for start in range(0, len(items), _AT_ONCE):
        sent = await asyncio.gather(*map(send, items[start : start + _AT_ONCE]), return_exceptions=True)
        if error := next(filter(None, sent), None):
            raise error


@dataclass(frozen=True, slots=True)
class Query:
    resource: Resource
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    # The API server may answer a list from its cache, in one page. Before 1.31, only that can find a Node's pods
    # without reading all the others.
    may_lag: bool = False

    @property
    def params(self) -> dict[str, str]:
        return {key: value for key, value in (("labelSelector", self.labels), ("fieldSelector", self.fields)) if value}


class Page(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None = None
    is_first: bool = False  # it voids all the pages before it

    def objects(self) -> Iterator[Json]:
        """Decoded one at a time, so that a whole page never stands in memory as Python objects."""
        return map(msgspec.json.decode, self.items or ())


@dataclass(frozen=True)
class Kube:
    session: aiohttp.ClientSession
    credentials: Credentials
    # Called right before every write, and raises if this process may no longer write.
    fence: Callable[[], None] = lambda: None
    # Called with the verb, the resource and the subresource of a write, and raises if the caller must not make it.
    permit: Callable[[str, Resource, str], None] = lambda verb, resource, subresource: None
    attempts: int = _ATTEMPTS  # at a request that is turned away for the moment, or a read that is cut off

    async def get(self, ref: Ref) -> Json | None:
        with unless(404):
            return await self.request("GET", ref.resource.path(ref.namespace, ref.name))
        return None

    async def serves(self, resource: Resource) -> bool:
        with unless(404):
            discovered = await self.request("GET", resource.root)
            return any(found["name"] == resource.plural for found in discovered["resources"])
        return False

    async def pages(self, query: Query) -> AsyncIterator[Page]:
        """If the continue token expires, the list begins again.

        The API server offers a token with which to go on at a newer resourceVersion. That would miss whatever has been
        created under an earlier name meanwhile, such as the pod that shows a PVC to be in use.
        """
        for _ in range(_LIST_ATTEMPTS):
            with unless(410):
                async for page in self._pages_once(query):
                    yield page
                return
        why = f"the API server ended the list before its last page, {_LIST_ATTEMPTS} times in a row"
        raise KubeError(410, f"cannot list {query.resource.full_name}: {why} (the continue token expired)")

    async def _pages_once(self, query: Query) -> AsyncIterator[Page]:
        token = ""
        while True:
            page = self._decode(await self.raw_page(query, token), Page)
            page.is_first = not token
            yield page
            if not (token := page.metadata.get("continue")):
                return

    async def raw_page(self, query: Query, token: str) -> bytes:
        params = {**query.params, "limit": str(_PAGE_SIZE), **({"continue": token} if token else {})}
        params |= {"resourceVersion": "0"} if query.may_lag and not token else {}
        headers = {"Accept": _METADATA.format("PartialObjectMetadataList")} if query.metadata_only else {}
        return await self._send("GET", query.resource.path(query.namespace), params, headers, None)

    async def select(self, query: Query, keep: Callable[[Json], object] = bool) -> list[Json]:
        found: list[Json] = []
        async for page in self.pages(query):
            if page.is_first:
                found.clear()
            found += filter(keep, page.objects())
        return found

    async def create(self, resource: Resource, obj: Json, *, dry_run: bool = False) -> Json:
        self.permit("create", resource, "")
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **obj}
        path = resource.path(text_at(obj, "metadata", "namespace"))
        return await self.request("POST", path, body, {"dryRun": "All"} if dry_run else None)

    async def patch(self, ref: Ref, patch: Json, subresource: str = "") -> Json:
        """A JSON merge patch."""
        self.permit("patch", ref.resource, subresource)
        body = {**patch, "metadata": {**map_at(patch, "metadata"), **ref.preconditions}}
        try:
            return await self.request("PATCH", ref.resource.path(ref.namespace, ref.name, subresource), body)
        except KubeError as error:
            # A patch reports another UID as an invalid change to that field, not as a conflict.
            if any(cause.get("field") == "metadata.uid" for cause in dig(error.body, "details", "causes") or ()):
                raise KubeError(409, f"{ref} has been replaced") from None
            raise

    async def delete(self, ref: Ref, **options: Any) -> None:
        self.permit("delete", ref.resource, "")
        body = {"preconditions": ref.preconditions, **options}
        await self.request("DELETE", ref.resource.path(ref.namespace, ref.name), body)

    async def evict(self, pod: Ref, *, dry_run: bool = False) -> None:
        """A disruption budget answers with 429. That is not retried, since what the caller has checked goes stale."""
        self.permit("create", pod.resource, "eviction")
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": {"preconditions": pod.preconditions},
        }
        path = pod.resource.path(pod.namespace, pod.name, "eviction")
        await replace(self, attempts=1).request("POST", path, body, {"dryRun": "All"} if dry_run else None)

    async def request(self, method: str, path: str, body: Any = None, params: dict[str, str] | None = None) -> Json:
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        params = params or {}
        if method in ("POST", "PUT", "PATCH"):
            params = {"fieldManager": FIELD_MANAGER, **params}
        data = None if body is None else msgspec.json.encode(body)
        decoded: Json = self._decode(await self._send(method, path, params, headers, data), dict)
        return decoded

    async def watch(self, query: Query, version: str, seconds: int) -> AsyncGenerator[tuple[str, Json]]:
        """One watch request. Its first event is OPEN; one that outlives its time has gone silent, and fails."""
        params = {"watch": "1", "allowWatchBookmarks": "1", "resourceVersion": version, "timeoutSeconds": str(seconds)}
        headers = {"Accept": _METADATA.format("PartialObjectMetadata")} if query.metadata_only else {}
        path, limit = query.resource.path(query.namespace), seconds + min(seconds, _WATCH_GRACE_SECONDS)
        async with self._open("GET", path, {**query.params, **params}, headers, None, limit) as response:
            yield "OPEN", {}
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    event = self._decode(line, dict)
                    if event["type"] == "ERROR":
                        raise KubeError(event["object"].get("code", 500), text_at(event, "object", "message"))
                    yield event["type"], event["object"]

    async def _send(
        self, method: str, path: str, params: dict[str, str], headers: dict[str, str], data: bytes | None
    ) -> bytes:
        attempt, longest_wait = 1, _LONGEST_WAIT_TO_READ if method == "GET" else _LONGEST_WAIT_TO_WRITE
        while True:
            try:
                async with self._open(method, path, params, headers, data, _REQUEST_SECONDS) as response:
                    return await response.read()
            except KubeError as error:
                # Writes carry preconditions or a name, so one that did land is refused the second time.
                turned_away = error.transient and error.status != 0 and error.retry_after <= longest_wait
                may_pass = turned_away or (method == "GET" and isinstance(error, ConnectionBroken))
                if attempt == self.attempts or not may_pass:
                    error.repeated = attempt > 1
                    raise
                await asyncio.sleep(max(error.retry_after, 0.1 * 2**attempt * random.uniform(0.5, 1)))
                attempt += 1

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, params: dict[str, str], headers: dict[str, str], data: bytes | None, limit: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        from unstuck.kube import transport

        found, fence = self.credentials, self.fence if method != "GET" else None
        try:
            async with await transport.send(
                self.session, found, method, path, headers, limit, fence, params=params, data=data
            ) as response:
                if response.status >= 300:
                    raise await self._failure(response)
                yield response
        except transport.FAILURES as error:
            failure = ConnectionBroken if transport.has_broken(error) else KubeError
            raise failure(0, transport.explained(error, found)) from None

    async def _failure(self, response: aiohttp.ClientResponse) -> KubeError:
        status = response.status
        if status == 401:
            return KubeError(status, f"the cluster at {self.credentials.server} does not accept these credentials")
        try:
            body = msgspec.json.decode(await response.read(), type=dict)
        except ValueError:
            body = {}
        message = text_at(body, "message") or f"{self.credentials.server} answered with HTTP status {status}"
        error = KubeError(status, excerpt(message, 1000), body)
        # API Priority and Fairness, and a load balancer, ask only in the header.
        asked = response.headers.get("Retry-After") or str(dig(body, "details", "retryAfterSeconds"))
        error.retry_after = float(asked) if asked.isdecimal() else 0
        return error

    def _decode(self, raw: bytes, kind: Any) -> Any:
        try:
            return msgspec.json.decode(raw, type=kind)
        except ValueError:
            raise KubeError(0, f"{self.credentials.server} does not answer like a Kubernetes API server") from None


@asynccontextmanager
async def connect(
    kubeconfig: str | None = None,
    context: str | None = None,
    impersonation: Impersonation | None = None,
    lend_terminal: LendTerminal = nullcontext,
) -> AsyncIterator[Kube]:
    from unstuck.kube import credentials, transport

    found = await credentials.find(kubeconfig, context, impersonation, lend_terminal)
    async with transport.new_session(found, FIELD_MANAGER) as session:
        yield Kube(session, found)
