"""The step `pending`: decide on the change again, grow the PVCs, and wait for a good moment to recreate the set.

`helm --wait`, `kubectl rollout status` and their like fail if they look while the set does not exist. So the recreate
waits until the tool that deployed the change is done, unless that tool may itself be waiting for the change.
"""

import time

from unstuck_changes.statefulsets import claims, conditions, deployers, ownership, pods, work
from unstuck_changes.statefulsets.journal import SetRun
from unstuck_changes.steps import Waiting
from unstuck_core import helm_records
from unstuck_core.sets import rewrite, statefulset

_PATIENCE_SECONDS = 15 * 60
# Until the set is recreated its pods keep the old selector's labels, so a Service may have no endpoints, and we must
# not wait long. Helm 3's `--wait` looks at once and then every 2 s, so we act between its first two looks.
_HELD_LABELS_SECONDS = 0.7


async def begin(run: SetRun) -> None:
    attempt = run.attempt
    release = await conditions.still_asked(run, attempt.checked_release)
    attempt.checked_release = release.record if release else None

    async def wait_for_moment() -> None:
        if not run.interrupted:
            await _wait_for_first_roll(run)
        _wait_for_deployer(run, release)

    if attempt.urgent_writes_done:
        await wait_for_moment()
    to_grow = await conditions.claims_to_grow(run)
    rulings = await conditions.decide_again(run, to_grow)
    await claims.grow(run.kube, run.live, work.called_for(rulings), to_grow)  # at once: a full disk must not wait
    attempt.urgent_writes_done = True
    await wait_for_moment()
    if run.interrupted:
        run.journal.inherited = run.interrupted.work
    await conditions.safe_now(run, rulings, release)


async def _wait_for_first_roll(run: SetRun) -> None:
    """The delete would wait for it anyway. Waiting here gives the deployer its time after the roll, not during it."""
    kube, live, pending = run.kube, run.live, run.journal.pending
    wanted = rewrite.join(live, pending)
    if rewrite.held_path(pending) != statefulset.TEMPLATE_LABELS or not statefulset.is_parallel(wanted):
        return
    await ownership.wait_until_observed(kube, live)
    try:
        await pods.wait_for_turn(kube, live, wanted, await pods.pods_of(kube, live))
    except Waiting:
        run.attempt.last_seen_rolling = time.monotonic()
        raise


def _wait_for_deployer(run: SetRun, release: deployers.HelmRelease | None) -> None:
    live, attempt, pending, now = run.live, run.attempt, run.journal.pending, time.monotonic()
    timings = run.inquiry.config.timings
    no_rollout = pending.template is not None or attempt.last_seen_rolling
    while_held = timings.deployer_without_rollout if no_rollout else _HELD_LABELS_SECONDS
    since = attempt.last_seen_rolling or attempt.began
    if now - since >= (while_held if rewrite.held_path(pending) else _PATIENCE_SECONDS):
        return
    sees_argo = deployers.can_see_applications(run.snapshot)
    unseen = (deployers.is_installed_by_helm(live) and not release) or (
        deployers.is_synced_by_argo_cd(live, pending) and not sees_argo
    )
    busy = None
    if release and release.status in helm_records.PENDING:
        busy = f"the Helm release {release.name} is {release.status}"
    elif syncing := [one.name for one in deployers.applications_of(run.snapshot, live) if one.syncing]:
        busy = f"the Argo CD Application {syncing[0]} is syncing"
    elif unseen and not statefulset.is_rolled_out(live):
        busy = "the rollout is not finished, and the tool that deploys this set may be waiting for it"
    if busy:
        attempt.quiet_since = None
        raise Waiting(busy)
    attempt.quiet_since = attempt.quiet_since or now
    may_act_again = unseen or (release and release.status == "failed")
    if may_act_again and now - attempt.quiet_since < timings.deployer_aftermath:
        raise Waiting("the tool that deploys this set may not be done with it")
