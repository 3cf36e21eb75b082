"""The step `delete`: delete the set, but not its pods and PVCs."""

from unstuck.changes.recreating import orphaning, preconditions
from unstuck.changes.statefulsets import conditions, kept_claims, ownership, pod_conditions, reservations
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.changes.statefulsets.move_caller import AUDITOR
from unstuck.changes.steps import CalledOff, read_workload
from unstuck.errors import Waiting
from unstuck.kube import set_pods
from unstuck.kube.objects import version_of
from unstuck.kube.resources import REVISION
from unstuck.moves.move import Move


async def is_safe(run: SetRun) -> None:
    """Every condition of the change once more, all on the one version of the set that is then deleted."""
    protected = version_of(run.live)  # empty unless `protect` has run just now
    if not await read_workload(run):
        if run.resumed:
            return  # an earlier try may have deleted it
        raise preconditions.deleted_by_another(run)
    await preconditions.is_still_pending(run)
    if version_of(run.live) != protected:
        await ownership.protect_claims(run)
    try:
        release = await preconditions.still_asked(run, None)
        rulings = await conditions.decide_again(run, await conditions.claims_to_resize(run))
        existing = await conditions.safe_now(run, rulings, release)
        await kept_claims.keep(run)
        await reservations.make(Move(run, AUDITOR), run.wanted)
    except (Waiting, CalledOff) as why:
        # It could take days, so the set gets its retention policy back, and the change is pending as before.
        raise CalledOff(str(why), postponed=True) from None
    pod_conditions.wait_until_owned(run.live, existing)
    await kept_claims.PARTS.mark(run)
    run.journal.workload = run.live


async def delete(run: SetRun) -> None:
    last = await orphaning.delete(run, lambda last: set_pods.parts_of(run.kube, last, REVISION), step_before="protect")
    ownership.note_policy(run.journal, last)
    await preconditions.is_still_pending(run)
