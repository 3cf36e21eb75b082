"""A plain claim's change as the caller of a move: which claims are due, and that they are held themselves."""

from unstuck.changes.claims.journal import ClaimRun
from unstuck.changes.recreating import preconditions
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.formats.annotations import By
from unstuck.kube import prune_marks
from unstuck.kube.claims import CLASS_ANNOTATION, class_of, is_of_the_binding, volume_of
from unstuck.kube.managed_fields import LAST_APPLIED
from unstuck.kube.objects import Json, annotations_of, dig, labels_of, name_of
from unstuck.kube.resources import CLAIM
from unstuck.moves.copiers.by_pods import ByPods
from unstuck.moves.holders import claim as claim_holder
from unstuck.moves.holders.claim import ClaimHolder
from unstuck.moves.move import Caller, Move
from unstuck.moves.steps import table, tidying, turns
from unstuck.moves.transfers import Due, Transfer


def template_for(wanted: Json) -> Json:
    """For its staging claim. A provisioner may act on any annotation, so those of the manifest are passed on."""

    def theirs(marks: Json) -> Json:
        left_out = (annotations.PREFIX, CLASS_ANNOTATION, LAST_APPLIED)
        return {key: value for key, value in marks.items() if not (key.startswith(left_out) or is_of_the_binding(key))}

    named = dig(wanted, "spec", "storageClassName")
    spec = wanted["spec"] | {"storageClassName": (class_of(wanted) or "") if named is None else named}
    marks = {"labels": theirs(labels_of(wanted)), "annotations": theirs(annotations_of(prune_marks.unmarked(wanted)))}
    return {"metadata": {"name": name_of(wanted), **marks}, "spec": spec}


async def _due(move: Move) -> Due:
    run, found = move.run, []
    for name, volume in move.state.claims.items():
        if volume_of(claim := await move.get(CLAIM, name)) == volume:
            wanted = run.rules.join(claim, run.journal.pending) if name == run.ref.name else claim
            found.append(claim_holder.as_mounted(move, Transfer.of(claim, template_for(wanted), name, move.mark)))
    return {run.ref.name: found} if found else {}


async def _is_still_wanted(run: ClaimRun) -> None:
    """The claim is as it was until its volume is exchanged, so Helm 3 sends nothing for a rollback in all that time."""
    await preconditions.is_still_pending(run)
    release = await preconditions.release_of(run)
    if release and release.record.uid != run.journal.release:
        await preconditions.is_in_release(run, release)
        run.journal.release = release.record.uid


def _give_way(move: Move) -> Waiting:
    return Waiting(f"somebody is moving this claim's data. If they have stopped, run: {move.again} --cancel")


AUDITOR = Caller(
    by=By.AUDITOR,
    due=_due,
    holder=ClaimHolder,
    writes=table.CLAIMS,
    copier=ByPods,
    is_still_wanted=_is_still_wanted,
    why_pause=turns.in_a_lower_mode,
    give_way=_give_way,
)


async def tidy(move: Move) -> None:
    await tidying.tidy(move)
    if move.run.journal.cause and move.state.began and not move.state.moved and move.run.live:
        move.run.journal.cause += ". The claim keeps its old volume"
