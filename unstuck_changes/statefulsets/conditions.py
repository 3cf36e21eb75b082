"""What must be true for a set to be recreated. It is checked before the journal is written, and again at the delete."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from unstuck_changes.journal import Waiting, Work
from unstuck_changes.statefulsets import deployers, ownership, pods, work
from unstuck_changes.statefulsets.deployers import Release
from unstuck_core import annotations, stored
from unstuck_core.annotations import Accept, Mode, lowest, mode_of
from unstuck_core.audit.snapshot import Snapshot
from unstuck_core.decisions.facts import Claim, Facts
from unstuck_core.kube.resources import Ref
from unstuck_core.objects import Json, is_deleting, name_of, namespace_of, text_at, uid_of, with_annotation
from unstuck_core.sets import messages, rewrite, shape, statefulset
from unstuck_core.sets.decide import Request, Verdict
from unstuck_core.sets.differences import Change
from unstuck_core.sets.inquiry import Inquiry, claims_of
from unstuck_core.sets.table import RESTARTING, Effect, Ruling
from unstuck_core.text import kubectl


class Unwanted(Exception):
    """The change is no longer to be made. `cancelled` if its author wants it that way."""

    def __init__(self, why: str, *, cancelled: bool) -> None:
        super().__init__(why)
        self.cancelled = cancelled


@dataclass(frozen=True)
class Conditions:
    """Each method raises Waiting or Unwanted if its condition does not hold."""

    inquiry: Inquiry
    snapshot: Snapshot | None

    async def check_all(self, live: Json, pending: stored.Pending, inherited: Work) -> tuple[Work, str]:
        release = await self.still_asked(live, pending, None)
        return await self.safe_now(live, pending, await self.decide_again(live, pending), release, inherited)

    async def still_asked(self, live: Json, pending: stored.Pending, checked: Ref | None) -> Release | None:
        """Gives the set's Helm release. Its manifest is not read again if its record is the one `checked`."""
        kube, config = self.inquiry.kube, self.inquiry.config
        namespace_mode = await self.inquiry.namespace_mode(namespace_of(live))
        mode = lowest(config.mode, config.statefulsets.mode, mode_of(live), namespace_mode)
        if mode is not Mode.FIX:
            raise Waiting(f"kube-unstuck is in mode {mode} here", blocked=True)
        if is_deleting(live):
            raise Waiting("the set is being deleted")
        if rewrite.is_overtaken(live, pending):
            raise Unwanted(messages.OVERTAKEN, cancelled=False)
        reads_releases = config.check_mode("helm-pending") is not Mode.OFF
        release = await deployers.newest_release(kube, live) if reads_releases else None
        if release and release.record != checked and await deployers.has_rolled_back(kube, release, live, pending):
            why = f"the pending change was dropped, because release {release.name} no longer asks for it"
            raise Unwanted(why, cancelled=True)
        return release

    async def decide_again(self, live: Json, pending: stored.Pending) -> Sequence[Ruling]:
        wanted = rewrite.join(live, pending)
        try:
            shape.check(wanted)
        except shape.Malformed as error:
            raise Waiting(f"{annotations.PENDING} is malformed: {error}", blocked=True) from None
        facts = Facts(namespace_mode=Mode.FIX, auditor_leads=True)
        if Change.GROW in pending.changes and Accept.NEW_CLAIMS_ONLY not in pending.accepted:
            # A claim that a scale-up has made since admission is grown once it has bound.
            claims = map(Claim.of, await claims_of(self.inquiry.kube, live))
            facts = replace(facts, claims=tuple(replace(claim, bound=True) for claim in claims))
        old = with_annotation(live, annotations.PENDING, None)
        decision, _ = await self.inquiry.decide(old, wanted, facts, Request(granted=frozenset(pending.accepted)))
        if decision.verdict is Verdict.REFUSE:
            raise Waiting(_with_how_to_cancel(live, " ".join(decision.message.split())), blocked=True)
        if not decision.rulings:
            raise Unwanted("the pending change was dropped, because the set is already as asked", cancelled=True)
        return decision.rulings

    async def safe_now(
        self, live: Json, pending: stored.Pending, rulings: Sequence[Ruling], release: Release | None, inherited: Work
    ) -> tuple[Work, str]:
        """Gives what is then to be done, and a summary of it."""
        kube, wanted, todo = self.inquiry.kube, rewrite.join(live, pending), work.called_for(rulings)
        # Pods that never started have nothing to lose, and their deployer is bound to fail while it waits for them.
        if effects := {ruling.effect for ruling in rulings} & RESTARTING - {Effect.REMAKE}:
            # So is one that waits for a set which only this change can bring up.
            can_wait = not inherited.restart and statefulset.has_ready_pods(live)
            to_the_end = Effect.LEAVE in effects and can_wait
            deployers.wait_for_success(live, pending, release, self.snapshot, to_the_end=to_the_end)
        if todo.restart or statefulset.partition(live):
            await ownership.wait_until_observed(kube, live)
        current, update = (text_at(live, "status", key) for key in ("currentRevision", "updateRevision"))
        if statefulset.partition(live) and current != update:
            raise Waiting("a partitioned rollout is under way, and a new set would forget which revision is current")
        standing = await pods.pods_of(kube, live)
        pods.wait_until_at_rest(live, wanted, standing)
        await pods.wait_for_turn(kube, live, wanted, standing)
        todo.old_pods, todo.end_ordinal = list(map(uid_of, standing.values())), pods.end_of(live, standing)
        return work.joined(todo, inherited, wanted, rulings), "; ".join(map(messages.outcome, rulings))


def _with_how_to_cancel(live: Json, refusal: str) -> str:
    """The same manifest again would only repeat the pending change, with the acceptances that it had."""
    if annotations.ACCEPT not in refusal:
        return refusal
    cancel = kubectl(namespace_of(live), "annotate", "statefulset", name_of(live), f"{annotations.PENDING}-")
    return f"the change needs more than was accepted for it, so first cancel it ({cancel}). {refusal}"
