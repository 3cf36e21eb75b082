"""Copying by pods, the movers. One that runs beside the holder mounts the old and the new volumes. If the new ones
are on another Node, it runs there, and a second one beside the holder reads the old volumes for it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import topology
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    digest,
    is_deleting,
    labels_of,
    maps_at,
    name_of,
    text_at,
    uid_of,
    with_annotation,
)
from unstuck.kube.resources import CLAIM, NODE, POD, Ref
from unstuck.moves.copiers import creating, deaths, movers, pairing, starting
from unstuck.moves.copiers.places import Places
from unstuck.moves.interfaces import Unavailable, Usage
from unstuck.moves.move import HOLD_LOST, Move
from unstuck.moves.pods import APART, STOPPED, Errand, PodDesign, mover_name, reader_name
from unstuck.moves.transfers import Transfer
from unstuck.moves.volumes import pins
from unstuck_mover.protocol import MoverReport, Task

_LIVE = (Task.COPY, Task.FINISH)


@dataclass(frozen=True)
class Crew:
    """A holder's movers. Each is empty if there is none."""

    mover: Json
    reader: Json

    @property
    def pods(self) -> tuple[Json, Json]:
        return self.mover, self.reader


@dataclass(frozen=True)
class ByPods:
    move: Move

    async def node_for(self, usage: Usage, due: Sequence[Transfer]) -> str:
        """The scheduler places no pod whose claim waits to be bound, so a pod with no volumes finds the Node."""
        move, places = self.move, Places(self.move, usage, due)
        await places.find_way()
        if usage.host and not move.way.apart:
            await places.wait_until_open()
            return usage.node
        errand = Errand(mover_name(move.name), ())
        scout = (await self._ensure(await self._crew(), places, [errand])).mover
        if not (node := text_at(scout, "spec", "nodeName")):
            await starting.wait_for(move, usage, errand, scout, Task.PREPARE)
        await self._note_place(scout)
        await self.stop()
        return node

    async def try_out(self, usage: Usage, due: Sequence[Transfer]) -> MoverReport:
        move, crew, places = self.move, await self._crew(), Places(self.move, usage, due)
        for pod in (pod for pod in crew.pods if not is_deleting(pod) and deaths.cause_of(pod)):
            why = await deaths.record(move, uid_of(pod), deaths.cause_of(pod), furthest=0, held=False)
            await self.stop()
            raise Waiting(why)
        await places.find_way()
        context, unmounted = PodDesign.of(move, usage).context(due), move.unshared(due)
        # A pod that mounts an old volume has no fsGroup, so one that mounts only the new ones has to come first.
        staged = digest([uid_of(await move.get(CLAIM, one.staging)) for one in due])
        is_first = "fsGroup" in context and not move.way.apart and move.way.grouped != staged and unmounted != due
        errands = self._errands(due, (Task.CHECK,), due if is_first else unmounted)
        crew = await self._ensure(crew, places, errands)
        await self._wait_until_running(crew, usage, errands, Task.CHECK)
        if not (report := movers.outcome(crew.mover, Task.CHECK)):
            raise Waiting(f"the files of {move.name} are being measured")
        await self._note_place(crew.mover)
        # A pod may leave its user or its group to its image, and then only its files tell who that is.
        user = report.owner and report.owner[0]
        if user and not move.state.owner and context.get("runAsUser") in (None, 0, user):
            await self.stop()
            move.state.owner = report.owner
        elif is_first and not report.problem:
            move.way.grouped = staged
        else:
            return report
        await move.run.save()
        raise Waiting(f"the mover of {move.name} is starting")

    async def copy(self, usage: Usage, due: Sequence[Transfer]) -> None:
        move, places = self.move, Places(self.move, usage, due)
        if not (crew := await self._living(usage)).mover or not text_at(crew.mover, "spec", "nodeName"):
            await places.find_way()
        errands = self._errands(due, _LIVE)
        crew = await self._remember(await self._ensure(crew, places, errands))
        await self._wait_until_running(crew, usage, errands, Task.COPY)
        await movers.follow(move, crew.mover, Task.COPY, f"the files of {move.name} are being copied while it runs")

    async def stand_by(self, usage: Usage, due: Sequence[Transfer]) -> None:
        move = self.move
        if move.turn.so_far.live:
            crew = await self._waiting(usage, due)
            if ended := movers.outcome(crew.mover, Task.FINISH):
                move.require(ended)
                await move.start_over(f"the mover of {move.name} has ended too early")
            await self._need_ready_nodes(crew)
            await movers.renew_estimate(move, crew.mover)
        await Places(move, usage, due).wait_until_open()

    async def finish(self, usage: Usage, due: Sequence[Transfer]) -> str:
        move, doing = self.move, f"the last changes of {self.move.name} are being copied"
        if move.turn.so_far.live:
            crew = await self._waiting(usage, due)
        else:
            errands, places = self._errands(due, (Task.FINISH,), live=False), Places(move, usage, due)
            crew = await self._remember(await self._ensure(await self._living(usage), places, errands))
        if not (told := annotations_of(crew.mover).get(STOPPED)):
            stopped = with_annotation({}, STOPPED, usage.hold)
            await move.kube.patch(Ref.to(POD, crew.mover, unchanged=False), stopped)
            raise Waiting(doing)
        if told != usage.hold:
            await move.start_over(HOLD_LOST)
        try:
            if not move.turn.so_far.live:
                await self._wait_until_running(crew, usage, errands, Task.FINISH)
            await movers.follow(move, crew.mover, Task.FINISH, doing)
        except Waiting:
            await self._need_ready_nodes(crew)
            raise
        return min(text_at(pod, "metadata", "creationTimestamp") for pod in crew.pods if pod)

    async def stop(self) -> None:
        with suppress(Waiting):
            for pod in (await self._crew()).pods:
                await pins.delete(self.move.kube, POD, pod)

    def _errands(
        self, due: Sequence[Transfer], tasks: Sequence[Task], unmounted: Sequence[Transfer] = (), *, live: bool = True
    ) -> list[Errand]:
        """The mover's, and the reader's if there is to be one."""
        name, sources = self.move.name, [one for one in due if one not in unmounted]
        if not (self.move.way.apart and sources):
            return [Errand(mover_name(name), tasks, due, sources, unmounted, live=live)]
        return [
            Errand(mover_name(name), tasks, due, (), unmounted, apart=True, live=live),
            Errand(reader_name(name), (Task.SERVE,), sources, sources, apart=True, live=live),
        ]

    async def _crew(self) -> Crew:
        move = self.move
        mover = await move.get(POD, mover_name(move.name))
        crew = Crew(mover, await move.get(POD, reader_name(move.name)) if move.way.apart else {})
        for pod in (pod for pod in crew.pods if pod and labels_of(pod).get(annotations.MOVE) != move.mark):
            raise Waiting(f"the name of the mover's pod, {name_of(pod)}, is taken by another pod", blocked=True)
        return crew

    async def _remember(self, crew: Crew) -> Crew:
        so_far = self.move.turn.so_far
        so_far.mover, so_far.reader = map(uid_of, crew.pods)
        await self.move.run.save()
        return crew

    async def _note_place(self, mover: Json) -> None:
        if self.move.way.apart:
            self.move.way.node = text_at(mover, "spec", "nodeName")
            await self.move.run.save()

    async def _living(self, usage: Usage) -> Crew:
        """The turn's movers, as far as they exist. If one has died, both are cleared away for others."""
        move, turn, crew = self.move, self.move.turn, await self._crew()
        for pod, uid in ((crew.reader, turn.so_far.reader), (crew.mover, turn.so_far.mover)):
            present = {} if is_deleting(pod) else pod
            if not (cause := deaths.DELETED if uid and not present else deaths.cause_of(present)):
                continue
            if not present and uid == (turn.so_far.reader or turn.so_far.mover):
                turn.so_far.let_back = []  # it looks like a drain, which wants the holder off that Node too
            why = await deaths.record(
                move, uid_of(present) or uid, cause, furthest=turn.furthest, held=bool(usage.hold)
            )
            if turn.so_far.live:  # the next ones catch up while the holder runs
                await move.start_over(why)
            await self.stop()
            await self._remember(Crew({}, {}))
            raise Waiting(why)
        return crew

    async def _waiting(self, usage: Usage, due: Sequence[Transfer]) -> Crew:
        """The movers that have copied while the holder ran."""
        crew, errands = await self._living(usage), self._errands(due, _LIVE)
        if not all(pod and _fits(pod, usage, errand) for pod, errand in zip(crew.pods, errands, strict=False)):
            await self.move.start_over(f"the mover of {self.move.name} has gone, or is no longer beside it")
        await self._wait_until_running(crew, usage, errands, Task.FINISH)
        return crew

    async def _wait_until_running(self, crew: Crew, usage: Usage, errands: list[Errand], task: Task) -> None:
        move = self.move
        if len(errands) > 1:
            await pairing.introduce(move, *crew.pods)
            await starting.wait_for(move, usage, errands[1], crew.reader, Task.SERVE)
            if ended := movers.outcome(crew.reader, Task.SERVE):
                move.require(MoverReport(problem=ended.problem or "its reader has ended"))
        await starting.wait_for(move, usage, errands[0], crew.mover, task)

    async def _need_ready_nodes(self, crew: Crew) -> None:
        """What the cluster says of a pod on any other cannot be believed."""
        for pod in crew.pods:
            if (node := text_at(pod, "spec", "nodeName")) and not topology.is_ready(await self.move.get(NODE, node)):
                raise Unavailable(f"the Node {node}, on which {name_of(pod)} runs, is not ready")

    async def _ensure(self, crew: Crew, places: Places, errands: list[Errand]) -> Crew:
        move, pairs = self.move, list(zip(crew.pods, [*errands, None], strict=False))
        try:
            if any(pod and not (errand and _fits(pod, places.usage, errand)) for pod, errand in pairs):
                await self._need_ready_nodes(crew)
                raise Waiting(f"an earlier mover of {move.name} is ending")
            if not text_at(crew.mover, "spec", "nodeName"):
                await places.wait_until_open()
        except Waiting:
            if move.name in move.run.journal.replicas:
                await self._remember(Crew({}, {}))  # their going is no death
            await self.stop()
            raise
        move.follow_config()
        mover, reader = [pod or (await creating.create(places, errand) if errand else {}) for pod, errand in pairs]
        return Crew(mover, reader)


def _fits(pod: Json, usage: Usage, errand: Errand) -> bool:
    """Whether it is there for this very errand, and where the holder is if it is to be there."""
    containers = [one for key in ("initContainers", "containers") for one in maps_at(pod, "spec", key)]
    tasks = [one["name"] for one in containers if one["name"] in list(Task) and one["name"] != Task.PREPARE]
    is_apart = any(APART in one.get("args", ()) for one in containers)
    node, is_beside = text_at(pod, "spec", "nodeName"), True
    if errand.sources and usage.host:
        is_beside = node == usage.node if node else topology.allow(topology.of_pod(pod["spec"]), usage.host)
    is_for_it = (tasks, set(claims_named_by(pod)), is_apart) == (list(errand.tasks), errand.claims, errand.apart)
    return is_for_it and is_beside and not is_deleting(pod)
