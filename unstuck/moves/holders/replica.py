"""Holding a replica: keeping it stopped, although its StatefulSet wants it to run.

Its pod gets a finalizer and is evicted. The containers stop and the kubelet releases the volumes, but the name stays
taken, so the controller cannot start another pod. Removing the finalizer ends the hold. A replica that is scaled down
is held by a pod of its name that is never scheduled.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import UNSET

from unstuck.changes import progress
from unstuck.changes.recreating import preconditions
from unstuck.changes.steps import read_workload
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import set_pods, topology
from unstuck.kube.client import KubeError
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    claims_named_by,
    condition_of,
    container_statuses,
    dig,
    has_finished,
    is_deleting,
    is_unschedulable,
    labels_of,
    map_at,
    maps_at,
    name_of,
    owners_of,
    parse_time,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM, NODE, POD, STATEFUL_SET, Ref
from unstuck.kube.statefulset import ordinals, partition, rolls_every_pod, templates_by_name
from unstuck.moves.holders import held_pods
from unstuck.moves.interfaces import Unavailable, Usage
from unstuck.moves.move import Move
from unstuck.moves.pods import PodDesign
from unstuck.moves.volumes import binding, pins
from unstuck.text import kubectl, rounded_up

_PLACEMENT = ("nodeSelector", "affinity", "topologySpreadConstraints")


@dataclass(frozen=True)
class ReplicaHolder:
    move: Move
    end_ordinal: int = 0  # a pod from this ordinal on that is missing has not been lost: it never existed
    on_held_pod: Callable[[], Json] = dict  # a patch of its metadata

    @property
    def ordinal(self) -> int:
        return int(self.move.name.rpartition("-")[2])

    @property
    def is_wanted(self) -> bool:
        """Whether the set is to have a pod for this replica."""
        live = self.move.run.live
        return bool(live) and not is_deleting(live) and self.ordinal in ordinals(live)

    def includes(self, pod: Json) -> bool:
        return name_of(pod) == self.move.name

    async def usage(self) -> Usage:
        name, run = self.move.name, self.move.run
        pod = await self.move.get(POD, name)
        workload, node = run.live or run.journal.workload, text_at(pod, "spec", "nodeName")
        is_own, template = bool(pod) and not held_pods.is_gate(pod), map_at(workload, *TEMPLATE)
        like, host = pod if is_own else template, await self.move.get(NODE, node)
        outdated = set_pods.outdated_of(workload, {self.ordinal: pod}) if self.ordinal >= partition(workload) else []
        made_for_it = () if is_own else (f"{one}-{name}" for one in templates_by_name(workload))
        stays_pending = is_unschedulable(pod)
        changing = ""
        if is_deleting(pod) or bool(pod) != self.is_wanted:
            changing = f"the pod {name} is being {'deleted' if pod else 'created'}"
        elif pod and not (node or stays_pending):
            changing = f"the pod {name} is being scheduled"
        return Usage(
            pod,
            like=_next_spec(like["spec"], map_at(template, "spec"), host, is_outdated=is_own and bool(outdated)),
            labels=labels_of(like),
            claims=[*claims_named_by(like), *made_for_it],
            host=host,
            hold=uid_of(pod) if held_pods.is_held(pod) else "",
            changing=changing,
            restart=held_pods.restart_seconds(pod) if is_own and not stays_pending else 0,
        )

    async def wait_until_steady(self) -> None:
        kube, live = self.move.kube, self.move.run.live
        await preconditions.wait_until_observed(kube, STATEFUL_SET, live)
        pods = await set_pods.pods_of(kube, live) if rolls_every_pod(live) else {}
        # A rollout that has sent a pod away from its volumes goes on only once those have followed.
        if set_pods.is_rolling(live, pods) and not any(map(is_unschedulable, pods.values())):
            raise Waiting("the set is rolling its pods, and its data is moved only after that")

    async def hold(self, usage: Usage, *, even_if_missing: bool = False) -> None:
        move, turn, pod = self.move, self.move.turn, usage.pod
        is_past_return = turn.so_far.current is not UNSET and _has_stopped(pod)  # its new volumes may be elsewhere
        if usage.node and not topology.is_ready(usage.host) and not is_past_return:
            raise Unavailable(f"the Node {usage.node}, on which {move.name} runs, is not ready")
        if not pod:
            if self.is_wanted and not even_if_missing:
                raise Waiting(f"the pod {move.name} has not been created yet")
            pod = await move.create(POD, f"a pod to keep {move.name} from starting", PodDesign.of(move, usage).gate())
        if held_pods.is_gate(pod) and not is_deleting(pod):
            turn.held = uid_of(pod)
            return
        if not is_deleting(pod):
            turn.so_far.let_back = topology.barriers(usage.host, usage.tolerations)
            await self._evict(pod)
        elif not move.is_intact(usage):
            await held_pods.release(move.kube, pod)
            raise Waiting(f"the pod {move.name} is being deleted")
        if not turn.down_since:
            turn.down_since = time.time()
            await move.run.save()
            said = f"{move.name} is stopped, and is held until its volumes have been exchanged"
            said += f". Its estimated time down is {rounded_up(turn.estimate)}" if turn.estimate else ""
            await move.run.tell(progress.HELD, said)
        if not _has_stopped(pod):
            raise Waiting(f"the pod {move.name} is stopping", within=turn.patience(time.time()))

    async def _evict(self, pod: Json) -> None:
        """The finalizer is on the pod only for the moment that this takes. Otherwise a drain would hold the replica."""
        move, kube, turn, ref = self.move, self.move.kube, self.move.turn, Ref.to(POD, pod, unchanged=False)
        try:
            turn.so_far.was_up = await self._wait_for_others(pod)
            await kube.evict(ref, dry_run=True)
            turn.held = uid_of(pod)
            await move.run.save()
            if not pins.is_pinned(pod):
                metadata = {"labels": {annotations.HELD: move.mark}} | self.on_held_pod() | pins.pinned(pod)
                await kube.patch(Ref.to(POD, pod), {"metadata": metadata})
            await self._wait_for_others(pod)
            await kube.evict(ref)
        except (Waiting, KubeError) as error:
            if not is_deleting(now := await move.get(POD, move.name)):
                await held_pods.release(kube, now)
                turn.held, turn.so_far.let_back = "", []
                await move.run.save()
            if isinstance(error, KubeError) and error.status == 429:
                raise Waiting(held_pods.why_not_evicted(move.name, error)) from None
            raise

    async def _wait_for_others(self, pod: Json) -> bool:
        """Gives whether the replica is up. One that is broken, as by a full disk, does not wait for the others."""
        run, name, own = self.move.run, self.move.name, self.ordinal
        if not self.is_wanted:
            raise Waiting(f"the pod {name} is still there, although no set wants it")
        existing = await set_pods.pods_of(run.kube, run.live)
        down, stalled = set_pods.down_of(run.live, existing), set_pods.lacks_claims(pod, run.live)
        # The controller creates no pod above one that lacks a claim, so one that never existed is not waited for.
        others = [n for n in down if n != own and (n in existing or not stalled or n < self.end_ordinal)]
        if not others or (own in down and not set_pods.is_starting(pod)):
            return own not in down
        other = f"{run.ref.name}-{others[0]}"
        if stalled and others[0] > own and others[0] not in existing:
            raise Waiting(
                f"the pod {other} is lost{run.attempt.refusal}, and cannot return until {name} has its new claim. "
                f"That would leave two pods down. If the application can bear that, {set_pods.go_on_by_deleting(pod)}",
                blocked=True,
            )
        raise Waiting(f"the pod {other} is not available, and {name} stops only while all the others are")

    async def why_release(self, usage: Usage) -> str | None:
        run = self.move.run
        if held_pods.is_gate(usage.pod) and self.is_wanted:
            return f"the set has been scaled up to {self.move.name}"
        if self.move.turn.so_far.was_up:
            existing = await set_pods.pods_of(run.kube, run.live)
            for other in (n for n in ordinals(run.live) if n != self.ordinal):
                if other not in existing or is_deleting(existing[other]):  # which may not return while this one is held
                    return f"the replica {run.ref.name}-{other} has no pod"
        return None

    async def end_copy(self) -> None:
        pass

    async def bind(self, claim: Json, former: str) -> None:
        await binding.bind(self.move.kube, claim, former)

    async def release(self) -> None:
        pod = await self.move.get(POD, self.move.name)
        if labels_of(pod).get(annotations.HELD, self.move.mark) == self.move.mark:
            await held_pods.release(self.move.kube, pod)

    async def let_back(self) -> None:
        """The Node was closed to new pods while this one ran there, and it would have run on but for the move."""
        move, usage = self.move, await self.usage()
        if usage.changing and self.is_wanted:
            raise Waiting(usage.changing, within=move.turn.patience(time.time()))
        if usage.pod and self.is_wanted:
            await held_pods.let_past(move.kube, usage.pod, move.turn.so_far.let_back)

    async def return_to_work(self, *, waits: bool) -> float:
        move, now = self.move, time.time()
        if not self.is_wanted:
            await self._give_claims_back()
        elif waits:
            pod = await move.get(POD, move.name)
            ready = {} if is_deleting(pod) else condition_of(pod, "Ready")
            if ready.get("status") != "True":
                await move.run.save()
                look = kubectl(move.namespace, "describe", "pod", move.name)
                why = f"the pod {move.name} is not ready again yet, and no other stops until it is"
                raise Waiting(f"{why}. See: {look}")
            return min(now, (parse_time(ready.get("lastTransitionTime")) or now) + 1)
        return now

    async def _give_claims_back(self) -> None:
        """Under `whenDeleted: Delete` the controller does this itself, but only for the replicas that have a pod."""
        run = self.move.run
        for name, owner in self.move.turn.so_far.owners.items():
            claim = await self.move.get(CLAIM, name)
            if claim and not owners_of(claim) and await read_workload(run) and uid_of(run.live) == owner["uid"]:
                await run.kube.patch(Ref.to(CLAIM, claim), {"metadata": {"ownerReferences": [owner]}})


def _next_spec(spec: Json, template: Json, host: Json, *, is_outdated: bool) -> Json:
    """The present pod shows what admission adds, but a newer template says where the next one may run."""
    granted = topology.tolerating({topology.CORDON, *topology.barriers(host)})  # by `let_back`, to this pod alone
    asked_for = maps_at(template, "tolerations")
    tolerations = [one for one in maps_at(spec, "tolerations") if one in asked_for or one not in granted]
    if is_outdated:
        tolerations += [one for one in asked_for if one not in tolerations]
        spec = spec | {key: template.get(key) for key in _PLACEMENT}
    return spec | {"tolerations": tolerations, "nodeName": text_at(template, "nodeName")}


def _has_stopped(pod: Json) -> bool:
    """A forced delete takes the grace period away while the containers may run on, so only their states count."""
    ended = has_finished(pod) and not any(dig(one, "state", "running") for one in container_statuses(pod))
    return is_deleting(pod) and (ended or not text_at(pod, "spec", "nodeName"))
