"""Keeping a deployer from pruning what has no owner while a workload is recreated, and the step `settle`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from unstuck.changes.deciding import claim_names
from unstuck.changes.deciding.decision import ADDING_OR_DROPPING
from unstuck.changes.recreating import keeping, settling
from unstuck.changes.recreating.journal import RecreateJournal
from unstuck.changes.steps import Proposal, Run, Step, Write
from unstuck.kube import prune_marks
from unstuck.kube.client import Kube, each, unless
from unstuck.kube.objects import Json, annotations_of, contains, labels_of
from unstuck.kube.resources import CLAIM, VOLUME, Ref, Resource


def _may_keep(proposal: Proposal) -> bool:
    return keeping.is_argo_cds(proposal.live) or not proposal.changes.isdisjoint(ADDING_OR_DROPPING)


# These only leave things as they would be if nobody had pruned them.
_write = partial(Write, when=_may_keep, bookkeeping=True)
KEEP_CLAIMS = (_write("patch", CLAIM), _write("patch", VOLUME, for_moves=True))
BRING_BACK_CLAIMS = (*KEEP_CLAIMS, _write("create", CLAIM, for_moves=True), _write("delete", CLAIM, for_moves=True))


def note_if_needed(run: Run[Any]) -> None:
    """A claim that is mounted again may have been left behind by an earlier change. One that moves loses its record."""
    journal, wanted = run.journal, run.wanted
    differs = journal.pending.leaves or claim_names.left_by(run.live, wanted) or claim_names.left_by(wanted, run.live)
    inherited = run.interrupted and run.interrupted.keeps
    journal.keeps = bool(differs or journal.pending.moves or inherited or keeping.is_argo_cds(run.live))


@dataclass(frozen=True)
class Parts:
    """What a workload owns, and leaves without an owner when it is deleted."""

    resources: Sequence[Resource]
    of: Callable[[Kube, Json, Resource], Awaitable[list[Json]]]

    @property
    def writes(self) -> list[Write]:
        return [
            Write("patch", one, when=lambda it: keeping.is_argo_cds(it.live), bookkeeping=True)
            for one in self.resources
        ]

    async def mark(self, run: Run[Any]) -> None:
        """Argo CD may know the workload by any of its labels, and takes whatever else has that label for its own."""
        if keeping.is_argo_cds(run.live):
            run.journal.keeps, tracked = True, labels_of(run.live).items()
            await self._annotate(
                run, lambda part: prune_marks.to_mark(part) if tracked & labels_of(part).items() else {}
            )

    async def _annotate(self, run: Run[Any], notes_for: Callable[[Json], Json]) -> None:
        async def send(resource: Resource, part: Json) -> None:
            if not contains(annotations_of(part), notes := notes_for(part)):
                with unless(404, 409):  # it has gone, or has been replaced
                    await run.kube.patch(Ref.to(resource, part, unchanged=False), {"metadata": {"annotations": notes}})

        for resource in self.resources:
            await each(partial(send, resource), await self.of(run.kube, run.live, resource))

    async def _settle(self, run: Run[RecreateJournal]) -> None:
        run.live = await run.kube.get(run.ref) or run.journal.workload
        await self._annotate(run, prune_marks.to_unmark)
        await settling.settle(run.kube, run.inquiry.config, run.ref)

    def settle_step(self) -> Step[Any]:
        return Step(
            name="settle",
            applies=lambda journal: journal.keeps,
            act=self._settle,
            writes=(*BRING_BACK_CLAIMS, *self.writes),
            even_if_gone=True,
        )


async def _none(kube: Kube, workload: Json, resource: Resource) -> list[Json]:
    return []


NO_PARTS = Parts((), _none)
