"""What the steps of a move work with, and who has asked for it."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from unstuck.changes import progress
from unstuck.changes.journal import Ending, Journal
from unstuck.changes.steps import CalledOff, Run, Write
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.formats.annotations import By
from unstuck.kube.claims import StorageClasses, claims_used_by, class_of
from unstuck.kube.client import Kube, KubeError, Query
from unstuck.kube.objects import Json, is_deleting, name_of
from unstuck.kube.resources import CLAIM, NAMESPACE, POD, STORAGE_CLASS, Ref, Resource
from unstuck.moves.interfaces import Copier, Holder, Usage
from unstuck.moves.state import MoverSpec, Moving, SoFar, Turn, Way
from unstuck.moves.transfers import Due, Transfer
from unstuck.text import command, excerpt
from unstuck_mover.protocol import MoverReport

T = TypeVar("T")
HOLD_LOST = "something else has released its pod"


def failure(cause: str) -> CalledOff:
    return CalledOff(cause, Ending.REFUSED)


def argument_for(ref: Ref) -> str:
    """As `unstuck move` names a set or a plain claim. A chart often gives both one name."""
    return f"pvc/{ref.name}" if ref.resource == CLAIM else ref.name


def mark_of(ref: Ref, by: By = By.AUDITOR) -> str:
    return annotations.mark_for(argument_for(ref), by)


def command_for(ref: Ref) -> str:
    return command("unstuck", "move", "-n", ref.namespace, argument_for(ref))


async def always(run: Run[Any]) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Caller:
    by: By
    due: Callable[["Move"], Awaitable[Due]]
    holder: Callable[["Move"], Holder]
    writes: Sequence[Write]  # those that the holder makes beyond its pods
    copier: Callable[["Move"], Copier]
    is_still_wanted: Callable[[Run[Any]], Awaitable[None]] = always  # or it raises CalledOff
    why_pause: Callable[["Move"], str | None]
    give_way: Callable[["Move"], Exception]  # what is raised while the other caller is moving the same claims

    def action(self, act: Callable[["Move"], Awaitable[T]]) -> Callable[[Run[Any]], Awaitable[T]]:
        return lambda run: act(Move(run, self))


@dataclass(frozen=True)
class Move:
    run: Run[Any]
    caller: Caller

    @property
    def name(self) -> str:
        """Of the holder whose turn it is."""
        return self.run.replica

    @property
    def kube(self) -> Kube:
        return self.run.kube

    @property
    def namespace(self) -> str:
        return self.run.ref.namespace

    @property
    def state(self) -> Moving:
        journal: Journal = self.run.journal
        assert journal.moving
        return journal.moving

    @property
    def turn(self) -> Turn:
        journal: Journal = self.run.journal
        return journal.replicas[self.name]

    @property
    def way(self) -> Way:
        return self.state.ways.setdefault(self.name, Way(apart=self.state.leaving is not None))

    def unshared(self, due: Sequence[Transfer]) -> list[Transfer]:
        """Those that no mover can mount while their holder runs."""
        return [one for one in due if one.is_exclusive or self.way.cannot_share]

    @property
    def holder(self) -> Holder:
        return self.caller.holder(self)

    @property
    def copier(self) -> Copier:
        return self.caller.copier(self)

    @property
    def mark(self) -> str:
        """The label by which it finds what it has made and what it has changed, whatever its journal knows."""
        return mark_of(self.run.ref, self.caller.by)

    @property
    def again(self) -> str:
        return command_for(self.run.ref)

    def follow_config(self) -> None:
        """The journal may be from another release, or older than the config. `unstuck resume` has only the journal."""
        if self.run.cache is not None:
            config = self.run.inquiry.config
            self.state.mover, self.state.max_down = MoverSpec.of(config.mover), config.moves.max_down

    async def marked(self, resource: Resource, label: str = annotations.MOVE) -> list[Json]:
        return await self.kube.select(Query(resource, self.namespace, f"{label}={self.mark}"))

    async def get(self, resource: Resource, name: str) -> Json:
        """Empty if there is none."""
        return (name and await self.kube.get(Ref(resource, self.namespace if resource.namespaced else "", name))) or {}

    async def storage_class(self, claim: Json) -> Json:
        """The one that it asks for, by name or by default. Empty if there is no such object."""
        classes, wanted = await self.kube.select(Query(STORAGE_CLASS)), class_of(claim)
        name = StorageClasses.of(classes).default if wanted is None else wanted
        return next((one for one in classes if name_of(one) == name), {})

    async def create(self, resource: Resource, what: str, *candidates: Json, dry_run: bool = False) -> Json:
        """Creates the first that is admitted. If a quota or a policy refuses them all, the move fails."""
        state, cause = self.state, ""
        for candidate in candidates:
            try:
                made = await self.kube.create(resource, candidate, dry_run=dry_run)
            except KubeError as error:
                if error.transient or error.status in (401, 409):
                    raise
                cause = f"{what} cannot be created: {error}"
            else:
                state.refused_since = state.refused_since if dry_run else None
                return made
        # A quota counts what has just been deleted for a moment longer.
        state.refused_since = state.refused_since or time.time()
        if time.time() - state.refused_since >= self.run.inquiry.config.timings.retry:
            raise failure(cause)
        await self.run.save()
        raise Waiting(cause)

    async def other_pods(self) -> list[Json]:
        """Those that mount any claim, and are neither the holder's nor a move's."""
        holder, query = self.holder, Query(POD, self.namespace)
        return await self.kube.select(query, lambda pod: claims_used_by(pod) and not holder.includes(pod))

    async def is_namespace_going(self) -> bool:
        """Nothing can be created there any more, and our finalizers must not keep it."""
        return is_deleting(await self.get(NAMESPACE, self.namespace))

    def is_intact(self, usage: Usage) -> bool:
        """Whether the holder has not run since it was held."""
        return bool(usage.hold) and usage.hold == self.turn.held

    def require(self, report: MoverReport) -> None:
        if report.problem:
            raise failure(f"the data of {self.name} cannot be moved: {excerpt(report.problem, 600)}")

    async def let_go(self) -> None:
        await self.holder.release()
        await self.copier.stop()
        self.turn.held = ""
        if self.turn.so_far.let_back:
            await self.holder.let_back()
            self.turn.so_far.let_back = []

    async def start_over(self, why: str | Waiting) -> NoReturn:
        """The holder goes on with its old volumes until its turn comes again. What has been copied is kept."""
        turn = self.turn
        if turn.step:
            turn.so_far.starts_over = str(why)  # or after a crash, what follows would look like somebody else's doing
            await self.run.save()
            await self.let_go()
            was_down, turn.down_before = turn.down_since, turn.seconds_down(time.time())
            turn.step, turn.down_since, turn.so_far = "", None, SoFar()
            await self.run.save()
            if was_down:
                said = f"{self.name} was released before it had been moved, because {why}"
                await self.run.tell(progress.RELEASED, said)
        raise why if isinstance(why, Waiting) else Waiting(why)
