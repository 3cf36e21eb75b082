"""The claims and pods that a plan's totals count. Nothing is read until a change needs it, and then only once."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

from unstuck.changes.deciding import mounts
from unstuck.kube.claims import claims_used_by
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.objects import Json, dig, has_finished, name_of, namespace_of
from unstuck.kube.resources import CLAIM, DAEMON_SET, DEPLOYMENT, POD, STATEFUL_SET, Resource


class Stock(Protocol):
    async def claims(self, namespace: str) -> list[Json] | None:
        """All of them, or None if they are not known."""

    async def claim(self, namespace: str, name: str) -> Json | None: ...

    async def pods_on(self, namespace: str, claim: str) -> int | None:
        """How many mount this plain claim, or None if that is not known."""


def pods_of(workload: Json) -> int | None:
    """Only the cluster knows a DaemonSet's."""
    if workload["kind"] == DAEMON_SET.kind:
        number = dig(workload, "status", "desiredNumberScheduled")
    elif (number := dig(workload, "spec", "replicas")) is None:
        number = 1
    return max(number, 0) if isinstance(number, int) else None


class InCluster:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._listed: dict[Query, list[Json] | None] = {}

    async def claims(self, namespace: str) -> list[Json] | None:
        return await self._list(CLAIM, namespace)

    async def claim(self, namespace: str, name: str) -> Json | None:
        return next((one for one in await self.claims(namespace) or () if name_of(one) == name), None)

    async def pods_on(self, namespace: str, claim: str) -> int | None:
        pods = await self._list(POD, namespace)
        return None if pods is None else sum(claim in claims_used_by(pod) and not has_finished(pod) for pod in pods)

    async def _list(self, resource: Resource, namespace: str) -> list[Json] | None:
        if (query := Query(resource, namespace)) not in self._listed:
            self._listed[query] = None
            with unless(403):
                self._listed[query] = await self._kube.select(query, claims_used_by if resource == POD else bool)
        return self._listed[query]


class InFiles:
    """An object that names no namespace is in any."""

    def __init__(self, objects: Iterable[Json]) -> None:
        self._objects = objects

    async def claims(self, namespace: str) -> None:
        return None

    async def claim(self, namespace: str, name: str) -> Json | None:
        return next((one for one in self._about(namespace, name) if one["kind"] == CLAIM.kind), None)

    async def pods_on(self, namespace: str, claim: str) -> int | None:
        numbers = [pods_of(one) for one in self._about(namespace, claim) if one["kind"] != CLAIM.kind]
        return sum(filter(None, numbers)) if numbers and None not in numbers else None

    def _about(self, namespace: str, claim: str) -> list[Json]:
        return [one for where in {"", namespace} for one in self._by_claim.get((where, claim), ())]

    @cached_property
    def _by_claim(self) -> dict[tuple[str, str], list[Json]]:
        """Each plain claim, and the workloads that mount it."""
        found = defaultdict(list)
        for one in self._objects:
            if one["kind"] == CLAIM.kind:
                found[namespace_of(one), name_of(one)].append(one)
            elif one["kind"] in (STATEFUL_SET.kind, DEPLOYMENT.kind, DAEMON_SET.kind):
                for name in set(mounts.plain_claims(one).values()):
                    found[namespace_of(one), name].append(one)
        return found
