"""Finding the volumes that are on `Retain` for a workload's change, in case their PVCs are pruned."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from unstuck.formats import annotations, stored
from unstuck.formats.stored import Keeping, Kept, SetAside
from unstuck.kube.claims import volume_of
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import Json, digest, name_of, text_at, union
from unstuck.kube.resources import VOLUME, Ref


def label_for(workload: Ref) -> str:
    """The value of the labels `retained` and `renaming`."""
    return digest([workload.resource.kind, workload.namespace, workload.name])


@dataclass(frozen=True)
class KeptVolume:
    raw: Json
    record: SetAside
    kept: Kept

    @classmethod
    def of(cls, volume: Json) -> "KeptVolume | None":
        with suppress(stored.NewerFormat):
            if (record := stored.record_on(volume)) and record.kept:
                return cls(volume, record, record.kept)
        return None

    @property
    def claim(self) -> str:
        """The name of the PVC that has it, had it last, or is about to get it."""
        return text_at(self.raw, "spec", "claimRef", "name")


async def of_workload(kube: Kube, workload: Ref) -> list[KeptVolume]:
    found = await kube.select(Query(VOLUME, labels=f"{annotations.RETAINED}={label_for(workload)}"))
    return _within(workload.namespace, found)


async def named(kube: Kube, namespace: str, names: Iterable[str]) -> list[KeptVolume]:
    """Far cheaper than a list, for which the API server looks at every volume."""
    return _within(namespace, [await kube.get(Ref(VOLUME, "", name)) or {} for name in names])


def _within(namespace: str, volumes: list[Json]) -> list[KeptVolume]:
    """An administrator may have given a volume to another namespace since."""
    here = (one for one in volumes if text_at(one, "spec", "claimRef", "namespace") == namespace)
    return list(filter(None, map(KeptVolume.of, here)))


def with_pruned(claims: list[Json], volumes: Iterable[KeptVolume]) -> list[Json]:
    """Those of an open change that have gone are listed as they were, since their volumes can still be handed on."""
    there = {(name_of(claim), volume_of(claim)) for claim in claims}
    gone = (one for one in volumes if one.kept.state is Keeping.OPEN and (one.claim, name_of(one.raw)) not in there)
    as_it_was = (
        union(one.record.claim, {"metadata": {"name": one.claim}, "status": {"phase": "Bound"}}) for one in gone
    )
    return [*claims, *(claim for claim in as_it_was if name_of(claim) not in map(name_of, claims))]
