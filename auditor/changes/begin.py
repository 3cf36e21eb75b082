"""Before the journal: decide the wish again, grow the claims, and wait for a good moment."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from auditor import helm_records
from auditor.changes import claims, deployers, ownership, pods
from auditor.changes.journal import ClaimWork, Journal, Step, Waiting, Work
from auditor.snapshot import Snapshot
from unstuck_core import annotations, stored
from unstuck_core.annotations import Mode, lowest, mode_of
from unstuck_core.kube import events
from unstuck_core.kube.resources import STATEFUL_SET, Ref
from unstuck_core.objects import Json, dig, is_deleting, namespace_of, quantity, uid_of, with_annotation
from unstuck_core.sets import messages, shape, statefulset, wish
from unstuck_core.sets.decide import Request, Verdict
from unstuck_core.sets.differences import Change
from unstuck_core.sets.facts import Facts
from unstuck_core.sets.inquiry import Inquiry
from unstuck_core.sets.table import RESTARTING, Effect, Ruling

_PATIENCE_SECONDS = 15 * 60
# With the template held, or the first roll over, the deployer ends at once unless it needs the change.
_NO_ROLLOUT_SECONDS = 10
# With labels held, Services may be without endpoints. Helm 3 looks at once and then every 2 s: aim between the two.
_HELD_LABELS_SECONDS = 0.7
# Long enough for `--atomic` to begin its rollback, or for a deployer to take its last look.
_AFTERMATH_SECONDS = 3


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
    inquiry: Inquiry
    snapshot: Snapshot

    async def journal_for(self, live: Json, attempt: Attempt, interrupted: Journal | None) -> Journal | None:
        """None if the wish was dropped instead."""
        kube, config, pending = self.inquiry.kube, self.inquiry.config, attempt.pending
        namespace_mode = await self.inquiry.namespace_mode(namespace_of(live))
        mode = lowest(config.mode, config.statefulsets.mode, mode_of(live), namespace_mode)
        if mode is not Mode.FIX:
            raise Waiting(f"kube-unstuck is in mode {mode} here", blocked=True)
        if is_deleting(live):
            raise Waiting("the set is being deleted")
        if wish.is_overtaken(live, pending):
            return await self._drop(live, messages.OVERTAKEN)
        release = (
            await deployers.newest_release(kube, live) if config.check_mode("helm-pending") is not Mode.OFF else None
        )
        if release and "helm" in pending.manager and release.record != attempt.checked_release:
            if await deployers.has_rolled_back(kube, release, live, pending):
                return await self._drop(
                    live, f"the pending change was dropped, because release {release.name} no longer asks for it"
                )
            attempt.checked_release = release.record

        async def wait_for_moment() -> None:
            if not interrupted:
                await self._wait_for_first_roll(live, attempt)
            self._wait_for_deployer(live, attempt, release)

        if attempt.grown:
            await wait_for_moment()
        if not (rulings := await self._decide_again(live, pending, namespace_mode)):
            return await self._drop(live, "the pending change was dropped, because the set is already as asked")
        work = _work_for(rulings)
        await claims.grow(kube, live, work)  # at once: a full disk must not wait
        attempt.grown = True
        await wait_for_moment()
        if statefulset.partition(live) and dig(live, "status", "currentRevision") != dig(
            live, "status", "updateRevision"
        ):
            raise Waiting("a partitioned rollout is under way, and a new set would forget which revision is current")

        wanted = wish.join(live, pending)
        if work.restart:
            standing = await pods.pods_of(kube, live)
            pods.wait_for_scale_up(live, wanted, standing)
            work.old_pods, work.end_ordinal = list(map(uid_of, standing.values())), statefulset.ordinals(live).stop
        inherited = interrupted.work if interrupted else Work()
        return Journal(
            step=Step.PROTECT,
            statefulset=live,
            pending=pending,
            summary="; ".join(map(messages.outcome, rulings)),
            uid=uid_of(live),
            work=_joined(work, inherited, wanted, rulings),
            inherited=inherited,
        )

    async def _drop(self, live: Json, why: str) -> Journal | None:
        ref = Ref.to(STATEFUL_SET, live)
        await self.inquiry.kube.patch(ref, {"metadata": {"annotations": {annotations.PENDING: None}}})
        await events.record(self.inquiry.kube, ref, events.CHANGE_DROPPED, why, warning=True)
        return None

    async def _decide_again(self, live: Json, pending: stored.Pending, namespace_mode: Mode) -> Sequence[Ruling]:
        wanted = wish.join(live, pending)
        try:
            shape.check(wanted)
        except shape.Malformed as error:
            raise Waiting(f"{annotations.PENDING} is malformed: {error}", blocked=True) from None
        facts = Facts(namespace_mode=namespace_mode, auditor_leads=True)
        old = with_annotation(live, annotations.PENDING, None)
        decision, _ = await self.inquiry.decide(old, wanted, facts, Request(granted=frozenset(pending.accepted)))
        if decision.verdict is Verdict.REFUSE:
            raise Waiting(" ".join(decision.message.split()), blocked=True)
        return decision.rulings

    async def _wait_for_first_roll(self, live: Json, attempt: Attempt) -> None:
        """The delete would wait for it anyway. Waiting here gives the deployer its time after the roll, not during."""
        kube, wanted = self.inquiry.kube, wish.join(live, attempt.pending)
        if wish.held_path(attempt.pending) != statefulset.TEMPLATE_LABELS or not statefulset.is_parallel(wanted):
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
        held = _NO_ROLLOUT_SECONDS if no_rollout else _HELD_LABELS_SECONDS
        since = attempt.last_seen_rolling or attempt.began
        if now - since >= (held if wish.held_path(pending) else _PATIENCE_SECONDS):
            return
        sees_argo = deployers.can_see_applications(self.snapshot)
        unseen = (deployers.is_helms(live) and not release) or (deployers.is_argos(live, pending) and not sees_argo)
        busy = None
        if release and release.status in helm_records.PENDING:
            busy = f"the Helm release {release.name} is {release.status}"
        elif sees_argo and (application := deployers.syncing_application(self.snapshot, live)):
            busy = f"the Argo CD Application {application} is syncing"
        elif unseen and not statefulset.is_rolled_out(live):
            busy = "the rollout is not finished, and the tool that deploys this set may be waiting for it"
        if busy:
            attempt.quiet_since = None
            raise Waiting(busy)
        attempt.quiet_since = attempt.quiet_since or now
        if (unseen or (release and release.status == "failed")) and now - attempt.quiet_since < _AFTERMATH_SECONDS:
            raise Waiting("the tool that deploys this set may not be done with it")


def _work_for(rulings: Sequence[Ruling]) -> Work:
    work = Work(restart=any(ruling.effect in RESTARTING for ruling in rulings))
    for ruling in rulings:
        difference = ruling.difference
        if difference.change is Change.DROP_CLAIM:
            work.dropped.append(difference.template)
        if ruling.effect not in (Effect.GROW, Effect.REMAKE, Effect.RELABEL) or (
            ruling.effect is Effect.RELABEL and difference.new is None
        ):
            continue
        claim = work.claims.setdefault(difference.template, ClaimWork())
        if ruling.effect is Effect.GROW:
            claim.size = str(difference.new)
        elif ruling.effect is Effect.REMAKE:
            claim.wrong_classes = list(ruling.wrong_classes)
        elif not difference.path[2].startswith("pv.kubernetes.io/"):  # those are the binder's own
            (claim.labels if difference.path[1] == "labels" else claim.annotations)[difference.path[2]] = difference.new
    return work


def _joined(work: Work, inherited: Work, wanted: Json, rulings: Sequence[Ruling]) -> Work:
    """Take over what an interrupted change left undone, as far as the newer wish still wants it."""
    templates = statefulset.templates_by_name(wanted)
    reclassed = {ruling.difference.template for ruling in rulings if ruling.difference.change is Change.STORAGE_CLASS}
    for name, earlier in inherited.claims.items():
        if name in templates:
            claim = work.claims.setdefault(name, ClaimWork())
            if quantity(earlier.size) <= quantity(statefulset.requested_size(templates[name])):
                claim.size = claim.size or earlier.size
            if name not in reclassed:
                claim.wrong_classes = earlier.wrong_classes
    if inherited.restart:
        work.restart, work.old_pods, work.end_ordinal = True, inherited.old_pods, inherited.end_ordinal
        work.dropped += inherited.dropped
    return work
