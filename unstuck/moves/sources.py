"""The claims that a move takes its data from, and what in their namespace can stand in its way.

Where the data of a claim template comes from is written as `{template: {"template": name}}`, with the same name unless
it is renamed, or as `{template: {"claim": name}}` for a plain claim. The data of a template that goes back to a plain
claim is written as `{template: {"template": template, "to": name}}`.
"""

from collections.abc import Iterator, Sequence

from unstuck.changes.deciding.decision import Change, Effect, Ruling
from unstuck.formats import annotations
from unstuck.formats.annotations import Accept
from unstuck.kube.claims import is_block, origin_of, volume_of
from unstuck.kube.objects import Json, claims_named_by, has_finished, is_deleting, labels_of, name_of, namespace_of
from unstuck.kube.statefulset import ordinal_in, ordinals
from unstuck.text import kubectl, quoted


def of(rulings: Sequence[Ruling]) -> Json:
    sources = {}
    for ruling in (one for one in rulings if one.needs is Accept.MOVE_DATA):
        difference = ruling.difference
        name = difference.old if difference.change is Change.RENAME else difference.template
        sources[difference.template] = {"claim" if ruling.from_plain_claim else "template": name}
        if ruling.effect is Effect.HAND_BACK:
            sources[difference.template]["to"] = difference.new
    return sources


def pairs(live: Json, sources: Json, claims: Sequence[Json]) -> Iterator[tuple[Json, str, str]]:
    """Each claim that exists, with the template that it is to belong to and the name of its replica."""
    for template, source in sources.items():
        for claim in claims:
            if "claim" in source:
                ordinal = ordinals(live).start if name_of(claim) == source["claim"] else None
            else:
                ordinal = ordinal_in(f"{source['template']}-{name_of(live)}", name_of(claim))
            if ordinal is not None and ("to" not in source or ordinal == ordinals(live).start):
                yield claim, template, f"{name_of(live)}-{ordinal}"


def new_name(sources: Json, template: str, replica: str) -> str:
    return str(sources[template].get("to") or f"{template}-{replica}")


def claims_used_by(pod: Json) -> set[str]:
    """Those of a mover do not count."""
    return set() if annotations.MOVE in labels_of(pod) else set(claims_named_by(pod))


def other_users(claim: str, replica: str, pods: Sequence[Json]) -> Iterator[str]:
    for pod in pods:
        if name_of(pod) != replica and not has_finished(pod) and claim in claims_used_by(pod):
            yield f"the pod {name_of(pod)} mounts the claim {claim} too, and could write to it during the move"


def obstacles(live: Json, sources: Json, claims: Sequence[Json], pods: Sequence[Json]) -> Iterator[str]:
    by_name = {name_of(claim): claim for claim in claims}
    for source in sources.values():
        if "claim" in source and source["claim"] not in by_name:
            yield (
                f"The claim {quoted(source['claim'])} no longer exists, so its data cannot be moved. If its volume "
                "was retained, create the claim for it again."
            )
    for claim, template, replica in pairs(live, sources, claims):
        origin, name = origin_of(claim), new_name(sources, template, replica)
        for why in other_users(origin, replica, pods):
            yield f"The data cannot be moved, because {why}. Stop that pod first."
        if is_block(claim) and sources[template].get("template") in (None, template):
            yield f"The claim {origin} is a block volume, and has no files for kube-unstuck to move."
        taken = by_name.get(name)
        if "to" in sources[template]:  # which is replaced
            for why in other_users(name, replica, pods):
                yield f"The data cannot be moved, because {why}. Stop that pod first."
        elif taken and not is_deleting(taken) and volume_of(taken) != volume_of(claim):
            yield (
                f"The claim {origin} cannot be renamed, because a claim {name} exists already. If nobody needs that "
                f"one's data, delete it: {kubectl(namespace_of(live), 'delete', 'pvc', name)}"
            )
