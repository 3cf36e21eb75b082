"""What must be true for a set to be recreated. It is checked before the journal is written, and again at the delete.

Days can pass between admission and the recreate, and in that time the set, its PVCs and its Helm release can all
change. Each function here raises Waiting, CalledOff or Gone if its condition does not hold for `run.live`.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

from unstuck_changes.journal import Ending
from unstuck_changes.statefulsets import deployers, ownership, pods, work
from unstuck_changes.statefulsets.deployers import HelmRelease
from unstuck_changes.statefulsets.journal import SetRun
from unstuck_changes.steps import CalledOff, Gone, Waiting, read_workload
from unstuck_core import annotations, stored
from unstuck_core.annotations import Accept, Mode, lowest, mode_of
from unstuck_core.decisions.decision import RESTARTING, Change, Effect, Request, Ruling, Verdict
from unstuck_core.decisions.facts import Claim, FactNeeded, Facts, decide_on_facts
from unstuck_core.kube.resources import Ref
from unstuck_core.objects import Json, is_deleting, name_of, namespace_of, text_at, uid_of, with_annotation
from unstuck_core.sets import messages, rewrite, shape, statefulset
from unstuck_core.sets.decide import decide
from unstuck_core.sets.inquiry import claims_of, read_fact
from unstuck_core.text import kubectl

DELETED_BY_ANOTHER = "somebody else deleted the set"


async def set_exists(run: SetRun) -> None:
    if not await read_workload(run):
        raise Gone(DELETED_BY_ANOTHER)


async def is_still_pending(run: SetRun) -> None:
    pending = run.journal.pending
    if stored.pending_of(run.live) != pending or rewrite.held_part_has_changed(run.live, pending):
        raise CalledOff("it was cancelled or replaced before the set was recreated")


async def still_asked(run: SetRun, checked: Ref | None) -> HelmRelease | None:
    """Gives the set's Helm release. Its manifest is not read again if its record is the one `checked`."""
    kube, live, pending, config = run.kube, run.live, run.journal.pending, run.inquiry.config
    namespace_mode = await run.inquiry.namespace_mode(namespace_of(live))
    mode = lowest(config.mode, config.statefulsets.mode, mode_of(live), namespace_mode)
    if mode is not Mode.FIX:
        raise Waiting(f"kube-unstuck is in mode {mode} here", blocked=True)
    if is_deleting(live):
        raise Waiting("the set is being deleted")
    if rewrite.held_part_has_changed(live, pending):
        raise CalledOff(messages.TEMPLATE_CHANGED, Ending.DROPPED)
    reads_releases = config.check_mode("helm-pending") is not Mode.OFF
    release = await deployers.newest_release(kube, live) if reads_releases else None
    if release and release.record != checked and await deployers.has_rolled_back(kube, release, live, pending):
        raise CalledOff(f"the pending change was dropped, because release {release.name} no longer asks for it")
    return release


async def claims_to_grow(run: SetRun) -> list[Json] | None:
    """The set's PVCs, if the change was admitted on the promise that they all grow."""
    pending = run.journal.pending
    if Change.GROW in pending.changes and Accept.NEW_CLAIMS_ONLY not in pending.accepted:
        return await claims_of(run.kube, run.live)
    return None


async def decide_again(run: SetRun, to_grow: list[Json] | None) -> Sequence[Ruling]:
    """On today's facts, and with only the acceptances that admission recorded."""
    live, pending = run.live, run.journal.pending
    wanted = rewrite.join(live, pending)
    try:
        shape.check(wanted)
    except shape.Malformed as error:
        raise Waiting(f"{annotations.PENDING} is malformed: {error}", blocked=True) from None
    facts = Facts(namespace_mode=Mode.FIX, auditor_leads=True)
    if to_grow is not None:
        # A PVC that a scale-up has made since admission is grown once it has bound.
        facts = replace(facts, claims=tuple(replace(Claim.of(claim), bound=True) for claim in to_grow))
    old = with_annotation(live, annotations.PENDING, None)
    request = Request(granted=frozenset(pending.accepted))

    async def learn(needed: FactNeeded, facts: Facts) -> Facts:
        return facts.including(needed, await read_fact(run.inquiry, needed, old))

    decision = await decide_on_facts(
        lambda facts: decide(old, wanted, facts, run.inquiry.config, time.time(), request), facts, learn
    )
    if decision.verdict is Verdict.REFUSE:
        raise Waiting(_with_how_to_cancel(live, " ".join(decision.message.split())), blocked=True)
    if not decision.rulings:
        raise CalledOff("the pending change was dropped, because the set is already as asked")
    return decision.rulings


async def safe_now(run: SetRun, rulings: Sequence[Ruling], release: HelmRelease | None) -> pods.Pods:
    """Notes in the journal what is then to be done, and gives the pods that it went by."""
    kube, live, journal = run.kube, run.live, run.journal
    wanted, todo = rewrite.join(live, journal.pending), work.called_for(rulings)
    # Pods that never started have nothing to lose, and their deployer is bound to fail while it waits for them.
    if effects := {ruling.effect for ruling in rulings} & RESTARTING - {Effect.REMAKE}:
        # So is a deployer that waits for a set which only this change can bring up.
        can_wait = not journal.inherited.restart and statefulset.has_ready_pods(live)
        to_the_end = Effect.LEAVE in effects and can_wait
        deployers.wait_for_success(live, journal.pending, release, run.snapshot, to_the_end=to_the_end)
    if todo.restart or statefulset.partition(live):
        await ownership.wait_until_observed(kube, live)
    current, update = (text_at(live, "status", key) for key in ("currentRevision", "updateRevision"))
    if statefulset.partition(live) and current != update:
        raise Waiting("a partitioned rollout is under way, and a new set would forget which revision is current")
    existing = await pods.pods_of(kube, live)
    pods.wait_until_at_rest(live, wanted, existing)
    await pods.wait_for_turn(kube, live, wanted, existing)
    todo.old_pods, todo.end_ordinal = list(map(uid_of, existing.values())), pods.end_of(live, existing)
    journal.work = work.joined(todo, journal.inherited, wanted, rulings)
    journal.summary = "; ".join(messages.outcome(wanted, ruling) for ruling in rulings)
    return existing


def _with_how_to_cancel(live: Json, refusal: str) -> str:
    """The same manifest again would only repeat the pending change, with the acceptances that it had."""
    if annotations.ACCEPT not in refusal:
        return refusal
    cancel = kubectl(namespace_of(live), "annotate", "statefulset", name_of(live), f"{annotations.PENDING}-")
    return f"the change needs more than was accepted for it, so first cancel it ({cancel}). {refusal}"
