"""The steps of a move, which `statefulsets/steps.py` puts in their places. docs/moves.md says what each is for."""

from dataclasses import replace
from functools import partial

from unstuck.changes.journal import Ending
from unstuck.changes.recreating import preconditions
from unstuck.changes.statefulsets import lost_pods
from unstuck.changes.statefulsets.journal import StatefulSetJournal
from unstuck.changes.steps import ForEachReplica, Proposal, Step, Write
from unstuck.formats.annotations import Accept
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, VOLUME
from unstuck.moves import copying, renaming, staging, swapping, tidying, turns

SetStep = Step[StatefulSetJournal]


def _is_accepted(proposal: Proposal) -> bool:
    return Accept.MOVE_DATA in proposal.accepted


def _moves(journal: StatefulSetJournal) -> bool:
    return journal.moving is not None


_write = partial(Write, when=_is_accepted, for_moves=True)
# Only the volumes of the namespace's own claims are touched, and somebody who may delete those can destroy them anyway.
_VOLUMES = _write("patch", VOLUME, bookkeeping=True)
_OBSERVE = Write("patch", STATEFUL_SET, "status", bookkeeping=True)
_CLAIMS = (_write("create", CLAIM), _write("patch", CLAIM), _write("delete", CLAIM), _VOLUMES)
_RELEASE = (_write("patch", POD), _write("delete", POD))
_PODS = (_write("create", POD), *_RELEASE)
_HOLD = (*_PODS, _write("create", POD, "eviction"), _OBSERVE)
RESERVE_NAMES = _CLAIMS
DISCARD_NEW_CLAIMS = (*_CLAIMS, _write("delete", POD))

STAGE = SetStep(
    name="stage",
    applies=lambda journal: _moves(journal) and bool(journal.pending.moves),
    needs=(preconditions.exists, preconditions.is_still_pending, copying.is_not_cancelled),
    act=staging.stage,
    writes=(*_CLAIMS, *_PODS, _OBSERVE),
    undone_by="withdraw",
)
STAGE_BY_HAND = replace(STAGE, needs=(preconditions.exists, copying.is_not_cancelled), undone_by="tidy")

WITHDRAW = SetStep(
    name="withdraw",
    applies=lambda journal: journal.ending is Ending.REFUSED and not journal.deleted,
    act=staging.withdraw,
    writes=(Write("patch", STATEFUL_SET, bookkeeping=True),),
)

RENAME = SetStep(
    name="rename",
    applies=_moves,
    act=ForEachReplica(
        renaming.replicas,
        (
            Step(
                name="stop",
                needs=(turns.read_set, lost_pods.bring_back, renaming.may_go_on),
                act=renaming.stop,
                writes=(*_HOLD, *lost_pods.WRITES),
                undone_by="restart",
            ),
            Step(name="rebind", act=renaming.rebind, writes=_CLAIMS),
            Step(
                name="restart",
                needs=(turns.read_set, lost_pods.bring_back),
                act=renaming.restart,
                writes=(*_RELEASE, _write("patch", CLAIM), *lost_pods.WRITES),
            ),
        ),
    ),
    writes=RESERVE_NAMES,
    undone_by="tidy",
    interruptible=True,
)

_before_the_swap = partial(SetStep, needs=(copying.may_go_on,), undone_by="release")
MOVE = SetStep(
    name="move",
    applies=lambda journal: journal.work.copies,
    act=ForEachReplica(
        copying.replicas,
        (
            _before_the_swap(name="copy", act=copying.copy, writes=(*_CLAIMS, *_PODS, _OBSERVE)),
            _before_the_swap(name="hold", act=copying.hold, writes=_HOLD),
            _before_the_swap(name="finish-copy", act=copying.finish, writes=_PODS),
            Step(
                name="swap", needs=(turns.read_set,), act=swapping.swap, writes=(*_CLAIMS, *_HOLD), undone_by="release"
            ),
            Step(name="release", needs=(turns.read_set,), act=turns.end, writes=(*_RELEASE, _write("patch", CLAIM))),
        ),
    ),
    undone_by="tidy",
    interruptible=True,
    pauses_for=lambda newer: True,
)

TIDY = SetStep(
    name="tidy",
    applies=_moves,
    needs=(turns.read_set,),
    act=tidying.tidy,
    writes=(*_CLAIMS, *_RELEASE),
    even_if_gone=True,
)
