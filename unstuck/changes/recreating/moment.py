"""Waiting for a good moment to recreate a workload.

`helm --wait`, `kubectl rollout status` and their like fail if they look while the workload does not exist. So the
recreate waits until the tool that deployed the change is done, unless that tool may itself be waiting for the change.
"""

import time

from unstuck.changes.deciding import rewrite
from unstuck.changes.recreating import deployers
from unstuck.changes.steps import J, Run
from unstuck.errors import Waiting
from unstuck.kube import helm_records

_PATIENCE_SECONDS = 15 * 60
# Until the recreate the pods keep the old selector's labels, so a Service may have no endpoints, and we must
# not wait long. Helm 3's `--wait` looks at once and then every 2 s, so we act between its first two looks.
_OLD_LABELS_SECONDS = 0.7


def let_deployer_pass(run: Run[J], release: deployers.HelmRelease | None) -> None:
    """For a change that the deployer may well be waiting for, as it does for a claim to bind or a Job to run."""
    is_under_way = release is not None and release.status in helm_records.PENDING
    if is_under_way and (left := run.attempt.began + _OLD_LABELS_SECONDS - time.monotonic()) > 0:
        raise Waiting("a Helm release is under way", within=left)


def wait_for_deployer(run: Run[J], release: deployers.HelmRelease | None, *, rolled_out: bool, urgent: bool) -> None:
    """`urgent` if only a new selector is waiting, and no roll has gone before that the deployer must see to its end."""
    live, attempt, pending, now = run.live, run.attempt, run.journal.pending, time.monotonic()
    timings = run.inquiry.config.timings
    if_deferred = _OLD_LABELS_SECONDS if urgent else timings.deployer_without_rollout
    since = attempt.last_seen_rolling or attempt.began
    if now - since >= (if_deferred if rewrite.deferred_path(pending) else _PATIENCE_SECONDS):
        return
    sees_argo = deployers.can_see_applications(run.cache)
    unseen = (deployers.is_installed_by_helm(live) and not release) or (
        deployers.is_synced_by_argo_cd(live, pending) and not sees_argo
    )
    busy = None
    if release and release.status in helm_records.PENDING:
        busy = f"the Helm release {release.name} is {release.status}"
    elif syncing := [
        one.name
        for one in deployers.applications_of(run.cache, run.ref.resource, live)
        if one.syncing or one.sync_requested
    ]:
        busy = f"the Argo CD Application {syncing[0]} is syncing"
    elif unseen and not rolled_out:
        busy = f"the rollout is not finished, and the tool that deploys this {run.rules.noun} may be waiting for it"
    if busy:
        attempt.quiet_since = None
        raise Waiting(busy)
    attempt.quiet_since = attempt.quiet_since or now
    may_act_again = unseen or (release and release.status == "failed")
    if may_act_again and now - attempt.quiet_since < timings.deployer_aftermath:
        raise Waiting(f"the tool that deploys this {run.rules.noun} may not be done with it")
