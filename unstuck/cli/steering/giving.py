"""Annotating the objects with an order, and seeing that their changes obey."""

import asyncio
import time
from dataclasses import dataclass
from enum import StrEnum

from unstuck.changes import orders
from unstuck.changes.deciding import acceptance
from unstuck.changes.deciding.decision import Change
from unstuck.changes.overview import UNREADABLE, Key, UnderWay, WorkloadRow
from unstuck.cli import options
from unstuck.cli.following import Following
from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import By
from unstuck.history.record import CHANGE, ChangeRecord, Phase
from unstuck.kube.client import Kube, each, unless
from unstuck.kube.objects import Json, contains, union, with_annotation
from unstuck.kube.resources import Ref
from unstuck.moves.command import running
from unstuck.moves.move import command_for
from unstuck.text import command as command_line

_MISSING_SECONDS = 10  # an object is away for a moment while it is recreated
_POLL_SECONDS = 0.1
_POLLS_FOR_A_COMMAND = 1.5


class Order(StrEnum):
    PAUSE = "pause"
    CONTINUE = "continue"
    CANCEL = "cancel"


class Reaction(StrEnum):
    PAUSED = "paused"
    CONTINUED = "continued"
    CANCELLED = "cancelled"
    ENDED = "ended"  # before the order could take effect
    UNCONFIRMED = "unconfirmed"
    REFUSED = "refused"


@dataclass(frozen=True)
class OrderResult(WorkloadRow):
    outcome: Reaction
    message: str


@dataclass
class Steering:
    order: Order
    target: options.Target
    following: Following
    timeout: float

    @property
    def kube(self) -> Kube:
        return self.following.kube

    async def give(self, changes: list[UnderWay]) -> list[OrderResult]:
        """The queue comes first, so that none of it takes a place that the others are leaving."""
        refusals: dict[Key, str] = {}

        async def annotate(one: UnderWay) -> None:
            try:
                await self._annotate(one)
            except UnstuckError as error:
                refusals[one.key] = str(error)

        await each(annotate, sorted(changes, key=lambda one: not one.position))
        given = {one.key: one for one in changes if one.key not in refusals}

        def late(now: list[UnderWay]) -> list[UnderWay]:
            return [one for one in now if one.key in given and not self._has_obeyed(given[one.key], one)]

        if self.order is Order.CANCEL and any(one.by is By.COMMAND for one in given.values()):
            patience = _POLLS_FOR_A_COMMAND * self.target.config.timings.poll
            for one in late(await self.following.until(lambda now: not late(now), patience)):
                if one.by is By.COMMAND:  # nobody is running it
                    await running.give_up(self.kube, self.target.config, one.ref)
        now = {one.key: one for one in await self.following.until(lambda now: not late(now), self.timeout)}
        return [
            OrderResult(*one.key, Reaction.REFUSED, refusals[one.key])
            if one.key in refusals
            else OrderResult(*one.key, *await self._outcome(one, now.get(one.key)))
            for one in changes
        ]

    async def _annotate(self, change: UnderWay) -> None:
        if change.step == UNREADABLE:
            raise UnstuckError(change.waiting)
        deadline = time.monotonic() + _MISSING_SECONDS
        while time.monotonic() < deadline:
            with unless(404, 409):
                if live := await self.kube.get(change.ref):
                    if not contains(live, patch := self._patch(change, live)):
                        await self.kube.patch(Ref.to(change.ref.resource, live), patch)
                    return
            await asyncio.sleep(_POLL_SECONDS)
        raise UnstuckError(f"it is missing at the step {change.step}, or keeps changing. {change.waiting}".strip())

    def _patch(self, change: UnderWay, live: Json) -> Json:
        if self.order is Order.PAUSE:
            return with_annotation({}, annotations.PAUSED, "true")
        if self.order is Order.CONTINUE:
            return orders.NONE
        pending = stored.pending_of(live)
        patch = union(orders.NONE, acceptance.taking_back(live, pending) if pending else {})
        return with_annotation(patch, annotations.CANCEL, change.record)

    def _has_obeyed(self, before: UnderWay, now: UnderWay) -> bool:
        if self.order is Order.CANCEL:
            return now.record != before.record or now.waiting.startswith(orders.HALF_WAY)
        return (now.phase is Phase.PAUSED) == (self.order is Order.PAUSE)

    async def _outcome(self, before: UnderWay, now: UnderWay | None) -> tuple[Reaction, str]:
        if now and not self._has_obeyed(before, now):
            status = command_line("unstuck", "status", "-n", now.namespace)
            why = f"it is asked to {self.order}, and is still at the step {now.step}"
            if now.by is By.COMMAND:
                return Reaction.UNCONFIRMED, f"{why}. If nobody is running its command, run: {command_for(now.ref)}"
            return Reaction.UNCONFIRMED, f"{why}. It will as soon as an auditor gets to it. See: {status}"
        if self.order is Order.CONTINUE:
            return Reaction.CONTINUED, "it goes on"
        if now and (self.order is Order.PAUSE or now.record == before.record):
            return Reaction.PAUSED, now.waiting
        if not now:
            await self._take_orders_off(before.ref)
        return await self._end_of(before)

    async def _take_orders_off(self, ref: Ref) -> None:
        """They may have come after the auditor's last look."""
        with unless(404, 409):
            if (live := await self.kube.get(ref)) and not contains(live, orders.NONE):
                await self.kube.patch(Ref.to(ref.resource, live), orders.NONE)

    async def _end_of(self, change: UnderWay) -> tuple[Reaction, str]:
        record = None
        with unless(403):
            record = ChangeRecord.of(await self.kube.get(Ref(CHANGE, change.namespace, change.record)) or {})
        if record and record.status.phase is Phase.SUCCEEDED:
            return Reaction.ENDED, "it was too late, and the change has been made. To go back, apply the old manifest"
        said = record.status.message if record and record.status.phase.has_ended else ""
        if self.order is Order.PAUSE:
            return Reaction.ENDED, f"it has ended. {said}".strip()
        sentences = [said.removeprefix("the change was not made: ") or "it was taken back"]
        if Change.GROW in change.changes:
            sentences.append("Claims that have begun to grow keep their new size")
        if change.by is By.AUDITOR and "old manifest" not in said:
            sentences.append("Take it out of the manifest too, or the next apply or sync asks for it again")
        return Reaction.CANCELLED, ". ".join(sentences)
