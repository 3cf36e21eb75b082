"""Reading the facts that a decision on any kind of workload can need."""

import asyncio
import time
from dataclasses import dataclass

from unstuck_core.annotations import Mode, mode_of
from unstuck_core.config import Config
from unstuck_core.installation import Installation, is_changing_hands, is_held
from unstuck_core.kube.client import Kube, KubeError
from unstuck_core.kube.resources import NAMESPACE, Ref, Resource
from unstuck_core.objects import Json

_HANDOVER_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Inquiry:
    kube: Kube
    installation: Installation
    config: Config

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

    async def create_error(self, resource: Resource, wanted: Json) -> str:
        """Why the API server would refuse to create the object, by a dry run. Empty if it would not."""
        try:
            await self.kube.create(resource, wanted, dry_run=True)
        except KubeError as error:
            if error.transient:
                raise
            # The name is checked last, so AlreadyExists means that all else is valid.
            return "" if error.status == 409 else str(error)
        return ""
