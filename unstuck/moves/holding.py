"""Holding a replica: keeping it stopped, although its StatefulSet wants it to run.

Its pod gets a finalizer and is evicted. The containers stop and the kubelet releases the volumes, but the name stays
taken, so the controller cannot start another pod. Removing the finalizer ends the hold. A replica that is scaled down
is held by a pod of its name that is never scheduled.
"""

import time

from unstuck.changes import progress
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import set_pods
from unstuck.kube.claims import Claim
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.objects import (
    Json,
    claims_named_by,
    condition_of,
    container_statuses,
    dig,
    format_time,
    has_finished,
    is_deleting,
    labels_of,
    maps_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM, NODE, POD, Ref
from unstuck.kube.set_pods import go_on_by_deleting
from unstuck.kube.statefulset import ordinals
from unstuck.moves import admission, marks, movers
from unstuck.moves.volumes import pins

WAS_UP = "wasUp"  # in the replica's notes


class NodeNotReady(Waiting):
    """Nothing that the cluster says of a pod on that Node can be believed."""


def ordinal_of(run: SetRun) -> int:
    return int(run.replica.rpartition("-")[2])


def is_wanted(run: SetRun) -> bool:
    """Whether the set is to have a pod for this replica."""
    return bool(run.live) and not is_deleting(run.live) and ordinal_of(run) in ordinals(run.live)


def is_gate(pod: Json) -> bool:
    return annotations.MOVE in labels_of(pod)


def is_held(pod: Json) -> bool:
    return not is_deleting(pod) if is_gate(pod) else is_deleting(pod) and pins.is_pinned(pod)


def is_intact(run: SetRun, pod: Json) -> bool:
    """Whether the replica has had no other pod since it was held."""
    return is_held(pod) and uid_of(pod) == marks.state(run).held


async def take(run: SetRun, pod: Json, *, even_if_missing: bool = False) -> None:
    """Returns when the replica is held, and has stopped."""
    state, node = marks.state(run), text_at(pod, "spec", "nodeName")
    if node and condition_of(await marks.get(run, NODE, node), "Ready").get("status") != "True":
        raise NodeNotReady(f"the Node {node}, on which {run.replica} runs, is not ready")
    if not pod:
        if is_wanted(run) and not even_if_missing:
            raise Waiting(f"the pod {run.replica} has not been created yet")
        pod = await admission.create(
            run, POD, f"a pod to keep {run.replica} from starting", movers.design_for(run, {}).gate()
        )
    if is_gate(pod) and not is_deleting(pod):
        state.held = uid_of(pod)
        return
    if not is_deleting(pod):
        await _evict(run, pod)
    elif not is_intact(run, pod):
        await release(run.kube, pod)
        raise Waiting(f"the pod {run.replica} is being deleted")
    if not state.down_since:
        state.down_since = time.time()
        await run.save()
        await run.tell(progress.HELD, f"{run.replica} is stopped, and is held until its volumes have been exchanged")
    if not _has_stopped(pod):
        raise Waiting(f"the pod {run.replica} is stopping")


def _has_stopped(pod: Json) -> bool:
    """The kubelet lowers the grace period to 0 once it has released the volumes, but so does a forced delete."""
    ended = has_finished(pod) and not any(dig(one, "state", "running") for one in container_statuses(pod))
    return dig(pod, "metadata", "deletionGracePeriodSeconds") == 0 and (ended or not text_at(pod, "spec", "nodeName"))


async def _evict(run: SetRun, pod: Json) -> None:
    """The finalizer is on the pod only for the moment that this takes. Otherwise a drain would hold the replica."""
    kube, state, ref = run.kube, marks.state(run), Ref.to(POD, pod, unchanged=False)
    try:
        state.notes[WAS_UP] = await _wait_for_turn(run, pod)
        await kube.evict(ref, dry_run=True)
        state.held = uid_of(pod)
        await run.save()
        if not pins.is_pinned(pod):
            label = {"labels": {annotations.HELD: marks.mark(run)}} | (
                sign_of_life() if marks.moving(run).by_hand else {}
            )
            await kube.patch(Ref.to(POD, pod), {"metadata": label | pins.pinned(pod)})
        await _wait_for_turn(run, pod)
        await kube.evict(ref)
    except (Waiting, KubeError) as error:
        if not is_deleting(now := await marks.get(run, POD, run.replica)):
            await release(kube, now)
            state.held = ""
            await run.save()
        if isinstance(error, KubeError) and error.status == 429:
            said = "".join(f": {cause.get('message')}" for cause in maps_at(error.body, "details", "causes")[:1])
            raise Waiting(f"a disruption budget does not let {run.replica} stop yet{said}") from None
        raise


async def _wait_for_turn(run: SetRun, pod: Json) -> bool:
    """Gives whether the replica is up. One that is broken, as by a full disk, does not wait for the others."""
    live, own = run.live, ordinal_of(run)
    if not is_wanted(run):
        raise Waiting(f"the pod {run.replica} is still there, although no set wants it")
    existing = await set_pods.pods_of(run.kube, live)
    down, stalled = set_pods.down_of(live, existing), set_pods.lacks_claims(pod, live)
    # The controller creates no pod above one that lacks a claim, so one that never existed is not waited for.
    others = [n for n in down if n != own and (n in existing or not stalled or n < run.journal.work.end_ordinal)]
    if not others or (own in down and not set_pods.is_starting(pod)):
        return own not in down
    other = f"{name_of(live)}-{others[0]}"
    if stalled and others[0] > own and others[0] not in existing:
        raise Waiting(
            f"the pod {other} is lost{run.attempt.refusal}, and cannot return until {run.replica} has its new claim. "
            f"That would leave two pods down. If the application can bear that, {go_on_by_deleting(pod)}",
            blocked=True,
        )
    raise Waiting(f"the pod {other} is not available, and {run.replica} stops only while all the others are")


def sign_of_life() -> Json:
    """A patch of a held pod's metadata."""
    return {"annotations": {annotations.ALIVE: format_time(time.time())}}


async def unbound_claim(kube: Kube, pod: Json) -> str | None:
    """One that the pod's successor could find missing, and so start empty, if it were released now."""
    for name in claims_named_by(pod):
        claim = await kube.get(Ref(CLAIM, namespace_of(pod), name))
        if not claim or is_deleting(claim) or not Claim.of(claim).bound:
            return name
    return None


async def release(kube: Kube, pod: Json) -> None:
    if is_gate(pod):
        await pins.delete(kube, POD, pod)
    elif pins.is_pinned(pod) or annotations.HELD in labels_of(pod):
        with unless(404):
            unmarked = {"labels": {annotations.HELD: None}, "annotations": {annotations.ALIVE: None}}
            await kube.patch(Ref.to(POD, pod), {"metadata": unmarked | pins.unpinned(pod)})
