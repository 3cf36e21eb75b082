"""Which claims of a namespace are due to leave a node or a zone, and which cannot. It does no I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from unstuck.changes.claims import rules as claim_rules
from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.changes.statefulsets.rules.sources import Source, Sources
from unstuck.formats import annotations
from unstuck.kube.claims import CLASS_ANNOTATION, Claim, claims_used_by, class_of, is_scaled_away, volume_of
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    annotations_of,
    claims_named_by,
    dig,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
)
from unstuck.kube.resources import CLAIM, STATEFUL_SET, Ref, Resource
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves.command.routes import NodeRoute
from unstuck.moves.holders import users
from unstuck.moves.transfers import Due, Transfer

_KEPT_IN_SPEC = ("accessModes", "resources", "volumeMode", "volumeAttributesClassName", "selector")


@dataclass(frozen=True)
class Tied:
    """A StatefulSet, or the first of the plain claims that pods mount together."""

    resource: Resource
    live: Json
    due: Due
    obstacles: list[str]  # whole sentences. With any, its move does not begin.

    @property
    def ref(self) -> Ref:
        return Ref(self.resource, namespace_of(self.live), name_of(self.live))

    @property
    def claims(self) -> list[Json]:
        return [one.claim for each in self.due.values() for one in each]


def choose(
    route: NodeRoute,
    sets: Sequence[Json],
    claims: Sequence[Json],
    volumes: Mapping[str, Json],
    pods: Sequence[Json],
    templates: Sequence[Json] = (),
) -> list[Tied]:
    """`volumes` is by name, and needs to have only those that are out of the destination's reach."""
    lasting = ((one, volumes.get(volume_of(one))) for one in claims if _lasts(one))
    far = [one for one, volume in lasting if volume and route.is_out_of_reach(volume)]
    tying = {name_of(one) for one in far if route.ties(volumes[volume_of(one)])}
    tied: list[Tied] = []
    of_sets: dict[str, Json] = {}
    for live in sets:
        theirs = due(live, far, volumes, "")
        of_sets |= {one.name: live for each in theirs.values() for one in each}
        chosen = {replica: each for replica, each in theirs.items() if any(one.name in tying for one in each)}
        if chosen:
            going = [one.claim for each in chosen.values() for one in each]
            found = [*_unreadable(route, going, volumes), *_staying(live, far)]
            found += move_sources.obstacles(live, _own(live), going, pods)
            tied.append(Tied(STATEFUL_SET, live, chosen, list(dict.fromkeys(found))))
    for group in _mounted_together([one for one in far if name_of(one) not in of_sets], [*pods, *templates]):
        if not tying.isdisjoint(names := set(map(name_of, group))):
            found = [*_unreadable(route, group, volumes), *obstacles_to_plain(group, pods)]
            found += [
                f"The StatefulSet {name_of(live)} mounts it beside claims from its templates, which would stay behind."
                for live in {name_of(live): live for live in of_sets.values()}.values()
                if names.intersection(plain_claims(live))
            ]
            transfers = [Transfer.of(one, one, name_of(one), "") for one in group]
            tied.append(Tied(CLAIM, group[0], {name_of(group[0]): transfers}, found))
    return tied


def _mounted_together(claims: Sequence[Json], pods: Sequence[Json]) -> list[list[Json]]:
    """They must all go to one Node, and at one time, or such a pod could start nowhere."""
    by_name = {name_of(one): one for one in claims}
    groups = {name: {name} for name in by_name}
    for pod in pods:
        joined = {other for name in claims_used_by(pod) & groups.keys() for other in groups[name]}
        groups |= dict.fromkeys(joined, joined)
    return [[by_name[name] for name in sorted(names)] for first, names in sorted(groups.items()) if first == min(names)]


def obstacles_to_plain(claims: Sequence[Json], pods: Sequence[Json]) -> Iterator[str]:
    for claim in claims:
        yield from claim_rules.why_immovable(claim)
    for pod in (pod for pod in pods if claims_used_by(pod).intersection(map(name_of, claims))):
        if why := users.why_irreplaceable(pod):
            yield why[0].upper() + why[1:]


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


def plain_claims(live: Json) -> list[str]:
    """A claim template replaces a volume of the same name."""
    templates, listed = templates_by_name(live), dig(live, *TEMPLATE, "spec", "volumes") or ()
    return claims_named_by({"spec": {"volumes": [one for one in listed if one["name"] not in templates]}})


def _unreadable(route: NodeRoute, going: Sequence[Json], volumes: Mapping[str, Json]) -> Iterator[str]:
    for claim in going:
        if not route.can_be_read(volumes[volume_of(claim)]):
            yield f"The claim {name_of(claim)} cannot be read, because no Node that reaches its volume is ready."


def _staying(live: Json, far: Sequence[Json]) -> Iterator[str]:
    for name in sorted(set(plain_claims(live)) & set(map(name_of, far))):
        yield f"Its pods also mount the claim {name}, which is not from a claim template and would stay behind."
