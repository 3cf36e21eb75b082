"""Reading what is tied to a node or a zone, and which moves of `unstuck move` are open."""

from dataclasses import dataclass, field, replace

from unstuck.changes import overview
from unstuck.changes.journal import Journal
from unstuck.changes.journal_secret import JournalSecret
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.formats.annotations import Mode, mode_of
from unstuck.kube.claims import claims_used_by
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import Json, is_deleting, name_of, text_at
from unstuck.kube.resources import CLAIM, NAMESPACE, NODE, POD, STATEFUL_SET, VOLUME, Ref, Resource
from unstuck.moves.command import beginning, choosing, routes
from unstuck.moves.command.choosing import Tied
from unstuck.moves.command.routes import NodeRoute
from unstuck.moves.holders import users
from unstuck.moves.move import command_for
from unstuck.moves.state import Destination


@dataclass(frozen=True)
class Selection:
    """One set or plain claim, a namespace, or with neither the whole cluster."""

    namespace: str = ""
    name: str = ""
    resource: Resource = STATEFUL_SET

    @classmethod
    def of(cls, ref: Ref) -> "Selection":
        return cls(ref.namespace, ref.name, ref.resource)

    @property
    def ref(self) -> Ref:
        return Ref(self.resource, self.namespace, self.name)


@dataclass
class Ties:
    route: NodeRoute
    found: list[Tied] = field(default_factory=list)
    spared: dict[Ref, str] = field(default_factory=dict)  # why a set is moved only by somebody who names it


def destination_of(journal: Journal) -> Destination | None:
    return journal.moving.leaving.destination if journal.moving and journal.moving.leaving else None


async def check_exists(kube: Kube, selection: Selection) -> None:
    """Otherwise a misspelt name would look like a place with nothing tied to it."""
    if selection.name:
        await beginning.existing(kube, selection.ref)
    elif selection.namespace and not await kube.get(Ref(NAMESPACE, "", selection.namespace)):
        raise UnstuckError(f"the namespace {selection.namespace} does not exist")


async def open_moves(kube: Kube, selection: Selection, destination: Destination) -> list[Ref]:
    """Those with this destination. A set that was named must have no other."""
    if selection.name:
        journal = await JournalSecret.by_hand(kube, selection.ref).load()
        if journal and destination_of(journal) != destination:
            raise UnstuckError(f"{selection.ref} cannot be moved. {_is_open(selection.ref, journal)}")
        return [selection.ref] if journal else []
    holds = {}
    for one in await overview.moves_by_hand(kube, selection.namespace):
        ref = Ref(CLAIM if one.kind == CLAIM.kind else STATEFUL_SET, one.namespace, one.name)
        journal = None if one.step == overview.UNREADABLE else await JournalSecret.by_hand(kube, ref).load()
        if journal and destination_of(journal) == destination:
            holds[ref] = any(turn.held for turn in journal.replicas.values())
    # A command that was killed may have left a replica held, and that must not wait for the other sets.
    return sorted(holds, key=lambda ref: (not holds[ref], str(ref)))


async def survey(kube: Kube, config: Config, selection: Selection, destination: Destination) -> Ties:
    ties = Ties(route := NodeRoute(destination, await kube.select(Query(NODE))))

    def is_far(volume: Json) -> bool:
        return selection.namespace in ("", _namespace_of(volume)) and route.is_out_of_reach(volume)

    volumes = {name_of(one): one for one in await kube.select(Query(VOLUME), is_far)}
    for namespace in sorted({_namespace_of(one) for one in volumes.values() if route.ties(one)} - {""}):
        sets = await _sets(kube, replace(selection, namespace=namespace))
        claims = await kube.select(Query(CLAIM, namespace))
        pods = await kube.select(Query(POD, namespace), claims_used_by)
        tied = choosing.choose(route, sets, claims, volumes, pods, await users.templates(kube, namespace))
        tied = [narrowed for one in tied if (narrowed := _within(selection, one, sets))]
        its_namespace = await kube.get(Ref(NAMESPACE, "", namespace))
        for one in tied:
            busy = await _why_busy(kube, one, claims)
            ties.found.append(replace(one, obstacles=[busy]) if busy else one)
            if not selection.name and (why := _why_spared(config, its_namespace, one)):
                ties.spared[one.ref] = why
    return ties


def _within(selection: Selection, tied: Tied, sets: list[Json]) -> Tied | None:
    """A claim that is named takes along those that are mounted with it, and a set its plain claims."""
    by_name = {name_of(claim): claim for claim in tied.claims}
    if not selection.name or tied.ref == selection.ref:
        return tied
    if selection.resource == STATEFUL_SET:
        is_its = tied.resource == CLAIM and any(by_name.keys() & choosing.plain_claims(live) for live in sets)
        return tied if is_its else None
    if selection.name not in by_name:
        return None
    if tied.resource == STATEFUL_SET:
        raise UnstuckError(f"{selection.ref} is from a claim template, so move {tied.ref} in its place")
    return replace(tied, live=by_name[selection.name])


def _namespace_of(volume: Json) -> str:
    return text_at(volume, "spec", "claimRef", "namespace")


async def _sets(kube: Kube, selection: Selection) -> list[Json]:
    if selection.name and selection.resource == STATEFUL_SET:
        live = await kube.get(selection.ref)
        return [live] if live and not is_deleting(live) else []
    return await kube.select(Query(STATEFUL_SET, selection.namespace), lambda live: not is_deleting(live))


async def _why_busy(kube: Kube, tied: Tied, claims: list[Json]) -> str:
    try:
        for one in tied.claims if tied.resource == CLAIM else [tied.live]:
            ref = Ref(tied.resource, tied.ref.namespace, name_of(one))
            if journal := await JournalSecret.by_hand(kube, ref).load():
                return _is_open(ref, journal)
            beginning.check_is_at_rest(ref, one, claims)
    except UnstuckError as error:
        return str(error)
    return ""


def _is_open(ref: Ref, journal: Journal) -> str:
    otherwise = "to another class" if ref.resource == CLAIM else "to fit its claim templates"
    whither, again = routes.direction(to) if (to := destination_of(journal)) else otherwise, command_for(ref)
    return f"Its move {whither} is still open. Finish that ({again}), or give it up: {again} --cancel"


def _why_spared(config: Config, namespace: Json | None, tied: Tied) -> str:
    if config.excludes(tied.ref.namespace):
        return "Its namespace is in excludeNamespaces."
    for who, obj in (
        *(("It", one) for one in (tied.claims if tied.resource == CLAIM else [tied.live])),
        ("Its namespace", namespace),
    ):
        if mode_of(obj) is not Mode.FIX:
            return f"{who} is in mode {mode_of(obj)}, by the annotation {annotations.MODE}."
    return ""
