"""Taking the inventory of a namespace, or of the cluster."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from unstuck.audit import freeing, only_copy
from unstuck.audit.inputs.storage import Volume
from unstuck.audit.only_copy import Assessment
from unstuck.changes import overview
from unstuck.changes.overview import Key, UnderWay
from unstuck.formats import annotations
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.objects import Json, byte_count
from unstuck.kube.resources import CLAIM, STATEFUL_SET, VOLUME, Resource
from unstuck.moves.holders.reopening import borrower_of
from unstuck.moves.inventory import listed, progress, storage
from unstuck.moves.inventory.progress import ClaimProgress
from unstuck.moves.inventory.storage import Claims, Volumes
from unstuck.moves.inventory.users import WORKLOADS, Ownership, Users

_bytes = lru_cache(maxsize=1024)(byte_count)


@dataclass(slots=True)
class ClaimRow:
    namespace: str
    name: str
    size: int
    storage_class: str
    phase: str
    volume: str
    use: Ownership
    move: ClaimProgress | None


@dataclass(frozen=True)
class VolumeRow:
    volume: Volume
    assessment: Assessment

    @property
    def is_being_freed(self) -> bool:
        return freeing.is_being_freed(self.volume)


@dataclass(repr=False)  # asyncio's runner makes the repr of what it returns, which would take half a second
class Inventory:
    claims: list[ClaimRow] = field(default_factory=list)
    staging: list[tuple[str, int]] = field(default_factory=list)  # the class and size of each volume being filled
    set_aside: list[VolumeRow] | None = None  # None if volumes may not be listed
    hidden: list[Resource] = field(default_factory=list)  # the workloads that may not be listed


def queries(install_namespace: str, namespace: str) -> list[Query]:
    """The lists that every inventory takes."""
    workloads = (Query(one, namespace) for one in WORKLOADS)
    return [Query(CLAIM, namespace), Query(VOLUME), *workloads, *storage.journal_queries(install_namespace, namespace)]


async def take(kube: Kube, install_namespace: str, namespace: str, storage_class: str | None) -> Inventory:
    inventory = Inventory()

    async def list_claims() -> tuple[dict[str, Claims], storage.Journals | None]:
        claims, users, journals = await asyncio.gather(
            storage.claims(kube, namespace),
            _users(kube, namespace, inventory.hidden),
            storage.journals(kube, install_namespace, namespace),
        )
        pending = dict(_with_pending_change(users, claims))
        recorded = await overview.open_records(kube, namespace)
        under_way, _ = await overview.changes_given(kube, install_namespace, namespace, pending, recorded)
        changes = {one.key: one for one in under_way}
        for _, here in sorted(claims.items()):
            _add_claims(inventory, here, users, changes, storage_class)
            await asyncio.sleep(0)  # the volumes may still be coming in
        return claims, journals

    (claims, journals), volumes = await asyncio.gather(list_claims(), _volumes(kube))
    if volumes:
        inventory.set_aside = judged(chosen(volumes.set_aside, namespace, storage_class), volumes, claims, journals)
    return inventory


def chosen(volumes: list[Volume], namespace: str, storage_class: str | None) -> list[Volume]:
    """By namespace and claim, and for one claim from the oldest on."""
    return sorted(
        (
            one
            for one in volumes
            if namespace in ("", one.claim_namespace) and storage_class in (None, one.storage_class)
        ),
        key=lambda one: (one.claim_namespace, *((one.aside.claim, one.aside.at) if one.aside else (one.claim, 0))),
    )


def judged(
    these: list[Volume], volumes: Volumes, claims: dict[str, Claims], journals: storage.Journals | None
) -> list[VolumeRow]:
    around = {
        namespace: storage.evidence(namespace, volumes.named, claims.get(namespace, {}), journals)
        for namespace in {one.claim_namespace for one in these}
    }
    return [VolumeRow(one, only_copy.judge(one, around[one.claim_namespace])) for one in these]


async def _volumes(kube: Kube) -> Volumes | None:
    with unless(403):
        return await Volumes.read(kube)
    return None


async def _users(kube: Kube, namespace: str, hidden: list[Resource]) -> Users:
    async def read(resource: Resource) -> list[listed.ListedWorkload] | None:
        with unless(403):
            return [one for one, _ in await listed.of(kube, Query(resource, namespace), listed.ListedWorkload)]
        return None

    users = Users()
    for resource, found in zip(WORKLOADS, await asyncio.gather(*map(read, WORKLOADS)), strict=True):
        hidden += [resource] if found is None else []
        for one in found or ():
            users.add(resource.kind, one)
    return users


def _with_pending_change(users: Users, claims: dict[str, Claims]) -> Iterator[tuple[Key, Json]]:
    plain = (one.metadata for here in claims.values() for one, _ in here.values())
    found = {STATEFUL_SET.kind: users.changing, CLAIM.kind: [one for one in plain if annotations.PENDING in one.labels]}
    for kind, each in found.items():
        for meta in each:
            yield (kind, meta.namespace, meta.name), {"kind": kind, "metadata": msgspec.to_builtins(meta)}


def _add_claims(
    inventory: Inventory, here: Claims, users: Users, changes: dict[Key, UnderWay], storage_class: str | None
) -> None:
    borrowers = {borrower_of(name) for name, (one, _) in here.items() if annotations.HELD in one.metadata.labels}
    for name, (claim, _) in here.items():
        meta = claim.metadata
        if name in borrowers or storage_class not in (None, claim.storage_class):
            continue
        if annotations.MOVE in meta.labels:
            if annotations.RENAMED_FROM not in meta.annotations:
                inventory.staging.append((claim.storage_class, _bytes(claim.size)))
                continue
            if claim.status.phase != "Bound":  # it only reserves a name
                continue
        use = users.of(meta)
        change = changes.get((CLAIM.kind, meta.namespace, name))
        if use.made_by and not change:
            change = changes.get((use.made_by.kind, meta.namespace, use.made_by.name))
        inventory.claims.append(
            ClaimRow(
                meta.namespace,
                name,
                _bytes(claim.size),
                claim.storage_class,
                "Terminating" if meta.deletion_timestamp else claim.status.phase,
                claim.spec.volume_name,
                use,
                progress.progress_of(name, change) if change else None,
            )
        )
