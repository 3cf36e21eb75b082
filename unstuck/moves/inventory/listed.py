"""The few fields that an inventory reads of each object. Decoding the rest would take most of its time."""

from contextlib import aclosing
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from unstuck.audit.reader import prefetched
from unstuck.kube.claims import CLASS_ANNOTATION
from unstuck.kube.client import Kube, Query

T = TypeVar("T")


class Excerpt(Struct, rename="camel", gc=False):
    pass


class Owner(Excerpt):
    kind: str
    name: str
    controller: bool = False


class Manager(Excerpt):
    manager: str = ""


class Metadata(Excerpt):
    name: str
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Owner] = []
    managed_fields: list[Manager] = []
    deletion_timestamp: str = ""

    @property
    def controller(self) -> Owner | None:
        return next((one for one in self.owner_references if one.controller), None)


class Name(Excerpt):
    name: str = ""


class ClaimTemplate(Excerpt):
    metadata: Name = field(default_factory=Name)


class Resources(Excerpt):
    requests: dict[str, str] = {}


class ClaimSpec(Excerpt):
    storage_class_name: str = ""
    volume_name: str = ""
    resources: Resources = field(default_factory=Resources)


class ClaimStatus(Excerpt):
    phase: str = ""
    capacity: dict[str, str] = {}


class ListedClaim(Excerpt):
    metadata: Metadata
    spec: ClaimSpec
    status: ClaimStatus = field(default_factory=ClaimStatus)

    @property
    def storage_class(self) -> str:
        return self.metadata.annotations.get(CLASS_ANNOTATION, self.spec.storage_class_name)

    @property
    def size(self) -> str:
        return self.status.capacity.get("storage") or self.spec.resources.requests.get("storage", "0")


class ClaimSource(Excerpt):
    claim_name: str = ""


class PodVolume(Excerpt):
    persistent_volume_claim: ClaimSource | None = None


class PodSpec(Excerpt):
    volumes: list[PodVolume] = []


class PodTemplate(Excerpt):
    spec: PodSpec = field(default_factory=PodSpec)


class WorkloadSpec(Excerpt):
    template: PodTemplate | None = None
    job_template: "JobTemplate | None" = None
    volume_claim_templates: list[ClaimTemplate] = []

    @property
    def plain_claims(self) -> list[str]:
        if self.job_template:
            return self.job_template.spec.plain_claims
        volumes = self.template.spec.volumes if self.template else []
        return [one.persistent_volume_claim.claim_name for one in volumes if one.persistent_volume_claim]


class JobTemplate(Excerpt):
    spec: WorkloadSpec


class ListedWorkload(Excerpt):
    metadata: Metadata
    spec: WorkloadSpec


async def of(kube: Kube, query: Query, shape: type[T]) -> list[tuple[T, msgspec.Raw]]:
    """Each with its whole JSON, for the few of which more is needed."""
    found: list[tuple[T, msgspec.Raw]] = []
    decode = msgspec.json.Decoder(shape).decode
    async with aclosing(prefetched(kube.pages(query))) as pages:
        async for page in pages:
            if page.is_first:
                found.clear()
            found += [(decode(raw), raw) for raw in page.items or ()]
    return found
