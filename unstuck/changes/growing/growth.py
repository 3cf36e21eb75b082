"""The whole of `unstuck grow`: check, ask, wait, and record how it has ended."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from unstuck.changes.deciding.decision import Change
from unstuck.changes.growing import asking, choosing, edits
from unstuck.changes.growing.choosing import Chosen, Origin
from unstuck.changes.statefulsets import resizing
from unstuck.errors import UnstuckError
from unstuck.formats.annotations import GROWN_FROM
from unstuck.history import writing
from unstuck.history.record import Type
from unstuck.kube import expansion
from unstuck.kube.claims import Claim, requested_size
from unstuck.kube.client import Kube, KubeError, Query, unless
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    condition_of,
    controller_of,
    has_finished,
    name_of,
    namespace_of,
    quantity,
    text_at,
)
from unstuck.kube.resources import CLAIM, POD, Ref
from unstuck.text import some_of

_CAPACITY = ("status", "capacity", "storage")
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 2


class Expansion(StrEnum):
    GROWN = "grown"
    LARGE_ENOUGH = "large-enough"  # it was, before we came
    ON_NEXT_MOUNT = "on-next-mount"  # the volume has grown, and no pod is there for its file system to follow
    GROWING = "growing"
    BLOCKED = "blocked"  # Kubernetes keeps trying
    REFUSED = "refused"  # by the driver, for good
    SKIPPED = "skipped"

    @property
    def is_done(self) -> bool:
        return self in (Expansion.GROWN, Expansion.LARGE_ENOUGH, Expansion.ON_NEXT_MOUNT)


@dataclass(frozen=True)
class ClaimGrowth:
    name: str
    had: str
    has: str
    state: Expansion
    why: str = ""


@dataclass(frozen=True)
class Growth:
    ref: Ref
    size: str
    claims: list[ClaimGrowth]
    edit: edits.ManifestEdit | None
    warnings: list[str]

    @property
    def is_done(self) -> bool:
        return all(one.state.is_done for one in self.claims)


async def grow(
    kube: Kube, ref: Ref, name: str | None, size: str, timeout: float, show: Callable[[str], None]
) -> Growth:
    """It is safe to repeat, and then only waits. `show` is told what it waits for."""
    chosen = await choosing.choose(kube, ref, name)
    origin = chosen.origin
    due = [claim for claim in chosen.claims if await asking.is_due(kube, claim, size)]
    if not due:
        _refuse_if_pointless(ref, chosen.claims, size)
    await asking.check(kube, origin, due, size)
    warnings = []
    if await choosing.is_being_changed(kube, origin):
        warnings.append(
            f"a change of {origin.ref} is under way. If it moves data, the new volumes may get the size in its "
            f"manifest, so deploy {size} now, or cancel it."
        )
    failure = "it was interrupted before the volumes had grown"
    try:
        await _ask_all(kube, chosen, due, size)
        claims = await _wait(kube, chosen.claims, size, timeout, show)
        failure = some_of([f"{one.name}: {one.why}" for one in claims if not one.state.is_done])
    except UnstuckError as error:
        failure = str(error)
        raise
    finally:
        if due:
            summary = f"{some_of([f'{name_of(one)} from {text_at(one, *_CAPACITY)}' for one in due])} to {size}"
            await writing.note(kube, ref, Type.GROW, f"grow {summary}", failure=failure, changes=[str(Change.GROW)])
    edit = edits.of(origin, size) if _is_behind(origin, size, has_asked=bool(due)) else None
    return Growth(ref, size, claims, edit, warnings)


def _is_behind(origin: Origin, size: str, *, has_asked: bool) -> bool:
    """Whether its manifest may have less. That of a plain claim cannot be seen, and may lag behind an earlier run."""
    if origin.resource != CLAIM:
        return quantity(origin.size) < quantity(size)
    return has_asked or (GROWN_FROM in annotations_of(origin.owner) and quantity(origin.size) == quantity(size))


def _refuse_if_pointless(ref: Ref, claims: Sequence[Json], size: str) -> None:
    """Whoever has a full disk must not be told that all is well."""
    usable = [Claim.of(claim) for claim in claims if not asking.why_not_now(claim)]
    if not usable:
        raise UnstuckError(f"{Ref.to(CLAIM, claims[0])} cannot grow: {asking.why_not_now(claims[0])}.")
    if all(one.size > quantity(size) for one in usable):
        least = min(usable, key=lambda one: one.size)
        claim = next(one for one in claims if name_of(one) == least.name)
        has = f"asks for {requested_size(claim)}" if least.capacity else f"has {text_at(claim, *_CAPACITY)}"
        raise UnstuckError(
            f"{ref}: the claim {least.name} {has} already, and grow never shrinks one. "
            "Give the whole size that it is to have."
        )


async def _ask_all(kube: Kube, chosen: Chosen, due: Sequence[Json], size: str) -> None:
    for number, claim in enumerate(due):
        try:
            await asking.ask(kube, chosen.origin, claim, size)
        except KubeError as error:
            so_far = f" These are growing: {some_of([*map(name_of, due[:number])])}." if number else ""
            raise UnstuckError(
                f"{Ref.to(CLAIM, claim)} cannot grow to {size}: {error}\nCure that, and run this again.{so_far}"
            ) from None
    for claim in chosen.claims:  # also those of a run that was interrupted
        await asking.disown_size(kube, claim)


async def _wait(
    kube: Kube, claims: Sequence[Json], size: str, timeout: float, show: Callable[[str], None]
) -> list[ClaimGrowth]:
    began, open_claims = time.monotonic(), {name_of(claim): claim for claim in claims}
    found: dict[str, ClaimGrowth] = {}
    while True:
        waits = []
        for name, before in list(open_claims.items()):
            live = await kube.get(Ref.to(CLAIM, before)) or {}
            state, why = await _state_of(kube, before, live, size)
            found[name] = ClaimGrowth(name, text_at(before, *_CAPACITY), text_at(live, *_CAPACITY), state, why)
            if state in (Expansion.GROWING, Expansion.BLOCKED):
                waits.append(resizing.shortfall(live, size, why))
            else:
                del open_claims[name]
        waited = time.monotonic() - began
        if not waits or waited >= timeout:
            return list(found.values())
        show("\n".join(waits))
        await asyncio.sleep(min(max(_SHORTEST_PAUSE, waited / 10), _LONGEST_PAUSE, timeout - waited))


async def _state_of(kube: Kube, before: Json, live: Json, size: str) -> tuple[Expansion, str]:
    if quantity(text_at(before, *_CAPACITY)) >= quantity(size):
        return Expansion.LARGE_ENOUGH, ""
    if quantity(text_at(live, *_CAPACITY)) >= quantity(size):
        return Expansion.GROWN, ""
    if why := asking.why_not_now(live) if live else "it has been deleted":
        return Expansion.SKIPPED, why
    if quantity(requested_size(live)) < quantity(size):
        return Expansion.SKIPPED, f"it has just bound or been changed, and asks for {requested_size(live)}"
    why, blocked = await resizing.state_of(kube, live)
    if expansion.is_given_up(live):
        return Expansion.REFUSED, why
    if _awaits_a_node(live, size) and not await _is_mounted(kube, live):
        return Expansion.ON_NEXT_MOUNT, ""
    return Expansion.BLOCKED if blocked else Expansion.GROWING, why


def _awaits_a_node(claim: Json, size: str) -> bool:
    """The condition can be left from a smaller growth, which the driver has yet to follow up."""
    allocated = text_at(claim, "status", "allocatedResources", "storage") or size
    return bool(condition_of(claim, expansion.ON_THE_NODE)) and quantity(allocated) >= quantity(size)


async def _is_mounted(kube: Kube, claim: Json) -> bool:
    def mounts_it(pod: Json) -> bool:
        is_its_own = text_at(controller_of(claim), "uid") == text_at(pod, "metadata", "uid")
        return not has_finished(pod) and (is_its_own or name_of(claim) in claims_named_by(pod))

    with unless(403):
        return bool(await kube.select(Query(POD, namespace_of(claim)), mounts_it))
    return True
