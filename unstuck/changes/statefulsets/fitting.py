"""Making a set's claims fit the templates that it has, as after a move that failed.

`unstuck move` does so itself. Whoever lacks the rights for that can ask the auditor, by a pending change that changes
no field. It is checked at admission like any other that moves data.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.changes.deciding import messages, rewrite
from unstuck.changes.deciding.decision import Change, Misfit
from unstuck.changes.journal import Ending
from unstuck.changes.statefulsets import move_caller
from unstuck.changes.statefulsets.journal import ClaimWork, SetRun, Work
from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.changes.statefulsets.rules.sources import Source
from unstuck.changes.steps import CalledOff
from unstuck.errors import UnstuckError
from unstuck.formats.annotations import Accept
from unstuck.formats.stored import Pending
from unstuck.kube.claims import Claim, claims_used_by, is_block, requested_size
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import Json, name_of, namespace_of, quantity, uid_of
from unstuck.kube.resources import POD
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves import transfers
from unstuck.moves.state import Moving
from unstuck.moves.transfers import Transfer

ALL_FIT = "every claim fits its template"
_CHANGE_FOR = {
    Misfit.CLASS: Change.STORAGE_CLASS,
    Misfit.MODES: Change.CLAIM_SPEC,
    Misfit.LARGER: Change.SHRINK,
    Misfit.SMALLER: Change.GROW,
}


class CannotFit(UnstuckError):
    pass


@dataclass(frozen=True)
class Fit:
    work: Work
    changes: list[str]
    summary: str


async def find(kube: Kube, live: Json) -> Fit | None:
    """None if every claim fits its template."""
    claims, classes = await move_caller.storage_in(kube, namespace_of(live))
    templates = templates_by_name(live)
    work = Work({name: ClaimWork(str(requested_size(one)), copies_for=[*Misfit]) for name, one in templates.items()})
    due = [one for each in move_caller.due(live, work, claims, classes, "", {}, renamed=True).values() for one in each]
    sources = {name: Source(template=name) for name in templates}
    to_grow = [
        claim
        for claim, name, _ in move_sources.pairs(live, sources, claims)
        if Claim.of(claim).bound and Claim.of(claim).size < quantity(requested_size(templates[name]))
        if name_of(claim) not in {one.name for one in due}
    ]
    if not (due or to_grow):
        return None
    pods = await kube.select(Query(POD, namespace_of(live)), claims_used_by)
    if found := [*_blocks(due), *move_sources.obstacles(live, sources, [one.claim for one in due], pods)]:
        raise CannotFit(" ".join(dict.fromkeys(found)))
    changes = {_CHANGE_FOR[misfit] for one in due for misfit in transfers.misfits(one.claim, one.template, classes)}
    said = ([one.name for one in due], "copied to new volumes"), (list(map(name_of, to_grow)), "grown")
    summary = "; ".join(f"{done}: {', '.join(names)}" for names, done in said if names)
    return Fit(work, sorted(map(str, {*changes, *([Change.GROW] if to_grow else ())})), summary)


def _blocks(due: list[Transfer]) -> Iterator[str]:
    for one in due:
        if is_block(one.template) and not is_block(one.claim):
            yield f"The template of {one.name} asks for a block volume, which takes no files."


def request_for(live: Json) -> Pending:
    moves = sorted(templates_by_name(live))
    return Pending(uid=uid_of(live), fields={}, changes=["fit-claims"], accepted=[str(Accept.MOVE_DATA)], moves=moves)


def is_asked_by(pending: Pending) -> bool:
    changes_nothing = not pending.fields and not rewrite.deferred_path(pending)
    return changes_nothing and bool(pending.moves) and Accept.MOVE_DATA in pending.accepted


async def begin(run: SetRun) -> None:
    if not run.inquiry.config.statefulsets.move_data:
        raise CalledOff(messages.MOVES_ARE_OFF, Ending.DROPPED)
    if run.interrupted:
        raise CalledOff("another change of the set is under way", Ending.DROPPED)
    try:
        fit = await find(run.kube, run.live) or Fit(Work(), [], ALL_FIT)
    except CannotFit as why:
        raise CalledOff(str(why), Ending.DROPPED) from None
    journal = run.journal
    journal.only_moves, journal.work, journal.summary = True, fit.work, fit.summary
    journal.moving = Moving.of(run.inquiry.config)
