"""Reading the claims, volumes and journals by which the volumes that are set aside are judged."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from unstuck.audit.inputs.journals import JOURNAL_LABEL, JOURNALS
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES, PersistentVolumeClaim, Volume
from unstuck.audit.only_copy import Evidence
from unstuck.changes.journal_secret import BY_HAND_LABEL
from unstuck.formats import annotations
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.objects import Json
from unstuck.kube.resources import CLAIM, NAMESPACE, SECRET, VOLUME, Ref
from unstuck.moves.inventory import listed

Claims = dict[str, tuple[listed.ListedClaim, msgspec.Raw]]  # those of one namespace, by name
Journals = dict[str, set[tuple[str, str]]]  # by namespace, the kind and name of each one's object


class _Notes(listed.Excerpt):
    set_aside: str = msgspec.field(default="", name=annotations.SET_ASIDE)
    kept: str = msgspec.field(default="", name=annotations.KEPT)


class _Marks(listed.Excerpt):
    name: str
    annotations: _Notes = msgspec.field(default_factory=_Notes)


class _ListedVolume(listed.Excerpt):
    metadata: _Marks


@dataclass
class Volumes:
    set_aside: list[Volume] = field(default_factory=list)  # also those that a newer release has marked
    _all: dict[str, msgspec.Raw] = field(default_factory=dict)

    @classmethod
    async def read(cls, kube: Kube) -> "Volumes":
        """The first release put no label on what it set aside, so there is none to select by."""
        volumes = cls()
        for one, raw in await listed.of(kube, Query(VOLUME), _ListedVolume):
            name, notes = one.metadata.name, one.metadata.annotations
            volumes._all[name] = raw
            if (
                (notes.set_aside or notes.kept)
                and (volume := volumes.named(name))
                and (volume.aside or volume.newer_format)
            ):
                volumes.set_aside.append(volume)
        return volumes

    def named(self, name: str) -> Volume | None:
        return VOLUMES.compact(msgspec.json.decode(self._all[name])) if name in self._all else None


async def claims(kube: Kube, namespace: str) -> defaultdict[str, Claims]:
    """By namespace."""
    found: defaultdict[str, Claims] = defaultdict(dict)
    for one in await listed.of(kube, Query(CLAIM, namespace), listed.ListedClaim):
        found[one[0].metadata.namespace][one[0].metadata.name] = one
    return found


def journal_queries(install_namespace: str, namespace: str) -> tuple[Query, Query]:
    """For the auditor's, and for those of `unstuck move`."""
    return (
        Query(SECRET, install_namespace, JOURNAL_LABEL, metadata_only=True),
        Query(SECRET, namespace, BY_HAND_LABEL, metadata_only=True),
    )


async def journals(kube: Kube, install_namespace: str, namespace: str) -> Journals | None:
    """None if some may not be read."""

    async def secrets(query: Query) -> list[Json] | None:
        with unless(403):
            return await kube.select(query)
        with unless(403):
            if query.namespace and not await kube.get(Ref(NAMESPACE, "", query.namespace)):
                return []  # as when kube-unstuck is not installed
        return None

    ours, by_hand = await asyncio.gather(*map(secrets, journal_queries(install_namespace, namespace)))
    if ours is None or by_hand is None:
        return None
    found: Journals = {}
    for entry in filter(None, map(JOURNALS.compact, (*ours, *by_hand))):
        # Anybody may write one of `unstuck move`, so it counts only in its own namespace.
        if entry.namespace in (install_namespace, entry.workload_namespace):
            found.setdefault(entry.workload_namespace, set()).add((entry.kind, entry.workload_name))
    return found


def evidence(
    namespace: str, volume: Callable[[str], Volume | None], here: Claims, open_journals: Journals | None
) -> Evidence:
    def claim(name: str) -> PersistentVolumeClaim | None:
        return CLAIMS.compact(msgspec.json.decode(here[name][1])) if name in here else None

    return Evidence(
        volume,
        claim,
        naming={one.spec.volume_name: name for name, (one, _) in here.items()},
        marks={mark for one, _ in here.values() if (mark := one.metadata.labels.get(annotations.MOVE))},
        journals=None if open_journals is None else open_journals.get(namespace, ()),
    )
