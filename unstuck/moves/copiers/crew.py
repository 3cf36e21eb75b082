"""Keeping the right movers there for one holder: one pod, or a writer and its reader."""

from collections.abc import Sequence
from dataclasses import dataclass

from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import topology
from unstuck.kube.objects import Json, claims_named_by, is_deleting, labels_of, maps_at, name_of, text_at, uid_of
from unstuck.kube.resources import NODE, POD
from unstuck.moves.copiers import creating, deaths, movers, pairing, starting
from unstuck.moves.copiers.places import Places
from unstuck.moves.interfaces import Unavailable, Usage
from unstuck.moves.move import Move
from unstuck.moves.pods import APART, Errand, mover_name, reader_name
from unstuck.moves.transfers import Transfer
from unstuck.moves.volumes import pins
from unstuck_mover.protocol import MoverReport, Task

Errands = Sequence[Errand]  # the mover's, and the reader's if there is to be one


def errands_for(
    move: Move, due: Sequence[Transfer], *tasks: Task, unmounted: Sequence[Transfer] = (), live: bool = True
) -> Errands:
    sources = [one for one in due if one not in unmounted]
    if not (move.way.apart and sources):
        return [Errand(mover_name(move.name), tasks, due, sources, unmounted, live=live)]
    return [
        Errand(mover_name(move.name), tasks, due, (), unmounted, apart=True, live=live),
        Errand(reader_name(move.name), (Task.SERVE,), sources, sources, apart=True, live=live),
    ]


@dataclass(frozen=True)
class Crew:
    """The pods as they were just read. Each is empty if there is none."""

    move: Move
    mover: Json
    reader: Json

    @classmethod
    async def of(cls, move: Move) -> "Crew":
        mover = await move.get(POD, mover_name(move.name))
        crew = cls(move, mover, await move.get(POD, reader_name(move.name)) if move.way.apart else {})
        for pod in (pod for pod in crew.pods if labels_of(pod).get(annotations.MOVE) != move.mark):
            raise Waiting(f"the name of the mover's pod, {name_of(pod)}, is taken by another pod", blocked=True)
        return crew

    @property
    def pods(self) -> list[Json]:
        return [pod for pod in (self.mover, self.reader) if pod]

    @property
    def node(self) -> str:
        """Where the new volumes are written."""
        return text_at(self.mover, "spec", "nodeName")

    @property
    def created(self) -> str:
        return min(text_at(pod, "metadata", "creationTimestamp") for pod in self.pods)

    def fits(self, usage: Usage, errands: Errands) -> bool:
        """Whether each pod that exists is there for its errand."""
        pairs = zip((self.mover, self.reader), (*errands, None), strict=False)
        return all(errand and _fits(pod, usage, errand) for pod, errand in pairs if pod)

    async def dismiss(self) -> None:
        """They are forgotten first, so that their going is not taken for a death."""
        await Crew(self.move, {}, {}).remember()
        for pod in self.pods:
            await pins.delete(self.move.kube, POD, pod)

    async def remember(self) -> None:
        if turn := self.move.run.journal.replicas.get(self.move.name):  # in the step `stage` there is none
            turn.so_far.mover, turn.so_far.reader = uid_of(self.mover), uid_of(self.reader)
            await self.move.run.save()

    async def completed(self, places: Places, errands: Errands) -> "Crew":
        try:
            if not self.fits(places.usage, errands):
                await self.need_ready_nodes()
                raise Waiting(f"an earlier mover of {self.move.name} is ending")
            if not self.node:
                await places.wait_until_open()
        except Waiting:
            await self.dismiss()
            raise
        self.move.follow_config()
        mover = self.mover or await creating.create(places, errands[0])
        reader = self.reader or (await creating.create(places, errands[1]) if errands[1:] else {})
        return Crew(self.move, mover, reader)

    async def need_alive(self, usage: Usage) -> None:
        """If one has died, both are cleared away for others."""
        move, turn = self.move, self.move.run.journal.replicas.get(self.move.name)
        known = (turn.so_far.reader, turn.so_far.mover) if turn else ("", "")
        for pod, uid in zip((self.reader, self.mover), known, strict=True):
            present = {} if is_deleting(pod) else pod
            if not (cause := deaths.DELETED if uid and not present else deaths.cause_of(present)):
                continue
            if turn and not present and uid == next(filter(None, known)):
                turn.so_far.let_back = []  # it looks like a drain, which wants the holder off that Node too
            furthest = turn.furthest if turn else 0
            why = await deaths.record(move, uid_of(present) or uid, cause, furthest=furthest, held=bool(usage.hold))
            if turn and turn.so_far.live:  # the next ones catch up while the holder runs
                await move.start_over(why)
            await self.dismiss()
            raise Waiting(why)

    async def need_running(self, usage: Usage, errands: Errands, task: Task) -> None:
        """Or the mover's task has ended."""
        move = self.move
        if errands[1:]:
            await pairing.introduce(move, self.mover, self.reader)
            await starting.wait_for(move, usage, errands[1], self.reader, Task.SERVE)
            if ended := movers.outcome(self.reader, Task.SERVE):
                move.require(MoverReport(problem=ended.problem or "its reader has ended"))
        await starting.wait_for(move, usage, errands[0], self.mover, task)

    async def need_ready_nodes(self) -> None:
        """What the cluster says of a pod on any other cannot be believed."""
        for pod in self.pods:
            if (node := text_at(pod, "spec", "nodeName")) and not topology.is_ready(await self.move.get(NODE, node)):
                raise Unavailable(f"the Node {node}, on which {name_of(pod)} runs, is not ready")


def _fits(pod: Json, usage: Usage, errand: Errand) -> bool:
    """Whether it is there for this very errand, and where the holder is if it is to be there."""
    containers = [one for key in ("initContainers", "containers") for one in maps_at(pod, "spec", key)]
    tasks = [one["name"] for one in containers if one["name"] in list(Task) and one["name"] != Task.PREPARE]
    is_apart = any(APART in one.get("args", ()) for one in containers)
    is_for_it = (tasks, set(claims_named_by(pod)), is_apart) == (list(errand.tasks), errand.claims, errand.apart)
    is_beside = not (errand.sources and usage.host) or topology.allow(topology.of_pod(pod["spec"]), usage.host)
    return is_for_it and is_beside and not is_deleting(pod)
