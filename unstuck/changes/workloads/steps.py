"""The steps that change the selector of a Deployment or a DaemonSet. docs/architecture.md says what each is for."""

from dataclasses import dataclass
from functools import partial

from unstuck.changes.deciding import messages
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.journal import Ending
from unstuck.changes.recreating import deployers, managers, moment, orphaning, preconditions, pruning
from unstuck.changes.recreating.creation import Creation
from unstuck.changes.recreating.deployers import HelmRelease
from unstuck.changes.recreating.journal import RecreateJournal
from unstuck.changes.steps import Step, Write
from unstuck.changes.workloads.controller import Controller, WorkloadRun, is_owned_by, parts_of
from unstuck.errors import Waiting
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json, is_deleting, is_observed, name_of, with_value
from unstuck.kube.resources import Resource


def table(resource: Resource, controller: Controller) -> tuple[Step[RecreateJournal], ...]:
    parts = pruning.Parts(controller.owns, lambda kube, live, owned: parts_of(kube, resource, live, owned))
    acts, patch = _Acts(controller, parts), Write("patch", resource, bookkeeping=True)
    patch_status = Write("patch", resource, "status", bookkeeping=True)
    return (
        Step(name="pending", act=acts.begin),
        Step(
            name="prepare",
            needs=(preconditions.exists, preconditions.is_still_pending),
            act=acts.wait_until_it_owns_all,
            writes=(patch_status,),
            undone_by="settle",
        ),
        Step(
            name="delete",
            needs=(acts.is_safe,),
            act=acts.delete,
            writes=(Write("delete", resource), patch_status, *parts.writes),
            undone_by="create",
        ),
        Step(
            name="create",
            applies=lambda journal: journal.deleted,
            act=acts.create,
            writes=(Write("create", resource), patch, *controller.writes),
        ),
        Step(
            name="adopt",
            applies=lambda journal: journal.deleted,
            needs=(preconditions.exists,),
            act=acts.adopt,
            writes=(patch, patch_status),
        ),
        parts.settle_step(),
        Step(
            name="pods",
            applies=lambda journal: journal.ending is Ending.APPLIED,
            needs=(preconditions.exists,),
            act=acts.wait_for_rollout,
            writes=(patch_status,),
            can_be_left=True,
            interruptible=True,
        ),
    )


@dataclass(frozen=True)
class _Acts:
    controller: Controller
    parts: pruning.Parts

    async def begin(self, run: WorkloadRun) -> None:
        release = await preconditions.still_asked_for(run)
        rolled_out = is_observed(run.live) and not self.controller.rollout(run.live)
        moment.wait_for_deployer(run, release, rolled_out=rolled_out, urgent=True)
        await self._safe_now(run, release)
        pruning.note_if_needed(run)

    async def _safe_now(self, run: WorkloadRun, release: HelmRelease | None) -> None:
        rulings, wanted = await preconditions.decide_again(run, Facts()), run.wanted
        deployers.wait_for_success(run, release)
        await self.controller.wait_until_at_rest(run)
        run.journal.summary = "; ".join(messages.outcome(wanted, ruling) for ruling in rulings)

    async def wait_until_it_owns_all(self, run: WorkloadRun) -> None:
        """What the controller is still adopting could end up owned by a workload that is gone, and be deleted."""
        await preconditions.wait_until_observed(run.kube, run.ref.resource, run.live)
        for resource in self.controller.owns:
            for part in await parts_of(run.kube, run.ref.resource, run.live, resource):
                if not is_deleting(part) and not is_owned_by(part, run.live):
                    raise Waiting(f"the {run.rules.noun} has not adopted the {resource.kind} {name_of(part)} yet")

    async def is_safe(self, run: WorkloadRun) -> None:
        """Every condition of the change once more, on the workload that is then deleted."""
        if not await preconditions.hold_at_the_delete(run, self._safe_now):
            return
        await self.wait_until_it_owns_all(run)
        await self.parts.mark(run)
        # The status of a large workload changes all the time, and no condition depends on it.
        if _without_status(newest := await run.kube.get(run.ref) or {}) == _without_status(run.live):
            run.live = newest
        run.journal.workload = run.live

    async def delete(self, run: WorkloadRun) -> None:
        history = partial(parts_of, run.kube, run.ref.resource, resource=self.controller.history)
        await orphaning.delete(run, history, step_before="prepare")
        await preconditions.is_still_pending(run)

    async def create(self, run: WorkloadRun) -> None:
        await Creation(run, self.controller.hand_over, entries_of(run.journal.workload)).create_or_give_way()

    async def adopt(self, run: WorkloadRun) -> None:
        if not run.journal.created_by_another:
            run.live = await managers.restore_after_create(run, entries_of(run.journal.workload), run.live)
        await self.wait_until_it_owns_all(run)

    async def wait_for_rollout(self, run: WorkloadRun) -> None:
        await preconditions.wait_until_observed(run.kube, run.ref.resource, run.live)
        if waiting := self.controller.rollout(run.live):
            raise waiting


def _without_status(workload: Json) -> Json:
    for path in (("status",), ("metadata", "resourceVersion"), ("metadata", "managedFields")):
        workload = with_value(workload, path, None)
    return workload
