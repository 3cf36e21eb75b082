"""Taking the steps of a table in order, from the one that the journal names."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from unstuck.audit.check import Right
from unstuck.changes import orders
from unstuck.changes.journal import Ending, Journal
from unstuck.changes.steps import CalledOff, ForEachReplica, Gone, J, Run, Step
from unstuck.errors import UnstuckError, Waiting
from unstuck.formats.stored import FINISH
from unstuck.kube.client import Kube
from unstuck.kube.resources import Resource
from unstuck.moves.state import Turn

Position = Journal | Turn  # whichever of the two records the current step of a table


class UndeclaredWrite(Exception):
    """A bug: the requester's rights and the chart's rules are derived from what the steps declare."""


def limited_to(step: Step[J], kube: Kube) -> Kube:
    declared = {write.access for write in step.writes}

    def permit(verb: str, resource: Resource, subresource: str) -> None:
        if (right := Right(resource, (verb,), subresource)) not in declared:
            raise UndeclaredWrite(f"the step {step.name} does not declare that it may {right}")

    return replace(kube, permit=permit)


async def take_first(step: Step[J], run: Run[J]) -> None:
    """The step that comes before the journal is stored."""
    run.kube = limited_to(step, run.kube)
    for action in (*step.needs, step.act):
        assert not isinstance(action, ForEachReplica), "a replica's state needs a stored journal"
        await action(run)


@dataclass(frozen=True)
class Walk(Generic[J]):
    run: Run[J]
    # Called before a step that may be interrupted acts. It raises if a newer change has taken over.
    offer_to_newer_change: Callable[[Step[J]], Awaitable[None]]

    async def through(self, steps: Sequence[Step[J]], position: Position) -> None:
        """Returns when the last step is done. Waiting is left to the caller."""
        journal = self.run.journal
        index = _index(steps, position.step) if position.step else self._next(steps, 0)
        while index < len(steps):
            try:
                await self._take(steps[index], position)
                index = self._next(steps, index + 1)
            except CalledOff as off:
                journal.end(off.ending, str(off))
                journal.postponed = off.postponed
                if isinstance(position, Turn):
                    position.called_off = True
                undoing = steps[_index(steps, position.step)].undone_by if position.step else None
                index = self._next(steps, _index(steps, undoing or FINISH))
            except Gone as gone:
                journal.end(Ending.DROPPED, str(gone))
                journal.postponed = False
                index = self._next(steps, index + 1)
                while index < len(steps) and not steps[index].even_if_gone:
                    index = self._next(steps, index + 1)

    def _next(self, steps: Sequence[Step[J]], start: int) -> int:
        return next((n for n in range(start, len(steps)) if steps[n].applies(self.run.journal)), len(steps))

    async def _take(self, step: Step[J], position: Position) -> None:
        run, journal = self.run, self.run.journal
        run.kube, run.resumed = limited_to(step, run.kube), position.step == step.name
        for condition in step.needs:
            await condition(run)
        if not run.resumed:
            position.step, journal.waiting, journal.phase = step.name, "", ""
            if position is journal:
                journal.queue = []
                journal.replicas = {} if isinstance(step.act, ForEachReplica) else journal.replicas
        await run.save()
        if isinstance(step.act, ForEachReplica):
            return await self._each_replica(step, step.act)
        if not step.interruptible:
            return await step.act(run)
        await self.offer_to_newer_change(step)
        if not step.can_be_left:  # or else it only waits, and may have nothing left to wait for
            await self._obey(step)
        try:
            return await step.act(run)
        except Waiting:
            await self._obey(step)
            raise

    async def _obey(self, step: Step[J]) -> None:
        run, journal = self.run, self.run.journal
        if orders.is_cancelled(run) and not (step.must_finish and await step.must_finish(run)):
            if journal.cause and not journal.postponed:
                raise CalledOff(journal.cause, journal.ending)
            raise CalledOff(
                f"it was cancelled at the step {step.name}. The {run.rules.noun} has its new spec, and Kubernetes "
                "finishes what it has begun. To go back, apply the old manifest"
            )
        if paused := orders.pause(run):
            raise paused

    async def _each_replica(self, step: Step[J], table: ForEachReplica[J]) -> None:
        run, journal = self.run, self.run.journal
        while True:
            # One that was scaled away half-way must still be seen to its end.
            name = next((name for name, state in journal.replicas.items() if state.is_under_way), None)
            if name is None:
                if any(state.called_off for state in journal.replicas.values()):
                    raise CalledOff(journal.cause, journal.ending, postponed=journal.postponed)
                done = {name for name, state in journal.replicas.items() if state.step == FINISH}
                journal.queue = [name for name in await table.replicas(run) if name not in done]
                if not journal.queue:
                    return
                await run.save()
                if step.interruptible:
                    await self.offer_to_newer_change(step)
                name = journal.queue[0]
            state = journal.replicas.setdefault(name, Turn())
            await replace(self, run=replace(run, replica=name)).through(table.steps, state)
            state.step = FINISH
            await run.save()


def _index(steps: Sequence[Step[J]], name: str) -> int:
    names = [*(step.name for step in steps), FINISH]
    if name not in names:
        raise UnstuckError(f"the journal is at the step {name}, which this release does not have, and is left as it is")
    return names.index(name)
