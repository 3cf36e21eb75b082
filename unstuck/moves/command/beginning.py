"""Beginning the move that `unstuck move` makes."""

import time
from collections.abc import Sequence

from unstuck.changes.claims import inquiry as claim_inquiry
from unstuck.changes.claims.journal import ClaimJournal
from unstuck.changes.deciding.decision import Change
from unstuck.changes.journal import Journal
from unstuck.changes.statefulsets import fitting
from unstuck.changes.statefulsets.journal import StatefulSetJournal, Work
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Accept
from unstuck.kube.claims import (
    Claim,
    class_of,
    volume_of,
)
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.managed_fields import manifest_names
from unstuck.kube.objects import TEMPLATE, Json, is_deleting, labels_of, maps_at, name_of, uid_of
from unstuck.kube.resources import CLAIM, DEPLOYMENT, STATEFUL_SET, Ref
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves.command import caller, choosing, routes
from unstuck.moves.command.choosing import Tied
from unstuck.moves.command.routes import NodeRoute
from unstuck.moves.holders import users
from unstuck.moves.move import mark_of
from unstuck.moves.state import Leaving, MoverSpec, Moving
from unstuck.moves.volumes import pins
from unstuck.text import command, quoted


async def mover_settings(kube: Kube, config: Config, image: str | None, install_namespace: str) -> MoverSpec:
    """With no image given, in a flag or in the config, it is that of kube-unstuck's own pods if there are any."""
    if not image and "image" not in config.mover.model_fields_set:
        with unless(403):
            for ours in await kube.select(Query(DEPLOYMENT, install_namespace, "app.kubernetes.io/name=kube-unstuck")):
                image = maps_at(ours, *TEMPLATE, "spec", "containers")[0]["image"]
    return MoverSpec.of(config.mover.model_copy(update={"image": image or config.mover.image}))


async def existing(kube: Kube, ref: Ref) -> Json:
    if not (live := await kube.get(ref)) or (is_deleting(live) and not pins.is_pinned(live)):
        raise UnstuckError(f"{ref} does not exist")
    return live


def check_is_at_rest(ref: Ref, live: Json, claims: Sequence[Json]) -> None:
    theirs = mark_of(ref)
    if stored.pending_of(live) or any(labels_of(one).get(annotations.MOVE) == theirs for one in claims):
        wait = command("unstuck", "status", "-n", ref.namespace, "--wait")
        raise UnstuckError(f"{ref} has a change under way. Let that end first: {wait}")


def journal_to_leave(tied: Tied, route: NodeRoute, mover: MoverSpec, to_class: str | None) -> Journal:
    """It asks for no other work, so a claim that differs from its template stays so."""
    leaving = Leaving(route.destination, route.terms, list(map(volume_of, tied.claims)))
    summary = f"moved {routes.direction(route.destination)}: {', '.join(map(name_of, tied.claims))}"
    changes = list(routes.flags_of(route.destination))
    moving = Moving(mover, by_hand=True, leaving=leaving)
    if tied.ref.resource == STATEFUL_SET:
        return _journal(tied.live, changes, summary, Work(), moving)
    moving.claims = {name_of(claim): volume_of(claim) for claim in tied.claims}
    return _journal_of_a_claim(tied.live, changes, summary, moving, to_class)


async def journal_to_change_class(kube: Kube, ref: Ref, mover: MoverSpec, to_class: str | None) -> Journal | None:
    """None if the claim has that class."""
    live = await existing(kube, ref)
    if to_class in (None, class_of(live)):
        return None
    check_is_at_rest(ref, live, await kube.select(Query(CLAIM, ref.namespace)))
    pods = await users.of(kube, ref.namespace, [ref.name])
    if not Claim.of(live).bound:
        raise UnstuckError(f"{ref} is not bound, so it has no data to move")
    if found := [*await claim_inquiry.hindrances(kube, live), *choosing.obstacles_to_plain([live], pods)]:
        raise UnstuckError(f"{ref} cannot be moved. {' '.join(found)}")
    moving = Moving(mover, by_hand=True, claims={ref.name: volume_of(live)})
    return _journal_of_a_claim(live, [], "copied to a new volume", moving, to_class)


def _journal_of_a_claim(live: Json, changes: list[str], summary: str, moving: Moving, to_class: str | None) -> Journal:
    pending = stored.Pending(uid=uid_of(live), fields={}, changes=changes, base=str(time.time()), moves=[name_of(live)])
    if to_class not in (None, class_of(live)):
        if manifest_names(live, "storageClassName"):
            raise UnstuckError(
                f"the manifest of {Ref.to(CLAIM, live)} names its class, and its next apply would ask for that again. "
                f"Change the class there, with the annotation {annotations.ACCEPT}={Accept.MOVE_DATA}"
            )
        pending.fields, pending.changes = {"storageClassName": to_class}, [*changes, str(Change.STORAGE_CLASS)]
        summary += f", in the class {quoted(to_class or '')}"
    first = caller.KINDS[CLAIM.kind].steps[1].name
    return ClaimJournal(step=first, workload=live, pending=pending, uid=uid_of(live), summary=summary, moving=moving)


async def journal_to_fit(kube: Kube, ref: Ref, mover: MoverSpec) -> StatefulSetJournal | None:
    """None if every claim fits its template."""
    live = await existing(kube, ref)
    check_is_at_rest(ref, live, await kube.select(Query(CLAIM, ref.namespace)))
    if not (fit := await fitting.find(kube, live)):
        return None
    return _journal(live, fit.changes, fit.summary, fit.work, Moving(mover, by_hand=True))


def _journal(live: Json, changes: list[str], summary: str, work: Work, moving: Moving) -> StatefulSetJournal:
    pending = stored.Pending(uid=uid_of(live), fields={}, changes=changes, base=str(time.time()))
    pending.moves, first = sorted(templates_by_name(live)), caller.KINDS[STATEFUL_SET.kind].steps[1].name
    return StatefulSetJournal(
        step=first, workload=live, pending=pending, uid=uid_of(live), summary=summary, work=work, moving=moving
    )
