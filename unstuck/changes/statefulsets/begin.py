"""The step `pending`: decide on the change again, grow the PVCs, and wait for a good moment to recreate the set."""

import time

from unstuck.changes.deciding import rewrite
from unstuck.changes.recreating import moment, preconditions, pruning
from unstuck.changes.statefulsets import claims, conditions, fitting, ownership, pod_conditions, work
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.errors import Waiting
from unstuck.kube import set_pods, statefulset
from unstuck.kube.objects import TEMPLATE_LABELS
from unstuck.moves.state import Moving


async def begin(run: SetRun) -> None:
    attempt = run.attempt
    release = await preconditions.still_asked_for(run)
    if fitting.is_asked_by(run.journal.pending):
        return await fitting.begin(run)

    async def wait_for_moment() -> None:
        if not run.interrupted:
            await _wait_for_first_roll(run)
        urgent = run.journal.pending.template is None and not attempt.last_seen_rolling
        moment.wait_for_deployer(run, release, rolled_out=statefulset.is_rolled_out(run.live), urgent=urgent)

    if attempt.urgent_writes_done:
        await wait_for_moment()
    to_resize = await conditions.claims_to_resize(run)
    rulings = await conditions.decide_again(run, to_resize)
    await claims.grow(run.kube, run.live, work.called_for(rulings), to_resize)  # at once: a full disk must not wait
    attempt.urgent_writes_done = True
    await wait_for_moment()
    if run.interrupted:
        run.journal.inherited = run.interrupted.work
    await conditions.safe_now(run, rulings, release)
    if run.journal.pending.moves or (run.interrupted and run.interrupted.moving):
        run.journal.moving = Moving.of(run.inquiry.config)
        run.journal.moving.ticket = run.interrupted.ticket if run.interrupted else None
    return pruning.note_if_needed(run)


async def _wait_for_first_roll(run: SetRun) -> None:
    """The delete would wait for it anyway. Waiting here gives the deployer its time after the roll, not during it."""
    kube, live, pending = run.kube, run.live, run.journal.pending
    wanted = run.wanted
    if rewrite.deferred_path(pending) != TEMPLATE_LABELS or not statefulset.is_parallel(wanted):
        return
    await ownership.wait_until_observed(kube, live)
    try:
        await pod_conditions.wait_for_turn(kube, live, wanted, await set_pods.pods_of(kube, live))
    except Waiting:
        run.attempt.last_seen_rolling = time.monotonic()
        raise
