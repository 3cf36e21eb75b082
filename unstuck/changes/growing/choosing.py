"""Which claims are meant by an object, and perhaps a name."""

from dataclasses import dataclass

from unstuck.changes.deciding import mounts
from unstuck.changes.statefulsets.rules.inquiry import claims_of
from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.formats.annotations import By
from unstuck.kube import selectors
from unstuck.kube.claims import requested_size
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    annotations_of,
    claims_named_by,
    controller_of,
    map_at,
    maps_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM, DAEMON_SET, DEPLOYMENT, JOB, POD, STATEFUL_SET, Ref, Resource
from unstuck.kube.statefulset import ordinal_in, templates_by_name
from unstuck.moves.move import mark_of
from unstuck.text import command, quoted

KINDS = (STATEFUL_SET, DEPLOYMENT, DAEMON_SET, JOB, POD, CLAIM)


@dataclass(frozen=True)
class Origin:
    """What claims are made from: a claim template, an ephemeral volume, or a plain claim's own manifest."""

    name: str
    resource: Resource
    owner: Json  # the object whose manifest has the size
    path: str  # and where in it
    template: Json

    @property
    def ref(self) -> Ref:
        return Ref.to(self.resource, self.owner, unchanged=False)

    @property
    def size(self) -> str:
        return str(requested_size(self.template))


@dataclass(frozen=True)
class Chosen:
    origin: Origin
    claims: list[Json]


async def choose(kube: Kube, ref: Ref, name: str | None) -> Chosen:
    if not (live := await kube.get(ref)):
        hint = "; for another kind, write deploy/NAME or pvc/NAME" if ref.resource == STATEFUL_SET else ""
        raise UnstuckError(f"{ref} does not exist. Check its name and its namespace{hint}.")
    templated = {one.name: one for one in _templated(ref.resource, live)}
    name = _the_one(ref, [*dict.fromkeys((*templated, *_named_by(ref.resource, live)))], name)
    if origin := templated.get(name):
        is_of_a_set = name in templates_by_name(live)
        claims = await claims_of(kube, live, [name]) if is_of_a_set else await _ephemeral_claims(kube, origin)
        if not claims:
            raise UnstuckError(f"{ref} has no claim from {quoted(name)} yet, so change the size in its manifest.")
        return Chosen(origin, sorted(claims, key=lambda one: (len(name_of(one)), name_of(one))))
    claim = live if ref.resource == CLAIM else await kube.get(Ref(CLAIM, ref.namespace, name))
    if not claim:
        raise UnstuckError(f"{ref} mounts the claim {quoted(name)}, which does not exist.")
    return Chosen(await _origin_of(kube, claim), [claim])


async def is_being_changed(kube: Kube, origin: Origin) -> bool:
    """As far as its namespace shows, since few may read the journals."""
    if annotations.PENDING in annotations_of(origin.owner):
        return True
    marks = ",".join(mark_of(origin.ref, by) for by in By)
    with unless(403):
        return bool(await kube.select(Query(CLAIM, origin.ref.namespace, f"{annotations.MOVE} in ({marks})")))
    return False


def _the_one(ref: Ref, names: list[str], asked: str | None) -> str:
    """Growing them all would spend storage that can never be given back on disks that are not full."""
    if not names:
        raise UnstuckError(f"{ref} mounts no claim, so there is nothing to grow.")
    if asked in names or (not asked and len(names) == 1):
        return asked or names[0]
    problem = f"has no claim or claim template {quoted(asked)}" if asked else "has several claims"
    choices = ", ".join(command("--claim", name) for name in names)
    raise UnstuckError(f"{ref} {problem}. Say which is to grow, with one of: {choices}")


def _templated(resource: Resource, live: Json) -> list[Origin]:
    found = [
        Origin(name, resource, live, f"spec.volumeClaimTemplates[{name}].spec.resources.requests.storage", template)
        for name, template in templates_by_name(live).items()
    ]
    volumes = ("spec", "volumes") if resource == POD else (*TEMPLATE, "spec", "volumes")
    for volume in maps_at(live, *volumes):
        name, template = text_at(volume, "name"), map_at(volume, "ephemeral", "volumeClaimTemplate")
        if template and name not in templates_by_name(live):
            path = f"{'.'.join(volumes)}[{name}].ephemeral.volumeClaimTemplate.spec.resources.requests.storage"
            found.append(Origin(name, resource, live, path, template))
    return found


def _named_by(resource: Resource, live: Json) -> list[str]:
    if resource == CLAIM:
        return [name_of(live)]
    return claims_named_by(live) if resource == POD else [*mounts.plain_claims(live).values()]


async def _ephemeral_claims(kube: Kube, origin: Origin) -> list[Json]:
    namespace, pods = origin.ref.namespace, [origin.owner]
    if origin.resource != POD:
        selector = selectors.as_text(map_at(origin.owner, "spec", "selector"))
        pods = await kube.select(Query(POD, namespace, selector, metadata_only=True))
    owners = {f"{name_of(pod)}-{origin.name}": uid_of(pod) for pod in pods}
    return await kube.select(
        Query(CLAIM, namespace),
        lambda one: (text_at(controller_of(one), "uid") or None) == owners.get(name_of(one), ""),
    )


async def _origin_of(kube: Kube, claim: Json) -> Origin:
    namespace, owner = namespace_of(claim), controller_of(claim) or {}
    with unless(403):
        for one in await kube.select(Query(STATEFUL_SET, namespace), templates_by_name):
            for origin in _templated(STATEFUL_SET, one):
                is_its_name = ordinal_in(f"{origin.name}-{name_of(one)}", name_of(claim)) is not None
                if is_its_name and origin.name in templates_by_name(one):
                    return origin
        if owner.get("kind") == POD.kind and (pod := await kube.get(Ref(POD, namespace, text_at(owner, "name")))):
            for origin in _templated(POD, pod):
                if f"{name_of(pod)}-{origin.name}" == name_of(claim):
                    return origin
    return Origin(name_of(claim), CLAIM, claim, "spec.resources.requests.storage", claim)
