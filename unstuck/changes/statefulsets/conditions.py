"""What must be true for a StatefulSet to be recreated, beyond what must for any kind."""

from collections.abc import Sequence
from dataclasses import replace

from unstuck.changes.deciding import claim_names, messages
from unstuck.changes.deciding.decision import STOPPING, Change, Effect, Ruling
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.recreating import deployers, preconditions
from unstuck.changes.recreating.deployers import HelmRelease
from unstuck.changes.statefulsets import ownership, pod_conditions, work
from unstuck.changes.statefulsets.claims import still_to_create
from unstuck.changes.statefulsets.journal import SetRun, Work
from unstuck.changes.statefulsets.rules.inquiry import claims_of
from unstuck.errors import Waiting
from unstuck.formats import stored
from unstuck.formats.annotations import Accept
from unstuck.kube import quotas, set_pods, statefulset
from unstuck.kube.claims import Claim
from unstuck.kube.client import Query
from unstuck.kube.objects import Json, is_deleting, name_of, text_at, uid_of
from unstuck.kube.resources import CLAIM


async def claims_to_resize(run: SetRun) -> list[Json] | None:
    """The set's PVCs, if the change was admitted on the promise that they all get the new size."""
    pending = run.journal.pending
    otherwise = {Accept.NEW_CLAIMS_ONLY, Accept.MOVE_DATA} & set(pending.accepted)
    if {Change.GROW, Change.SHRINK} & set(pending.changes) and not otherwise:
        return await claims_of(run.kube, run.live)
    return None


async def decide_again(run: SetRun, to_resize: list[Json] | None) -> Sequence[Ruling]:
    if to_resize is None:
        return await preconditions.decide_again(run, Facts(lowering_error="it was admitted for new claims only"))
    # A PVC that a scale-up has made since admission is grown once it has bound. And one that has grown to the old size
    # after all is no reason to stop: it keeps that size, and nothing is lost.
    claims = tuple(replace(Claim.of(claim), bound=True, capacity=1) for claim in to_resize)
    return await preconditions.decide_again(run, Facts(claims=claims, lowering_error=""))


async def safe_now(run: SetRun, rulings: Sequence[Ruling], release: HelmRelease | None) -> set_pods.Pods:
    """Notes in the journal what is then to be done, and gives the pods that it went by."""
    kube, live, journal = run.kube, run.live, run.journal
    wanted, todo = run.wanted, work.called_for(rulings)
    # Pods that never started have nothing to lose, and their deployer is bound to fail while it waits for them.
    if effects := {ruling.effect for ruling in rulings} & STOPPING - {Effect.REMAKE}:
        # So is a deployer that waits for a set which only this change can bring up.
        can_wait = not journal.inherited.restart and statefulset.has_ready_pods(live)
        # And so is a sync that has pruned a claim first: it waits until the pods have let go of that.
        to_the_end = Effect.LEAVE in effects and can_wait and not await _has_pruned_claim(run)
        deployers.wait_for_success(run, release, to_the_end=to_the_end)
    if todo.restart or statefulset.partition(live):
        await ownership.wait_until_observed(kube, live)
    current, update = (text_at(live, "status", key) for key in ("currentRevision", "updateRevision"))
    if statefulset.partition(live) and current != update:
        raise Waiting("a partitioned rollout is under way, and a new set would forget which revision is current")
    existing = await set_pods.pods_of(kube, live)
    pod_conditions.wait_until_at_rest(live, wanted, existing)
    await pod_conditions.wait_for_turn(kube, live, wanted, existing)
    todo.old_pods, todo.end_ordinal = list(map(uid_of, existing.values())), pod_conditions.end_of(live, existing)
    previous = stored.previous_of(live)
    is_rollback = previous is not None and previous.fields == statefulset.fingerprint(wanted)
    todo = work.joined(todo, journal.inherited, wanted, rulings)
    journal.work = work.with_inherited_moves(todo, Work() if is_rollback else journal.inherited, wanted, rulings)
    await _wait_for_room(run, wanted)
    journal.summary = "; ".join(messages.outcome(wanted, ruling) for ruling in rulings)
    return existing


async def _has_pruned_claim(run: SetRun) -> bool:
    query = Query(CLAIM, run.ref.namespace, metadata_only=True)
    return bool(
        await run.kube.select(query, lambda one: is_deleting(one) and claim_names.is_plain(run.live, name_of(one)))
    )


async def _wait_for_room(run: SetRun, wanted: Json) -> None:
    """From the recreate on, no pod can be created without the added claims. A rename has reserved its own."""
    added = statefulset.templates_by_name(wanted).keys() - statefulset.templates_by_name(run.live)
    if not (prefixes := tuple(f"{name}-{run.ref.name}-" for name in added - run.journal.work.renames.keys())):
        return
    missing = await still_to_create(run.kube, wanted, statefulset.ordinals(wanted))
    coming = [claim for claim in missing if name_of(claim).startswith(prefixes)]
    if why := await quotas.why_no_room(run.kube, run.ref.namespace, coming):
        raise Waiting(why, blocked=True)
