"""Which claims of a namespace are due to leave a node or a zone, and which cannot. It does no I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.changes.statefulsets.rules.sources import Source, Sources
from unstuck.formats import annotations
from unstuck.kube.claims import CLASS_ANNOTATION, Claim, class_of, is_scaled_away, volume_of
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    annotations_of,
    claims_named_by,
    dig,
    is_deleting,
    labels_of,
    name_of,
)
from unstuck.kube.resources import CLAIM, STATEFUL_SET, Ref
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves.command.routes import NodeRoute
from unstuck.moves.transfers import Due, Transfer

_KEPT_IN_SPEC = ("accessModes", "resources", "volumeMode", "volumeAttributesClassName", "selector")


@dataclass(frozen=True)
class TiedSet:
    live: Json
    due: Due
    obstacles: list[str]  # whole sentences. With any, its move does not begin.

    @property
    def ref(self) -> Ref:
        return Ref(STATEFUL_SET, self.live["metadata"]["namespace"], name_of(self.live))

    @property
    def claims(self) -> list[Json]:
        return [one.claim for each in self.due.values() for one in each]


@dataclass(frozen=True)
class StrayClaim:
    """It is tied, and is from no StatefulSet's claim template."""

    ref: Ref
    mounted_by: tuple[str, ...]  # the StatefulSets whose pod template names it


def choose(
    route: NodeRoute, sets: Sequence[Json], claims: Sequence[Json], volumes: Mapping[str, Json], pods: Sequence[Json]
) -> tuple[list[TiedSet], list[StrayClaim]]:
    """`volumes` is by name, and needs to have only those that are out of the destination's reach."""
    lasting = ((one, volumes.get(volume_of(one))) for one in claims if _lasts(one))
    far = [one for one, volume in lasting if volume and route.is_out_of_reach(volume)]
    tying = {name_of(one) for one in far if route.ties(volumes[volume_of(one)])}
    tied = []
    for live in sets:
        theirs = due(live, far, volumes, "")
        chosen = {replica: each for replica, each in theirs.items() if any(one.name in tying for one in each)}
        if chosen:
            going = [one.claim for each in chosen.values() for one in each]
            found = [*_obstacles(route, live, going, far, volumes)]
            found += move_sources.obstacles(live, _own(live), going, pods)
            tied.append(TiedSet(live, chosen, list(dict.fromkeys(found))))
    left = tying - {name_of(claim) for one in tied for claim in one.claims}
    return tied, [
        StrayClaim(Ref.to(CLAIM, one), tuple(name_of(live) for live in sets if name_of(one) in _plain_claims(live)))
        for one in far
        if name_of(one) in left
    ]


def due(live: Json, claims: Sequence[Json], volumes: Collection[str], mark: str) -> Due:
    """The set's claims that are still on one of these volumes, from the lowest replica up."""
    found, templates = defaultdict(list), templates_by_name(live)
    for claim, name, replica in move_sources.pairs(live, _own(live), claims):
        if volume_of(claim) in volumes and _lasts(claim):
            found[replica].append(Transfer.of(claim, _as_it_is(claim, templates[name]), f"{name}-{replica}", mark))
    return dict(sorted(found.items(), key=lambda pair: (len(pair[0]), pair[0])))


def _own(live: Json) -> Sources:
    return {name: Source(template=name) for name in templates_by_name(live)}


def _lasts(claim: Json) -> bool:
    """One that a pod owns, as of an ephemeral volume, goes with that pod and so ties nothing."""
    is_passing = is_deleting(claim) or is_scaled_away(claim) or annotations.MOVE in labels_of(claim)
    return Claim.of(claim).bound and not is_passing


def _as_it_is(claim: Json, template: Json) -> Json:
    """A template for a claim like this one, whatever the set's own template has come to say.

    A provisioner may act on any annotation, so only those are passed on that the template would give a new claim.
    """
    spec = {key: claim["spec"][key] for key in _KEPT_IN_SPEC if key in claim["spec"]}
    spec["storageClassName"] = class_of(claim) or ""  # None would ask for the default class
    # A claim that has been moved before names its volume, and has lost its selector.
    if (selector := dig(template, "spec", "selector")) and (class_of(template) or "") == spec["storageClassName"]:
        spec.setdefault("selector", selector)
    wanted = annotations_of(template).keys() - {CLASS_ANNOTATION}
    notes = {key: value for key, value in annotations_of(claim).items() if key in wanted}
    return {"metadata": {"name": name_of(template), "labels": labels_of(claim), "annotations": notes}, "spec": spec}


def _plain_claims(live: Json) -> list[str]:
    """A claim template replaces a volume of the same name."""
    templates, listed = templates_by_name(live), dig(live, *TEMPLATE, "spec", "volumes") or ()
    return claims_named_by({"spec": {"volumes": [one for one in listed if one["name"] not in templates]}})


def _obstacles(
    route: NodeRoute, live: Json, going: Sequence[Json], far: Sequence[Json], volumes: Mapping[str, Json]
) -> Iterator[str]:
    for claim in going:
        if not route.can_be_read(volumes[volume_of(claim)]):
            yield f"The claim {name_of(claim)} cannot be read, because no Node that reaches its volume is ready."
    for name in sorted(set(_plain_claims(live)) & set(map(name_of, far))):
        yield f"Its pods also mount the claim {name}, which is not from a claim template and would stay behind."
