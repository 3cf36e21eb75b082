"""The steps for an object that leaves nothing behind to be adopted: a Job, a Service, or a claim that never bound."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from unstuck.changes.deciding import messages
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.recreating import managers, moment, orphaning, preconditions
from unstuck.changes.recreating.creation import Creation
from unstuck.changes.recreating.deployers import HelmRelease
from unstuck.changes.steps import Run, Step, Write
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json
from unstuck.kube.resources import Resource


async def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Outright:
    resource: Resource
    wait_until_at_rest: Callable[[Run[Any]], Awaitable[None]] = _nothing
    # Gives the second object without what belongs only to the first, which it replaces.
    afresh: Callable[[Json, Json], Json] = lambda old, new: new

    def steps(self, applies: Callable[[Any], bool] = lambda journal: True) -> tuple[Step[Any], ...]:
        patch = Write("patch", self.resource, bookkeeping=True)
        return (
            # Until the journal has left this step, an object that is missing has been deleted by somebody else.
            Step(name="prepare", applies=applies, needs=(preconditions.exists,), act=_nothing),
            Step(
                name="delete",
                applies=applies,
                needs=(self._is_safe,),
                act=_delete,
                writes=(Write("delete", self.resource),),
                undone_by="create",
            ),
            Step(
                name="create",
                applies=lambda journal: journal.deleted,
                act=self._create,
                writes=(Write("create", self.resource), patch),
            ),
            Step(name="adopt", applies=lambda journal: journal.deleted, act=_give_fields_back, writes=(patch,)),
        )

    async def begin(self, run: Run[Any], release: HelmRelease | None) -> None:
        moment.let_deployer_pass(run, release)
        await self._safe_now(run, release)

    async def _safe_now(self, run: Run[Any], release: HelmRelease | None) -> None:
        await self.wait_until_at_rest(run)
        rulings = await preconditions.decide_again(run, Facts())
        run.journal.summary = messages.outcomes(rulings)

    async def _is_safe(self, run: Run[Any]) -> None:
        if await preconditions.hold_at_the_delete(run, self._safe_now):
            run.journal.workload = run.live

    async def _create(self, run: Run[Any]) -> None:
        old = run.journal.workload
        await Creation(run, _nothing, entries_of(old), partial(self.afresh, old)).create_or_give_way()


async def _delete(run: Run[Any]) -> None:
    run.live = await orphaning.until_gone(run, "Background", "prepare")
    run.journal.workload, run.journal.deleted = run.live, True
    await preconditions.is_still_pending(run)


async def _give_fields_back(run: Run[Any]) -> None:
    """A Job may have ended and been cleared away already, so it need not exist."""
    if not run.journal.created_by_another and (live := await run.kube.get(run.ref)):
        await managers.restore_after_create(run, entries_of(run.journal.workload), live)
