"""How a move by `unstuck move` differs from the auditor's. The set is as asked already, and only its claims are not."""

from dataclasses import replace
from typing import Any

from unstuck.changes.claims import move_caller as claims_caller
from unstuck.changes.claims.kind import CLAIMS
from unstuck.changes.kind import Kind
from unstuck.changes.statefulsets import move_caller
from unstuck.changes.statefulsets import steps as set_steps
from unstuck.changes.statefulsets.journal import StatefulSetJournal
from unstuck.changes.statefulsets.kind import STATEFUL_SETS
from unstuck.formats import stored
from unstuck.formats.annotations import By
from unstuck.kube.client import Query
from unstuck.kube.resources import CLAIM, STATEFUL_SET
from unstuck.moves.command import choosing
from unstuck.moves.holders import held_pods
from unstuck.moves.holders.claim import ClaimHolder
from unstuck.moves.holders.replica import ReplicaHolder
from unstuck.moves.move import Move, always, failure
from unstuck.moves.steps import staging, table, tidying
from unstuck.moves.transfers import Due


async def _due(move: Move) -> Due:
    if not (leaving := move.state.leaving):
        return await move_caller.AUDITOR.due(move)
    claims = await move.kube.select(Query(CLAIM, move.namespace))
    return choosing.due(move.run.live, claims, set(leaving.volumes), move.mark)


def _copies(journal: StatefulSetJournal) -> bool:
    return journal.work.copies or bool(journal.moving and journal.moving.leaving)


COMMAND = replace(
    move_caller.AUDITOR,
    by=By.COMMAND,
    due=_due,
    holder=lambda move: ReplicaHolder(move, on_held_pod=held_pods.sign_of_life),
    why_pause=lambda move: move_caller.NEWER_CHANGE if stored.pending_of(move.run.live) else None,
    give_way=lambda move: failure("the auditor is moving this set's data"),
)


async def _tidy(move: Move) -> None:
    await tidying.tidy(move)
    tidying.say_what_is_left(move)


_FOR_SETS = replace(
    STATEFUL_SETS,
    steps=(
        set_steps.STEPS[0],  # which is never taken, since the command writes the journal itself
        table.stage(COMMAND, staging.stage_all, undone_by="tidy"),
        table.move(COMMAND, _copies),
        set_steps.STORAGE,
        table.tidy(COMMAND, _tidy),
    ),
)


_ON_A_CLAIM = replace(
    claims_caller.AUDITOR,
    by=By.COMMAND,
    holder=lambda move: ClaimHolder(move, on_held_claim=held_pods.sign_of_life),
    is_still_wanted=always,
    why_pause=lambda move: "a change of the claim is pending" if stored.pending_of(move.run.live) else None,
    give_way=lambda move: failure("the auditor is moving this claim's data"),
)
_FOR_CLAIMS = replace(
    CLAIMS,
    steps=(
        CLAIMS.steps[0],
        table.stage(_ON_A_CLAIM, staging.stage_all, undone_by="tidy"),
        table.move(_ON_A_CLAIM, lambda journal: True),
        table.tidy(_ON_A_CLAIM, claims_caller.tidy),
    ),
)
KINDS: dict[str, Kind[Any]] = {STATEFUL_SET.kind: _FOR_SETS, CLAIM.kind: _FOR_CLAIMS}
