"""The steps of a StatefulSet's change. docs/architecture.md says what each is for."""

from unstuck_changes.statefulsets import begin, claims, conditions, deletion, ownership, recreate, replacement
from unstuck_changes.statefulsets.journal import StatefulSetJournal
from unstuck_changes.steps import Step, Write
from unstuck_core.kube.resources import CLAIM, POD, REVISION, STATEFUL_SET
from unstuck_core.sets import rewrite

_PATCH_SET = Write("patch", STATEFUL_SET)
_PATCH_STATUS = Write("patch", STATEFUL_SET, "status")
_CHANGE_RETENTION = (_PATCH_SET, _PATCH_STATUS, Write("patch", CLAIM))

STEPS: tuple[Step[StatefulSetJournal], ...] = (
    Step(
        name="pending",
        act=begin.begin,
        writes=(_PATCH_STATUS, Write("patch", CLAIM)),
    ),
    Step(
        name="protect",
        needs=(conditions.set_exists, conditions.is_still_pending),
        act=ownership.protect_claims,
        writes=_CHANGE_RETENTION,
        undone_by="adopt",
    ),
    Step(
        name="delete",
        needs=(deletion.is_safe,),
        act=deletion.delete,
        writes=(Write("delete", STATEFUL_SET), *_CHANGE_RETENTION),
        undone_by="create",
    ),
    Step(
        name="create",
        applies=lambda journal: journal.deleted,
        act=recreate.create,
        writes=(Write("create", STATEFUL_SET), _PATCH_SET, Write("patch", REVISION), Write("patch", POD)),
    ),
    Step(
        name="adopt",
        applies=lambda journal: not journal.created_by_another,
        needs=(conditions.set_exists,),
        act=recreate.adopt,
        writes=_CHANGE_RETENTION,
    ),
    Step(
        name="claims",
        needs=(conditions.set_exists,),
        act=recreate.pass_on,
        writes=(_PATCH_STATUS, Write("patch", CLAIM)),
    ),
    Step(
        name="pods",
        applies=lambda journal: journal.work.restart,
        needs=(conditions.set_exists,),
        act=replacement.replace,
        writes=(_PATCH_STATUS, Write("delete", CLAIM), Write("patch", POD), Write("delete", POD)),
        interruptible=True,
        pauses_for=lambda newer: rewrite.held_path(newer) is not None,  # it asks for other pods than these
    ),
    Step(
        name="storage",
        needs=(conditions.set_exists,),
        act=claims.wait_for_storage,
        writes=(Write("patch", CLAIM),),
        interruptible=True,
    ),
)
