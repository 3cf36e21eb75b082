"""Before the journal: decide the wish again, grow the claims, and wait for a good moment."""

import time
from dataclasses import dataclass, field

from unstuck_changes import progress
from unstuck_changes.journal import Journal, Step, Waiting, Work
from unstuck_changes.statefulsets import claims, deployers, ownership, pods, work
from unstuck_changes.statefulsets.conditions import Conditions, Unwanted
from unstuck_core import annotations, helm_records, stored
from unstuck_core.audit.snapshot import Snapshot
from unstuck_core.kube import events
from unstuck_core.kube.client import Kube
from unstuck_core.kube.resources import STATEFUL_SET, Ref
from unstuck_core.objects import Json, uid_of
from unstuck_core.sets import rewrite, statefulset

_PATIENCE_SECONDS = 15 * 60
# With labels held, Services may be without endpoints. Helm 3 looks at once and then every 2 s: aim between the two.
_HELD_LABELS_SECONDS = 0.7


@dataclass
class Attempt:
    """What is remembered between tries at one wish."""

    pending: stored.Pending
    began: float = field(default_factory=time.monotonic)
    grown: bool = False
    checked_release: Ref | None = None
    quiet_since: float | None = None
    last_seen_rolling: float | None = None


@dataclass(frozen=True)
class Beginning:
    kube: Kube
    conditions: Conditions
    snapshot: Snapshot

    async def journal_for(self, live: Json, attempt: Attempt, interrupted: Journal | None) -> Journal | None:
        """None if the wish was dropped instead."""
        try:
            return await self._journal_for(live, attempt, interrupted)
        except Unwanted as unwanted:
            await self._drop(live, attempt.pending, unwanted)
            return None

    async def _journal_for(self, live: Json, attempt: Attempt, interrupted: Journal | None) -> Journal:
        pending = attempt.pending
        release = await self.conditions.still_asked(live, pending, attempt.checked_release)
        attempt.checked_release = release.record if release else None

        async def wait_for_moment() -> None:
            if not interrupted:
                await self._wait_for_first_roll(live, attempt)
            self._wait_for_deployer(live, attempt, release)

        if attempt.grown:
            await wait_for_moment()
        rulings = await self.conditions.decide_again(live, pending)
        await claims.grow(self.kube, live, work.called_for(rulings))  # at once: a full disk must not wait
        attempt.grown = True
        await wait_for_moment()
        inherited = interrupted.work if interrupted else Work()
        todo, summary = await self.conditions.safe_now(live, pending, rulings, release, inherited)
        return Journal(
            step=Step.PROTECT,
            statefulset=live,
            pending=pending,
            summary=summary,
            uid=uid_of(live),
            work=todo,
            inherited=inherited,
        )

    async def _drop(self, live: Json, pending: stored.Pending, why: Unwanted) -> None:
        """The Event comes first, so that whoever sees the annotation gone finds the reason."""
        ref, dropped = Ref.to(STATEFUL_SET, live), progress.of(pending, live=live, cancelled=why.cancelled)
        await progress.record(self.kube, ref, events.CHANGE_DROPPED, str(why), dropped)
        gone = [
            annotations.PENDING,
            *([annotations.ACCEPT] if why.cancelled and rewrite.uses_up(live, pending) else []),
        ]
        await self.kube.patch(ref, {"metadata": {"annotations": dict.fromkeys(gone)}})

    async def _wait_for_first_roll(self, live: Json, attempt: Attempt) -> None:
        """The delete would wait for it anyway. Waiting here gives the deployer its time after the roll, not during."""
        kube, wanted = self.kube, rewrite.join(live, attempt.pending)
        if rewrite.held_path(attempt.pending) != statefulset.TEMPLATE_LABELS or not statefulset.is_parallel(wanted):
            return
        await ownership.wait_until_observed(kube, live)
        try:
            await pods.wait_for_turn(kube, live, wanted, await pods.pods_of(kube, live))
        except Waiting:
            attempt.last_seen_rolling = time.monotonic()
            raise

    def _wait_for_deployer(self, live: Json, attempt: Attempt, release: deployers.Release | None) -> None:
        pending, now = attempt.pending, time.monotonic()
        no_rollout = pending.template is not None or attempt.last_seen_rolling
        timings = self.conditions.inquiry.config.timings
        held = timings.deployer_without_rollout if no_rollout else _HELD_LABELS_SECONDS
        since = attempt.last_seen_rolling or attempt.began
        if now - since >= (held if rewrite.held_path(pending) else _PATIENCE_SECONDS):
            return
        sees_argo = deployers.can_see_applications(self.snapshot)
        unseen = (deployers.is_helms(live) and not release) or (deployers.is_argos(live, pending) and not sees_argo)
        busy = None
        if release and release.status in helm_records.PENDING:
            busy = f"the Helm release {release.name} is {release.status}"
        elif syncing := [one.name for one in deployers.applications_of(self.snapshot, live) if one.syncing]:
            busy = f"the Argo CD Application {syncing[0]} is syncing"
        elif unseen and not statefulset.is_rolled_out(live):
            busy = "the rollout is not finished, and the tool that deploys this set may be waiting for it"
        if busy:
            attempt.quiet_since = None
            raise Waiting(busy)
        attempt.quiet_since = attempt.quiet_since or now
        if (
            unseen or (release and release.status == "failed")
        ) and now - attempt.quiet_since < timings.deployer_aftermath:
            raise Waiting("the tool that deploys this set may not be done with it")
