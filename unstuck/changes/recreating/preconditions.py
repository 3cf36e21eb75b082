"""What must be true for a workload to be recreated. It is checked before the journal is written, and at the delete.

Days can pass between admission and the recreate, and in that time the workload, its PVCs and its Helm release can all
change. Each function here raises Waiting, CalledOff or Gone if its condition does not hold for `run.live`.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from unstuck.changes import orders
from unstuck.changes.deciding import messages, rewrite
from unstuck.changes.deciding.decision import Request, Ruling, Verdict
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.journal import Ending
from unstuck.changes.recreating import deployers
from unstuck.changes.recreating.deployers import HelmRelease
from unstuck.changes.steps import CalledOff, Gone, J, Run, read_workload
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Mode, lowest, mode_of
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, dig, is_deleting, is_observed, namespace_of, with_annotation
from unstuck.kube.resources import Ref, Resource
from unstuck.kube.shapes import Malformed

WINDING_DOWN = "kube-unstuck is being uninstalled, or is giving up rights"


def deleted_by_another(run: Run[J]) -> Gone:
    return Gone(f"somebody else deleted the {run.rules.noun}")


async def exists(run: Run[J]) -> None:
    if not await read_workload(run):
        raise deleted_by_another(run)


async def wait_until_observed(kube: Kube, resource: Resource, live: Json) -> None:
    if (dig(live, "status", "observedGeneration") or 0) > live["metadata"]["generation"]:
        # A status meant for its predecessor has landed on it, and a controller need not lower this number.
        await kube.patch(Ref.to(resource, live), {"status": {"observedGeneration": 0}}, "status")
    if not is_observed(live):
        raise Waiting(f"the {resource.kind} controller has not caught up with it")


async def is_still_pending(run: Run[J]) -> None:
    pending = run.journal.pending
    if stored.pending_of(run.live) != pending or rewrite.deferred_part_has_changed(run.live, pending):
        raise CalledOff(f"it was cancelled or replaced before the {run.rules.noun} was recreated")


async def withdraw(run: Run[J]) -> None:
    """After a change has failed. The workload is as it was, so the same manifest can be applied again."""
    live = await run.kube.get(run.ref)
    if live and stored.pending_of(live) == run.journal.pending:
        await run.kube.patch(Ref.to(run.ref.resource, live), stored.NOT_PENDING)


async def still_asked(run: Run[J], checked: Ref | None) -> HelmRelease | None:
    """Gives the workload's Helm release. Its manifest is not read again if its record is the one `checked`."""
    live, pending, config = run.live, run.journal.pending, run.inquiry.config
    namespace_mode = await run.inquiry.namespace_mode(namespace_of(live))
    mode = lowest(run.rules.mode(config), mode_of(live), namespace_mode)
    if mode is not Mode.FIX:
        raise Waiting(f"kube-unstuck is in mode {mode} here", blocked=True)
    if run.winding_down:
        raise Waiting(WINDING_DOWN)
    if is_deleting(live):
        raise Waiting(f"the {run.rules.noun} is being deleted")
    if rewrite.deferred_part_has_changed(live, pending):
        raise CalledOff(messages.TEMPLATE_CHANGED, Ending.DROPPED)
    if (release := await release_of(run)) and release.record != checked:
        await is_in_release(run, release)
    if orders.is_cancelled(run):
        raise CalledOff("it was cancelled")
    if paused := orders.pause(run):
        raise paused
    return release


async def release_of(run: Run[J]) -> HelmRelease | None:
    reads_releases = run.inquiry.config.check_mode("helm-pending") is not Mode.OFF
    return await deployers.newest_release(run.kube, run.live) if reads_releases else None


async def is_in_release(run: Run[J], release: HelmRelease) -> None:
    if await deployers.has_rolled_back(run.kube, run.rules, release, run.live, run.journal.pending):
        raise CalledOff(f"the pending change was dropped, because release {release.name} no longer asks for it")


async def still_asked_for(run: Run[J]) -> HelmRelease | None:
    """The same in the first step, which may be tried for a long time."""
    release = await still_asked(run, run.attempt.checked_release)
    run.attempt.checked_release = release.record if release else None
    return release


async def hold_at_the_delete(run: Run[J], safe_now: Callable[[Run[J], HelmRelease | None], Awaitable[None]]) -> bool:
    """Gives whether the workload is still there. If a condition fails, the change is pending as before."""
    if not await read_workload(run):
        if run.resumed:
            return False  # an earlier try may have deleted it
        raise deleted_by_another(run)
    await is_still_pending(run)
    try:
        await safe_now(run, await still_asked(run, None))
    except (Waiting, CalledOff) as why:
        raise CalledOff(str(why), postponed=True) from None
    return True


async def decide_again(run: Run[J], facts: Facts) -> Sequence[Ruling]:
    """On today's facts, and with only the acceptances that admission recorded."""
    pending, wanted = run.journal.pending, run.wanted
    try:
        run.rules.check_shape(wanted)
    except Malformed as error:
        raise Waiting(f"{annotations.PENDING} is malformed: {error}", blocked=True) from None
    facts = replace(facts, namespace_mode=Mode.FIX, auditor_leads=True)
    old = with_annotation(run.live, annotations.PENDING, None)
    request = Request(granted=frozenset(pending.accepted), granted_moves=frozenset(pending.moves or ()))
    decision = await run.decide(old, wanted, facts, request)
    if decision.verdict is Verdict.REFUSE:
        raise Waiting(_with_how_to_cancel(run.ref, " ".join(decision.message.split())), blocked=True)
    if not decision.rulings:
        raise CalledOff(f"the pending change was dropped, because the {run.rules.noun} is already as asked")
    return decision.rulings


def _with_how_to_cancel(ref: Ref, refusal: str) -> str:
    """The same manifest again would only repeat the pending change, with the acceptances that it had."""
    if annotations.ACCEPT not in refusal:
        return refusal
    cancel = orders.command_for("cancel", ref)
    return f"the change needs more than was accepted for it, so first cancel it ({cancel}). {refusal}"
