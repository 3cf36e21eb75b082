"""The claims that a set's move takes its data from, and what in their namespace can stand in its way."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from unstuck.changes.deciding.decision import Change, Effect, Ruling
from unstuck.formats.annotations import Accept
from unstuck.kube.claims import is_block, origin_of, shared_with, volume_of
from unstuck.kube.objects import Json, is_deleting, name_of, namespace_of
from unstuck.kube.statefulset import ordinal_in, ordinals
from unstuck.text import kubectl, quoted


class Source(Struct, frozen=True, omit_defaults=True):
    """Where the data of a claim template comes from. Journals store it."""

    template: str = ""  # of the same name, unless it is renamed
    claim: str = ""  # or a plain claim
    to: str = ""  # the plain claim that the template's data goes back to, if it does


Sources = dict[str, Source]  # by claim template


def of(rulings: Sequence[Ruling]) -> Sources:
    sources = {}
    for ruling in (one for one in rulings if one.needs is Accept.MOVE_DATA):
        difference = ruling.difference
        name = difference.old if difference.change is Change.RENAME else difference.template
        to = difference.new if ruling.effect is Effect.HAND_BACK else ""
        sources[difference.template] = Source(claim=name) if ruling.from_plain_claim else Source(template=name, to=to)
    return sources


def pairs(live: Json, sources: Sources, claims: Sequence[Json]) -> Iterator[tuple[Json, str, str]]:
    """Each claim that exists, with the template that it is to belong to and the name of its replica."""
    for template, source in sources.items():
        for claim in claims:
            if source.claim:
                ordinal = ordinals(live).start if name_of(claim) == source.claim else None
            else:
                ordinal = ordinal_in(f"{source.template}-{name_of(live)}", name_of(claim))
            if ordinal is not None and (not source.to or ordinal == ordinals(live).start):
                yield claim, template, f"{name_of(live)}-{ordinal}"


def new_name(sources: Sources, template: str, replica: str) -> str:
    return sources[template].to or f"{template}-{replica}"


def obstacles(live: Json, sources: Sources, claims: Sequence[Json], pods: Sequence[Json]) -> Iterator[str]:
    by_name = {name_of(claim): claim for claim in claims}
    for source in sources.values():
        if source.claim and source.claim not in by_name:
            yield (
                f"The claim {quoted(source.claim)} no longer exists, so its data cannot be moved. If its volume "
                "was retained, create the claim for it again."
            )
    for claim, template, replica in pairs(live, sources, claims):
        source, origin, name = sources[template], origin_of(claim), new_name(sources, template, replica)
        for mounted in filter(None, (origin, source.to)):  # the latter is replaced
            for why in shared_with(mounted, (pod for pod in pods if name_of(pod) != replica)):
                yield f"The data cannot be moved, because {why}. Stop that pod first."
        if is_block(claim) and source.template in ("", template):
            yield f"The claim {origin} is a block volume, and has no files for kube-unstuck to move."
        taken = None if source.to else by_name.get(name)
        if taken and not is_deleting(taken) and volume_of(taken) != volume_of(claim):
            yield (
                f"The claim {origin} cannot be renamed, because a claim {name} exists already. If nobody needs that "
                f"one's data, delete it: {kubectl(namespace_of(live), 'delete', 'pvc', name)}"
            )
