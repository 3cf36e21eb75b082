"""The steps of a StatefulSet's change. docs/architecture.md says what each is for."""

from collections.abc import Callable

from unstuck.changes.deciding import rewrite
from unstuck.changes.deciding.decision import Change
from unstuck.changes.recreating import preconditions, pruning
from unstuck.changes.statefulsets import (
    begin,
    claims,
    deletion,
    kept_claims,
    lost_pods,
    move_steps,
    ownership,
    recreate,
    replacement,
)
from unstuck.changes.statefulsets.journal import StatefulSetJournal
from unstuck.changes.steps import Proposal, Step, Write
from unstuck.formats.annotations import Accept, with_implied
from unstuck.kube.resources import CLAIM, POD, REVISION, STATEFUL_SET
from unstuck.kube.statefulset import deletes_claims
from unstuck.moves.steps import table


def _changes(*changes: Change) -> Callable[[Proposal], bool]:
    return lambda proposal: not proposal.changes.isdisjoint(changes)


def _may_remake_claims(proposal: Proposal) -> bool:
    return Change.STORAGE_CLASS in proposal.changes and Accept.RESTART_PODS in with_implied(proposal.accepted)


def _replaces_pods(proposal: Proposal) -> bool:
    """Under OnDelete a new selector needs no acceptance, and without one no pod is replaced for it."""
    for_selector = Change.SELECTOR in proposal.changes and Accept.RESTART_PODS in with_implied(proposal.accepted)
    return for_selector or _changes(Change.SERVICE_NAME, Change.ADD_CLAIM, Change.DROP_CLAIM)(proposal)


def _resizes_claims(proposal: Proposal) -> bool:
    lowers = Change.SHRINK in proposal.changes and Accept.NEW_CLAIMS_ONLY not in proposal.accepted
    return lowers or Change.GROW in proposal.changes


_PATCH_SET = Write("patch", STATEFUL_SET, bookkeeping=True)
_PATCH_STATUS = Write("patch", STATEFUL_SET, "status", bookkeeping=True)
_GROW_CLAIMS = Write("patch", CLAIM, when=_resizes_claims)
_CHANGE_RETENTION = (
    _PATCH_SET,
    _PATCH_STATUS,
    Write("patch", CLAIM, when=lambda proposal: deletes_claims(proposal.live)),
)
STORAGE: Step[StatefulSetJournal] = Step(
    name="storage",
    needs=(preconditions.exists,),
    act=claims.wait_for_storage,
    writes=(_GROW_CLAIMS, Write("patch", CLAIM, when=_changes(Change.ATTRIBUTES_CLASS))),
    undone_by="tidy",
    can_be_left=True,
    interruptible=True,
)

STEPS: tuple[Step[StatefulSetJournal], ...] = (
    Step(
        name="pending",
        act=begin.begin,
        writes=(_PATCH_STATUS, _GROW_CLAIMS),
    ),
    Step(
        name="keep",
        applies=lambda journal: journal.keeps,
        needs=(preconditions.exists, preconditions.is_still_pending),
        act=kept_claims.keep_and_take_back,
        writes=pruning.BRING_BACK_CLAIMS,
        undone_by="adopt",
    ),
    move_steps.STAGE,
    Step(
        name="protect",
        applies=lambda journal: not journal.only_moves,
        needs=(preconditions.exists, preconditions.is_still_pending),
        act=ownership.protect_claims,
        writes=_CHANGE_RETENTION,
        undone_by="adopt",
    ),
    Step(
        name="delete",
        applies=lambda journal: not journal.only_moves,
        needs=(deletion.is_safe,),
        act=deletion.delete,
        writes=(
            Write("delete", STATEFUL_SET),
            *_CHANGE_RETENTION,
            *table.CLAIMS,
            *pruning.KEEP_CLAIMS,
            *kept_claims.PARTS.writes,
        ),
        undone_by="create",
    ),
    Step(
        name="create",
        applies=lambda journal: journal.deleted,
        act=recreate.create,
        writes=(
            Write("create", STATEFUL_SET),
            *pruning.BRING_BACK_CLAIMS,
            _PATCH_SET,
            Write("patch", REVISION, bookkeeping=True),
            Write("patch", POD, when=_changes(Change.SELECTOR)),
        ),
    ),
    move_steps.WITHDRAW,
    Step(
        name="adopt",
        applies=lambda journal: not (journal.created_by_another or journal.only_moves),
        needs=(preconditions.exists,),
        act=recreate.adopt,
        # Where the admission plugin OwnerReferencesPermissionEnforcement is on, as on OpenShift, writing a PVC's
        # ownerReference counts as an update of the owner's finalizers.
        writes=(
            *_CHANGE_RETENTION,
            Write("update", STATEFUL_SET, "finalizers", bookkeeping=True),
            *table.DISCARD,
            *pruning.BRING_BACK_CLAIMS,
        ),
    ),
    Step(
        name="claims",
        applies=recreate.has_something_to_pass_on,
        needs=(preconditions.exists,),
        act=recreate.pass_on,
        writes=(_PATCH_STATUS, Write("patch", CLAIM, when=_changes(Change.CLAIM_METADATA, Change.ATTRIBUTES_CLASS))),
    ),
    move_steps.RENAME,
    Step(
        name="pods",
        applies=lambda journal: journal.work.restart,
        needs=(preconditions.exists, lost_pods.bring_back),
        act=replacement.replace,
        writes=(
            *lost_pods.WRITES,
            _PATCH_STATUS,
            Write("delete", CLAIM, when=_may_remake_claims),
            Write("patch", POD, when=_replaces_pods),
            Write("delete", POD, when=lambda proposal: _replaces_pods(proposal) or _may_remake_claims(proposal)),
        ),
        undone_by="tidy",
        interruptible=True,
        must_finish=replacement.stalls_the_controller,
        pauses_for=lambda newer: rewrite.deferred_path(newer) is not None,  # it asks for other pods than these
    ),
    move_steps.MOVE,
    STORAGE,
    move_steps.TIDY,
    kept_claims.PARTS.settle_step(),
)
