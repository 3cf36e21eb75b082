"""Reading the facts that a decision on any kind of workload can need."""

import asyncio
import re
import time
from dataclasses import dataclass
from typing import Any

from unstuck.changes.deciding import rewrite
from unstuck.changes.deciding.facts import FactNeeded
from unstuck.changes.deciding.side_effects import Surroundings
from unstuck.config.model import Config
from unstuck.formats.annotations import Mode, mode_of
from unstuck.kube.claims import StorageClasses
from unstuck.kube.client import Kube, KubeError, Query, unless
from unstuck.kube.installation import Installation, is_changing_hands, is_held, is_winding_down
from unstuck.kube.objects import Json, dig, namespace_of, quantity
from unstuck.kube.resources import DISRUPTION_BUDGET, NAMESPACE, QUOTA, SERVICE, STORAGE_CLASS, Ref, Resource

_HANDOVER_POLL_SECONDS = 0.2


def _counts_of(resource: Resource) -> set[str]:
    return {f"count/{resource.full_name}", resource.full_name}


def is_over_quota(refusal: str) -> bool:
    """A ResourceQuota's refusal has no status or reason of its own."""
    return "exceeded quota" in refusal


def is_over_count(resource: Resource, error: KubeError) -> bool:
    """Whether a ResourceQuota has refused one more object of this kind."""
    asked = re.search(r"requested: (\S+),", str(error)) if error.status == 403 and is_over_quota(str(error)) else None
    return asked is not None and set(asked[1].split(",")) <= {f"{key}=1" for key in _counts_of(resource)}


@dataclass(frozen=True)
class Inquiry:
    kube: Kube
    installation: Installation
    config: Config

    async def read(self, resource: Resource, needed: FactNeeded, old: Json) -> Any:
        match needed.name:
            case "namespace_mode":
                return await self.namespace_mode(namespace_of(old))
            case "minor":
                version = await self.kube.request("GET", "/version")
                return int(re.sub(r"\D", "", version["minor"]))  # managed clusters write "30+"
            case "classes":
                return StorageClasses.of(await self.kube.select(Query(STORAGE_CLASS)))
            case "auditor_leads":
                return await self.auditor_leads()
            case _:
                return await self.create_error(resource, rewrite.for_create(needed.wanted or old))

    async def namespace_mode(self, namespace: str) -> Mode:
        return mode_of(await self.kube.get(Ref(NAMESPACE, "", namespace)))

    async def auditor_leads(self) -> bool:
        """An auditor that stops gives up the Lease, and the other one takes it within a second. Wait for that."""
        deadline = time.monotonic() + self.config.timings.lease_handover
        while True:
            lease = await self.kube.get(self.installation.lease)
            if not is_changing_hands(lease, time.time()) or time.monotonic() > deadline:
                return is_held(lease, time.time())
            await asyncio.sleep(_HANDOVER_POLL_SECONDS)

    async def has_auditor(self) -> bool:
        """Whether one leads, or is about to."""
        lease = await self.kube.get(self.installation.lease)
        return is_held(lease, time.time()) or is_changing_hands(lease, time.time())

    async def is_winding_down(self) -> bool:
        return is_winding_down(await self.kube.get(self.installation.wind_down), time.time())

    async def surroundings(self, namespace: str) -> Surroundings:
        async def listed(resource: Resource) -> list[Json]:
            with unless(403):
                return await self.kube.select(Query(resource, namespace))
            forbidden.append(resource.full_name)
            return []

        forbidden: list[str] = []
        services, budgets = await asyncio.gather(listed(SERVICE), listed(DISRUPTION_BUDGET))
        return Surroundings(services, budgets, forbidden=sorted(forbidden))

    async def create_error(self, resource: Resource, wanted: Json) -> str:
        """Why the API server would refuse to create the object, by a dry run. Empty if it would not."""
        try:
            await self.kube.create(resource, wanted, dry_run=True)
        except KubeError as error:
            if error.transient:
                raise
            # The name is checked last and the quota just before it, so either error means that all else is valid.
            if error.status == 409 or (is_over_count(resource, error) and await self._fits_quotas(resource, wanted)):
                return ""
            return str(error)
        return ""

    async def _fits_quotas(self, resource: Resource, wanted: Json) -> bool:
        """A recreate needs no further object, but one that is already past a quota could not come back."""
        keys, quotas = _counts_of(resource), await self.kube.select(Query(QUOTA, namespace_of(wanted)))
        limits = ((dig(one, "status", "used", key), dig(one, "spec", "hard", key)) for one in quotas for key in keys)
        return all(quantity(used) <= quantity(hard) for used, hard in limits if hard is not None)
