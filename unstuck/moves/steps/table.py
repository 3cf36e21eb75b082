"""The steps of a move, which a caller puts into a table of its own. docs/architecture.md says what each is for."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from unstuck.changes.recreating import preconditions
from unstuck.changes.steps import Action, ForEachReplica, Step, Write
from unstuck.formats.annotations import Accept
from unstuck.kube.resources import CLAIM, NETWORK_POLICY, POD, VOLUME
from unstuck.moves.move import Caller, Move
from unstuck.moves.steps import copying, queueing, staging, swapping, turns

write = partial(Write, when=lambda proposal: Accept.MOVE_DATA in proposal.accepted, for_moves=True)
# Only the volumes of the namespace's own claims are touched, and somebody who may delete those can destroy them anyway.
_VOLUMES = write("patch", VOLUME, bookkeeping=True)
CLAIMS = (write("create", CLAIM), write("patch", CLAIM), write("delete", CLAIM), _VOLUMES)
RELEASE = (write("patch", POD), write("delete", POD))
_PODS = (write("create", POD), *RELEASE)
# It selects only the two pods of a move between Nodes, and the move goes on without it if it is refused.
_MOVERS = (*_PODS, write("create", NETWORK_POLICY, bookkeeping=True))
HOLD = (*_PODS, write("create", POD, "eviction"))
DISCARD = (*CLAIMS, write("delete", POD))


def stage(caller: Caller, act: Callable[[Move], Awaitable[None]], *needs: Action[Any], undone_by: str) -> Step[Any]:
    return Step(
        name="stage",
        applies=lambda journal: journal.moving is not None and bool(journal.pending.moves),
        needs=(preconditions.exists, *needs, *map(caller.action, (copying.is_not_cancelled, staging.may_begin))),
        act=caller.action(act),
        writes=(*CLAIMS, *_MOVERS, *caller.writes),
        undone_by=undone_by,
    )


def move(caller: Caller, applies: Callable[[Any], bool]) -> Step[Any]:
    act, hold = caller.action, (*HOLD, *caller.writes)
    before_the_swap = partial(Step[Any], needs=(act(copying.may_go_on),), undone_by="release")
    turn = (
        before_the_swap(
            name="copy",
            needs=(act(copying.may_go_on), act(queueing.take_turn)),
            act=act(copying.copy),
            writes=(*CLAIMS, *_MOVERS, *caller.writes),
        ),
        before_the_swap(name="hold", act=act(copying.hold), writes=hold),
        before_the_swap(name="finish-copy", act=act(copying.finish), writes=(*_MOVERS, *caller.writes)),
        Step(name="swap", needs=(turns.read,), act=act(swapping.swap), writes=(*CLAIMS, *hold), undone_by="release"),
        Step(
            name="release",
            needs=(turns.read,),
            act=act(turns.end),
            writes=(*RELEASE, write("patch", CLAIM), *caller.writes),
        ),
    )
    return Step(
        name="move",
        applies=applies,
        act=ForEachReplica(act(copying.holders), turn),
        undone_by="tidy",
        interruptible=True,
        pauses_for=lambda newer: True,
    )


def tidy(caller: Caller, act: Callable[[Move], Awaitable[None]]) -> Step[Any]:
    return Step(
        name="tidy",
        applies=lambda journal: journal.moving is not None,
        needs=(turns.read,),
        act=caller.action(act),
        writes=(*CLAIMS, *RELEASE),
        even_if_gone=True,
    )
