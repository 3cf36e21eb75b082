"""Deciding against a live cluster: reading each fact when `decide` asks for it."""

import asyncio
import re
import time
from dataclasses import dataclass, replace
from typing import Any

from unstuck_core.annotations import Mode, mode_of
from unstuck_core.config import Config
from unstuck_core.decisions.facts import Claim, FactNeeded, Facts, StorageClasses
from unstuck_core.installation import Installation, is_changing_hands, is_held
from unstuck_core.kube.client import Kube, KubeError, Query
from unstuck_core.kube.resources import CLAIM, NAMESPACE, STATEFUL_SET, STORAGE_CLASS, Ref
from unstuck_core.objects import Json, annotations_of, name_of, namespace_of, text_at
from unstuck_core.sets import rewrite
from unstuck_core.sets.decide import Decision, Request, decide
from unstuck_core.sets.statefulset import split_ordinal, templates_by_name

_DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_LAST_MINOR_WITH_FROZEN_HISTORY_LIMIT = 31
_HANDOVER_POLL_SECONDS = 0.2


async def claims_of(kube: Kube, statefulset: Json, templates: list[str] | None = None) -> list[Json]:
    """By name, not by label: a claim may have been made by hand, or under an older selector."""
    prefixes = {f"{template}-{name_of(statefulset)}" for template in templates or templates_by_name(statefulset)}
    if not prefixes:
        return []
    query = Query(CLAIM, namespace_of(statefulset))
    return await kube.select(query, lambda claim: (parts := split_ordinal(name_of(claim))) and parts[0] in prefixes)


@dataclass(frozen=True)
class Inquiry:
    kube: Kube
    installation: Installation
    config: Config

    async def decide(self, old: Json, new: Json, facts: Facts, request: Request) -> tuple[Decision, Facts]:
        while True:
            try:
                return decide(old, new, facts, self.config, time.time(), request), facts
            except FactNeeded as needed:
                facts = replace(facts, **{needed.name: await self.read(needed, old)})

    async def read(self, needed: FactNeeded, old: Json) -> Any:
        match needed.name:
            case "namespace_mode":
                return await self.namespace_mode(namespace_of(old))
            case "history_limit_frozen":
                version = await self.kube.request("GET", "/version")
                return int(re.sub(r"\D", "", version["minor"])) <= _LAST_MINOR_WITH_FROZEN_HISTORY_LIMIT
            case "claims":
                return tuple(map(Claim.of, await claims_of(self.kube, old)))
            case "classes":
                return _summary(await self.kube.select(Query(STORAGE_CLASS)))
            case "auditor_leads":
                return await self._auditor_leads()
            case _:
                return await self._create_error(needed.wanted or old)

    async def namespace_mode(self, namespace: str) -> Mode:
        return mode_of(await self.kube.get(Ref(NAMESPACE, "", namespace)))

    async def _auditor_leads(self) -> bool:
        """An auditor that stops gives up the Lease, and the other one takes it within a second. Wait for that."""
        deadline = time.monotonic() + self.config.timings.lease_handover
        while True:
            lease = await self.kube.get(self.installation.lease)
            if not is_changing_hands(lease, time.time()) or time.monotonic() > deadline:
                return is_held(lease, time.time())
            await asyncio.sleep(_HANDOVER_POLL_SECONDS)

    async def _create_error(self, wanted: Json) -> str:
        try:
            await self.kube.create(STATEFUL_SET, rewrite.for_create(wanted), dry_run=True)
        except KubeError as error:
            if error.transient:
                raise
            # The name is checked last, so AlreadyExists means that all else is valid.
            return "" if error.status == 409 else str(error)
        return ""


def _summary(classes: list[Json]) -> StorageClasses:
    defaults = [found for found in classes if any(annotations_of(found).get(key) == "true" for key in _DEFAULT_CLASS)]
    # Of several defaults, Kubernetes takes the newest.
    newest = max(defaults, key=lambda found: text_at(found, "metadata", "creationTimestamp"), default=None)
    expanding = frozenset(name_of(found) for found in classes if found.get("allowVolumeExpansion"))
    return StorageClasses(expanding, name_of(newest) if newest else None)
