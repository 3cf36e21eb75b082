"""Plain claims, as the rest of kube-unstuck sees them, and the steps of their changes."""

from contextlib import suppress
from dataclasses import replace

from unstuck.audit.check import Right
from unstuck.audit.inputs.workloads import with_pending_change
from unstuck.changes.claims import inquiry, move_caller, rules
from unstuck.changes.claims.journal import ClaimJournal, ClaimRun
from unstuck.changes.claims.move_caller import AUDITOR
from unstuck.changes.deciding import messages
from unstuck.changes.deciding.decision import Change
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.journal import Ending
from unstuck.changes.kind import READ_FOR_ANY_KIND, READ_TO_MOVE, Kind
from unstuck.changes.recreating import deployers, moment, preconditions
from unstuck.changes.recreating.outright import Outright
from unstuck.changes.steps import CalledOff, Halt, Step, Write
from unstuck.formats import stored
from unstuck.kube.claims import CLASS_ANNOTATION, has_never_bound, is_of_the_binding, requested_size, volume_of
from unstuck.kube.objects import Json, annotations_of, dig, with_value
from unstuck.kube.resources import CLAIM, CRON_JOB, DEPLOYMENT, EVENT, POD, STATEFUL_SET, STORAGE_CLASS, VOLUME, Ref
from unstuck.kube.shapes import Malformed
from unstuck.moves.state import Moving
from unstuck.moves.steps import staging, table


async def _begin(run: ClaimRun) -> None:
    release = await preconditions.still_asked_for(run)
    if await _can_grow(run):
        run.journal.grows, run.journal.summary = True, f"it grows to {requested_size(run.wanted)} in place"
        return None
    if has_never_bound(run.live):
        return await _REMAKE.begin(run, release)
    moment.wait_for_deployer(run, release, rolled_out=True, urgent=False)
    rulings = await preconditions.decide_again(run, Facts())
    deployers.wait_for_success(run, release)
    run.journal.summary = messages.outcomes(rulings)
    run.journal.moving = Moving.of(run.inquiry.config)
    run.journal.moving.claims = {run.ref.name: volume_of(run.live)}
    return None


async def _can_grow(run: ClaimRun) -> bool:
    """The claim may have bound since admission, or its class may have come to allow expansion."""
    with suppress(Malformed):  # `decide_again` says so
        return run.rules.changes_in(run.live, run.journal.pending) == {Change.GROW} and await inquiry.expands(
            run.kube, run.live
        )
    return False


async def _grow(run: ClaimRun) -> None:
    if stored.pending_of(run.live) == run.journal.pending:
        patch = stored.NOT_PENDING | {"spec": run.wanted["spec"]}
        await run.kube.patch(Ref.to(CLAIM, run.live), patch)
    elif requested_size(run.live) != requested_size(run.wanted):
        raise CalledOff("it was cancelled or replaced before the claim had grown")


async def _stay_unbound(run: ClaimRun) -> None:
    if not has_never_bound(run.live):
        raise CalledOff("the claim has bound meanwhile", postponed=True)


async def _withdraw(run: ClaimRun) -> None:
    """Not if its author has taken it back, since they may have asked for the same again by now."""
    if run.journal.ending is Ending.REFUSED or run.halt() is Halt.CANCEL:
        await preconditions.withdraw(run)


def _afresh(old: Json, new: Json) -> Json:
    """The annotations would send it to the old class's provisioner, or to the Node that was chosen for that class."""
    is_named = dig(new, "spec", "storageClassName") != dig(old, "spec", "storageClassName")
    notes = annotations_of(new).items()
    kept = {
        key: value for key, value in notes if not (is_of_the_binding(key) or (is_named and key == CLASS_ANNOTATION))
    }
    return with_value(new, ("metadata", "annotations"), kept)


_REMAKE = Outright(CLAIM, _stay_unbound, _afresh)

CLAIMS = Kind(
    resource=CLAIM,
    rules=rules.RULES,
    section="claims",
    reads=(
        Right(CLAIM, ("get", "list", "watch")),
        *(Right(resource, ("list",)) for resource in (STORAGE_CLASS, STATEFUL_SET)),
        Right(VOLUME, ("get",)),
    ),
    reads_to_fix=READ_FOR_ANY_KIND,
    reads_to_move=(*(Right(resource, ("list",)) for resource in (POD, EVENT, DEPLOYMENT, CRON_JOB)), *READ_TO_MOVE),
    decide=rules.decide,
    read_fact=inquiry.read_fact,
    watched=with_pending_change(CLAIM),
    journal=ClaimJournal,
    steps=(
        Step(name="pending", act=_begin),
        Step(
            name="grow",
            applies=lambda journal: journal.grows,
            needs=(preconditions.exists,),
            act=_grow,
            writes=(Write("patch", CLAIM, bookkeeping=True),),
        ),
        *_REMAKE.steps(lambda journal: not (journal.moving or journal.grows)),
        table.stage(AUDITOR, staging.stage_all, undone_by="tidy"),
        # Its `pending` stays on the claim, and a newer one ends this move first.
        replace(table.move(AUDITOR, lambda journal: journal.moving is not None), interruptible=False),
        table.tidy(AUDITOR, move_caller.tidy),
        Step(
            name="withdraw",
            applies=lambda journal: journal.moving is not None and journal.ending is not Ending.APPLIED,
            act=_withdraw,
            writes=(Write("patch", CLAIM, bookkeeping=True),),
        ),
    ),
)
