"""What must be true for a workload to be recreated. It is checked before the journal is written, and at the delete.

Days can pass between admission and the recreate, and in that time the workload, its PVCs and its Helm release can all
change. Each function here raises Waiting, CalledOff or Gone if its condition does not hold for `run.live`.
"""

from collections.abc import Sequence
from dataclasses import replace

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
from unstuck.text import kubectl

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


async def still_asked(run: Run[J], checked: Ref | None) -> HelmRelease | None:
    """Gives the workload's Helm release. Its manifest is not read again if its record is the one `checked`."""
    kube, live, pending, config = run.kube, run.live, run.journal.pending, run.inquiry.config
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
    reads_releases = config.check_mode("helm-pending") is not Mode.OFF
    release = await deployers.newest_release(kube, live) if reads_releases else None
    if (
        release
        and release.record != checked
        and await deployers.has_rolled_back(kube, run.rules, release, live, pending)
    ):
        raise CalledOff(f"the pending change was dropped, because release {release.name} no longer asks for it")
    return release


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
    cancel = kubectl(ref.namespace, "annotate", ref.resource.kind.lower(), ref.name, f"{annotations.PENDING}-")
    return f"the change needs more than was accepted for it, so first cancel it ({cancel}). {refusal}"
