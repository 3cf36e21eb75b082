"""The steps that `move-data` adds to a set's change, which `steps.py` puts in their places."""

from unstuck.changes.journal import Ending
from unstuck.changes.recreating import preconditions
from unstuck.changes.statefulsets import lost_pods, move_caller, renaming, reservations
from unstuck.changes.statefulsets.journal import SetRun, StatefulSetJournal
from unstuck.changes.statefulsets.move_caller import AUDITOR
from unstuck.changes.steps import ForEachReplica, Step, Write
from unstuck.kube.resources import CLAIM, STATEFUL_SET
from unstuck.moves.move import Move
from unstuck.moves.steps import staging, table, tidying, turns


async def _stage(move: Move) -> None:
    run: SetRun = move.run
    await staging.wait_for_other_move(move)
    is_urgent = bool(run.journal.work.renames) and await renaming.wait_for_turn(move)
    if any(source.to for source in run.journal.work.renames.values()):
        await reservations.make(move, run.wanted)  # which finds out what the plain claim asks for
    due = await move_caller.due_in(move, renamed=False)
    await staging.make_room(move, due)
    if not is_urgent:
        await staging.wait_for_turn(move, due)
    await reservations.make(move, run.wanted)
    await staging.stage(move, due)


async def _tidy(move: Move) -> None:
    await tidying.tidy(move)
    await reservations.tidy(move)
    advice = f"Apply the old manifest, or try again with: {move.again}"
    tidying.say_what_is_left(move, f", but the set has the new templates. {advice}")


_act = AUDITOR.action
STAGE = table.stage(AUDITOR, _stage, preconditions.is_still_pending, undone_by="withdraw")
WITHDRAW: Step[StatefulSetJournal] = Step(
    name="withdraw",
    applies=lambda journal: journal.only_moves or (journal.ending is Ending.REFUSED and not journal.deleted),
    act=preconditions.withdraw,
    writes=(Write("patch", STATEFUL_SET, bookkeeping=True),),
)
RENAME: Step[StatefulSetJournal] = Step(
    name="rename",
    applies=lambda journal: journal.moving is not None,
    act=ForEachReplica(
        _act(renaming.replicas),
        (
            Step(
                name="stop",
                needs=(turns.read, lost_pods.bring_back, _act(renaming.may_go_on)),
                act=_act(renaming.stop),
                writes=(*table.HOLD, *AUDITOR.writes, *lost_pods.WRITES),
                undone_by="restart",
            ),
            Step(name="rebind", act=_act(renaming.rebind), writes=table.CLAIMS),
            Step(
                name="restart",
                needs=(turns.read, lost_pods.bring_back),
                act=_act(renaming.restart),
                writes=(*table.RELEASE, table.write("patch", CLAIM), *lost_pods.WRITES),
            ),
        ),
    ),
    writes=table.CLAIMS,
    undone_by="tidy",
    interruptible=True,
)
MOVE = table.move(AUDITOR, lambda journal: journal.work.copies)
TIDY = table.tidy(AUDITOR, _tidy)
