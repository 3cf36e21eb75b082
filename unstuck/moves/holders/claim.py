"""Holding plain claims: keeping every pod off them, whatever creates those pods.

Scaling a workload down would start a fight with its autoscaler, its operator and its deployer. So the claim gets a
finalizer and is deleted. The scheduler places no pod whose claim is terminating, and no kubelet starts one, so the
pods can be evicted and their successors stay Pending. A deletion cannot be taken back: the hold ends by creating the
claim again, on the new volume or on the old one.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec

from unstuck.changes import progress
from unstuck.changes.deciding.inquiry import is_over_quota
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import By
from unstuck.kube import quotas, topology
from unstuck.kube.claims import belongs_to, claims_used_by, volume_of
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    has_finished,
    is_deleting,
    labels_of,
    map_at,
    maps_at,
    name_of,
    parse_time,
    text_at,
    uid_of,
    version_of,
)
from unstuck.kube.resources import CLAIM, NODE, VOLUME, Ref
from unstuck.moves.holders import held_pods, reopening, users
from unstuck.moves.interfaces import Unavailable, Usage
from unstuck.moves.move import Move
from unstuck.moves.transfers import Transfer
from unstuck.moves.volumes import binding, pins, policy
from unstuck.text import count, kubectl, rounded_up

_IN_PART = "in part"  # stands for a hold that is not, or is no longer, on every claim


def as_mounted(move: Move, transfer: Transfer) -> Transfer:
    """No mover can start on a claim that is terminating."""
    turn = move.run.journal.replicas.get(move.name)
    is_lent = turn and turn.so_far.stopped and not turn.so_far.live
    return replace(transfer, lent_to=reopening.borrower_of(transfer.name)) if is_lent else transfer


@dataclass(frozen=True)
class ClaimHolder:
    move: Move
    on_held_claim: Callable[[], Json] = dict  # a patch of its metadata

    def includes(self, pod: Json) -> bool:
        """One that runs although all have been stopped is a stranger, and makes the copy stale."""
        turn = self.move.run.journal.replicas.get(self.move.name)
        has_slipped_in = turn and turn.so_far.stopped and text_at(pod, "status", "phase") == "Running"
        return bool(claims_used_by(pod) & self.move.state.claims.keys()) and not has_slipped_in

    async def _pods(self) -> list[Json]:
        return await users.of(self.move.kube, self.move.namespace, self.move.state.claims)

    async def usage(self) -> Usage:
        move, names, pods = self.move, self.move.state.claims.keys(), await self._pods()
        alike = pods or [one for one in await users.templates(move.kube, move.namespace) if claims_used_by(one) & names]
        like = next(iter(alike), {})
        pod = like if pods and not has_finished(like) else {}
        granted = topology.tolerating([topology.CORDON])  # by `let_back`, to this pod alone
        tolerations = [one for one in maps_at(like, "spec", "tolerations") if one not in granted]
        return Usage(
            pod,
            like=map_at(like, "spec") | {"tolerations": tolerations, "nodeName": ""},
            labels=labels_of(like),
            claims=sorted({*names, *(name for one in alike for name in claims_named_by(one))}),
            host=await move.get(NODE, users.node_of(pod)),
            hold=await self._hold(),
            changing="",
            restart=max((held_pods.restart_seconds(one) for one in pods if users.may_write(one)), default=0),
        )

    async def _hold(self) -> str:
        turn = self.move.run.journal.replicas.get(self.move.name)
        closed = turn.so_far.closed if turn else {}
        claims = [await self.move.get(CLAIM, name) for name in closed]
        held = [one for one in claims if self._is_held(one)]
        return _token(held) if len(held) == len(claims) else _IN_PART if any(map(is_deleting, claims)) else ""

    def _is_held(self, claim: Json) -> bool:
        return is_deleting(claim) and self._is_ours(claim) and name_of(claim) in self.move.turn.so_far.deleted

    def _is_ours(self, claim: Json) -> bool:
        return pins.is_pinned(claim) and labels_of(claim).get(annotations.HELD) == self.move.mark

    async def wait_until_steady(self) -> None:
        """A pod that is being replaced is stopped like any other."""

    async def hold(self, usage: Usage, *, even_if_missing: bool = False) -> None:
        move, so_far = self.move, self.move.turn.so_far
        if even_if_missing:  # in the step `swap`, where a claim is terminating until it is as it should be
            return
        if not usage.hold:
            await self._get_ready(usage)
        for name in so_far.closed:
            await self._close(name)
        await self._stop_pods()
        so_far.stopped = True
        await move.run.save()
        for last in so_far.closed.values() if not so_far.live else ():
            await binding.lend(move.kube, await self._borrower(last))

    async def _get_ready(self, usage: Usage) -> None:
        """All that could keep the pods from stopping, or the claims from coming back, is found out first."""
        move, turn = self.move, self.move.turn
        claims = [one.claim for one in (await move.caller.due(move)).get(move.name, ())]
        running = [pod for pod in await self._pods() if users.may_write(pod) and not is_deleting(pod)]
        users.wait_until_replaceable(running)
        await users.wait_for_budgets(move.kube, move.namespace, running)
        await self._need_ready_nodes(running)
        again = [reopening.on_old_volume(one, await self._volume_of(one)) for one in claims]
        errors = [await move.run.inquiry.create_error(CLAIM, one) for one in again]
        error = next((one for one in errors if one and not is_over_quota(one)), None)
        if why := error or await quotas.why_no_room(move.kube, move.namespace, again):
            raise Waiting(
                f"{move.name} is not stopped, because it could not get its old volume back: {why}", blocked=True
            )
        for one in claims if not turn.so_far.live else ():
            await move.create(CLAIM, f"a second claim for {name_of(one)}", await self._borrower(one), dry_run=True)
        turn.held, turn.so_far.closed = _token(claims), {name_of(one): one for one in claims}
        turn.so_far.was_up = any(map(users.is_ready, running))
        turn.so_far.let_back = topology.barriers(usage.host, usage.tolerations)
        await move.run.save()

    async def _volume_of(self, claim: Json) -> Json:
        """The claim may be from a journal of `unstuck move`, which anybody in the namespace can edit."""
        name, volume = name_of(claim), await self.move.get(VOLUME, volume_of(claim))
        its_own = (name, reopening.borrower_of(name))
        bound_to = map_at(volume, "spec", "claimRef")
        if bound_to.get("namespace") != self.move.namespace or bound_to.get("name") not in its_own:
            fate = "now belongs to another claim" if volume else "has been deleted"
            raise Waiting(f"the volume {volume_of(claim)}, which has the data of {name}, {fate}", blocked=True)
        return volume

    async def _borrower(self, claim: Json) -> Json:
        return binding.claim_for(reopening.borrower_of(name_of(claim)), await self._volume_of(claim), claim)

    async def _need_ready_nodes(self, pods: list[Json]) -> None:
        for pod in pods:
            if not topology.is_ready(await self.move.get(NODE, node := users.node_of(pod))):
                raise Unavailable(f"the Node {node}, on which {name_of(pod)} runs, is not ready")

    async def _close(self, name: str) -> None:
        move, claim = self.move, await self.move.get(CLAIM, name)
        is_same = uid_of(claim) == uid_of(move.turn.so_far.closed[name])
        if is_same and self._is_held(claim):
            return
        volume = await move.get(VOLUME, volume_of(claim))
        if not is_same or is_deleting(claim) or not belongs_to(volume, claim):
            await move.start_over(f"the claim {name} has changed")
        await policy.retain(move.kube, volume)
        if not self._is_ours(claim):
            metadata = {"labels": {annotations.HELD: move.mark}} | self.on_held_claim() | pins.pinned(claim)
            claim = await move.kube.patch(Ref.to(CLAIM, claim), {"metadata": metadata})
        move.turn.so_far.deleted = sorted({*move.turn.so_far.deleted, name})
        await move.run.save()
        await move.kube.delete(Ref.to(CLAIM, claim))  # at this version, which has the finalizer

    async def _stop_pods(self) -> None:
        """A pod that names its Node has one at once. If it is younger than the hold, its kubelet will not start it."""
        move, turn = self.move, self.move.turn
        since = max(
            [text_at(await move.get(CLAIM, one), "metadata", "deletionTimestamp") for one in turn.so_far.closed]
        )
        pods = [one for one in await self._pods() if users.may_write(one)]
        pods = [one for one in pods if text_at(one, "metadata", "creationTimestamp") <= since or not self.includes(one)]
        running, is_news = [pod for pod in pods if not is_deleting(pod)], not turn.down_since
        try:
            users.wait_until_replaceable(running)  # one may have started in the last moment
            turn.down_since = turn.down_since or (time.time() if pods else None)
            await users.evict(move.kube, running)
            await self._need_ready_nodes(pods)
        except Waiting as why:
            await move.start_over(str(why))
        if pods and is_news:
            await move.run.save()
            said = f"{move.name} is held until its volume has been exchanged, and {count(len(pods), 'pod')} must wait"
            said += f". The estimated time down is {rounded_up(turn.estimate)}" if turn.estimate else ""
            await move.run.tell(progress.HELD, said)
        if pods:
            raise Waiting(f"the pod {name_of(pods[0])} is stopping", within=turn.patience(time.time()))

    async def why_release(self, usage: Usage) -> str | None:
        """From the moment that a pod waits for the claim, the limit on the time down counts."""
        if usage.pod and not self.includes(usage.pod):
            return f"the pod {name_of(usage.pod)} has started on it"
        if usage.pod and not self.move.turn.down_since:
            self.move.turn.down_since = time.time()
            await self.move.run.save()
        return None

    async def end_copy(self) -> None:
        for name, last in self.move.turn.so_far.closed.items():
            volume = await self._volume_of(last)
            if text_at(volume, "spec", "claimRef", "name") == reopening.borrower_of(name):
                its_own = {"name": name, "uid": uid_of(last), "resourceVersion": None}
                await policy.retain(self.move.kube, volume, claimRef=its_own)

    async def bind(self, claim: Json, former: str) -> None:
        move, name = self.move, name_of(claim)
        journal, so_far = move.run.journal, move.turn.so_far
        if name in so_far.reopened:
            return
        if uid_of(live := await move.get(CLAIM, name)) == uid_of(so_far.closed[name]):
            so_far.closed[name] = live
            await move.run.save()
        last, is_own = so_far.closed[name], name == move.run.ref.name
        is_changed = move.caller.by is By.AUDITOR and volume_of(claim) != volume_of(last)
        wanted = reopening.as_changed(move.run, last, claim) if is_changed else reopening.like(last, claim)
        await binding.bind(move.kube, wanted, former, seen=version_of(last))
        so_far.reopened.append(name)
        if is_own:
            journal.uid = uid_of(await move.get(CLAIM, name))
            if move.caller.by is By.AUDITOR and not is_changed:
                journal.pending = msgspec.structs.replace(journal.pending, uid=journal.uid)
        await move.run.save()

    async def release(self) -> None:
        move, closed = self.move, self.move.turn.so_far.closed
        for name, last in closed.items():
            if name not in move.turn.so_far.reopened:
                await self._go_back(name, last)
        for name, last in closed.items():
            await pins.delete(move.kube, CLAIM, await move.get(CLAIM, reopening.borrower_of(name)))
            if claim := await move.get(CLAIM, name):
                await reopening.carry_over(move.kube, last, claim, or_drop=move.run.cache is None)

    async def _go_back(self, name: str, last: Json) -> None:
        move, claim = self.move, await self.move.get(CLAIM, name)
        is_whole = uid_of(claim) == uid_of(last) and not is_deleting(claim)
        by_us = name in move.turn.so_far.deleted and not is_whole
        if by_us and not await move.is_namespace_going():
            return await self.bind(
                binding.claim_for(name, await self._volume_of(last), last), reopening.borrower_of(name)
            )
        if self._is_ours(claim):
            await move.kube.patch(Ref.to(CLAIM, claim), {"metadata": reopening.UNHELD | pins.unpinned(claim)})
        volume = await move.get(VOLUME, volume_of(last))
        is_its = belongs_to(volume, last) and text_at(volume, "spec", "claimRef", "namespace") == move.namespace
        if is_its and not by_us and annotations.RECLAIM_POLICY in annotations_of(volume):
            await policy.end_handover(move.kube, volume, last)
        return None

    async def let_back(self) -> None:
        """The Node was closed to new pods while these ran there, and they would have run on but for the move."""
        move, now = self.move, time.time()
        for pod in await self._pods() if move.turn.down_since else ():
            if not is_deleting(pod):
                await held_pods.let_past(move.kube, pod, move.turn.so_far.let_back)
            elif users.may_write(pod) and now < (parse_time(pod["metadata"]["deletionTimestamp"]) or 0):
                raise Waiting(f"the pod {name_of(pod)} is stopping", within=move.turn.patience(now))

    async def return_to_work(self, *, waits: bool) -> float:
        move = self.move
        live = await move.get(CLAIM, move.name)
        if waits and live and not (is_deleting(live) or stored.pending_of(live)):
            pods = [one for one in await self._pods() if not (has_finished(one) or is_deleting(one))]
            if pods and not any(map(users.is_ready, pods)):
                await move.run.save()
                look = kubectl(move.namespace, "describe", "pod", name_of(pods[0]))
                raise Waiting(
                    f"no pod of {move.name} is ready again yet. See: {look}", within=move.turn.patience(time.time())
                )
        return time.time()


def _token(claims: list[Json]) -> str:
    return ",".join(sorted(map(uid_of, claims)))
