"""Copying by pods, the movers. One that runs beside the holder mounts the old and the new volumes. If the new ones
are on another Node, it runs there, and a second one beside the holder reads the old volumes for it.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from unstuck.errors import AtWork, Waiting
from unstuck.kube.objects import annotations_of, digest, parse_time, text_at, uid_of, with_annotation
from unstuck.kube.resources import CLAIM, POD, Ref
from unstuck.moves.copiers import movers
from unstuck.moves.copiers.crew import Crew, errands_for
from unstuck.moves.copiers.places import Places
from unstuck.moves.interfaces import Usage
from unstuck.moves.move import HOLD_LOST, Move
from unstuck.moves.pods import STOPPED, Errand, PodDesign, mover_name
from unstuck.moves.transfers import Transfer
from unstuck_mover.protocol import MoverReport, Task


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
        errands = [Errand(mover_name(move.name), ())]
        scout = await (await Crew.of(move)).completed(places, errands)
        if not scout.node:
            await scout.need_running(usage, errands, Task.PREPARE)
        await self._note_place(scout)
        return scout.node

    async def try_out(self, usage: Usage, due: Sequence[Transfer]) -> MoverReport:
        move, crew, places = self.move, await self._living(usage), Places(self.move, usage, due)
        await places.find_way()
        context, unshared = PodDesign.of(move, usage).context(due), move.unshared(due)
        # A pod that mounts an old volume has no fsGroup, so one that mounts only the new ones has to come first.
        staged = digest([uid_of(await move.get(CLAIM, one.staging)) for one in due])
        is_first = "fsGroup" in context and not move.way.apart and move.way.grouped != staged and unshared != due
        errands = errands_for(move, due, Task.CHECK, unmounted=due if is_first else unshared)
        crew = await crew.completed(places, errands)
        await crew.need_running(usage, errands, Task.CHECK)
        if not (report := movers.outcome(crew.mover, Task.CHECK)):
            raise AtWork(f"the files of {move.name} are being measured")
        move.way.has_shared |= bool(usage.node and errands[-1].sources)
        await self._note_place(crew)
        # A pod may leave its user or its group to its image, and then only its files tell who that is.
        user = report.owner and report.owner[0]
        if user and not move.state.owner and context.get("runAsUser") in (None, 0, user):
            await crew.dismiss()
            move.state.owner = report.owner
        elif is_first and not report.problem:
            move.way.grouped = staged
        else:
            return report
        await move.run.save()
        raise Waiting(f"the mover of {move.name} is starting")

    async def copy(self, usage: Usage, due: Sequence[Transfer]) -> None:
        move, crew, places = self.move, await self._living(usage), Places(self.move, usage, due)
        if not crew.node:
            await places.find_way()
        errands = errands_for(move, due, Task.COPY, Task.FINISH)
        crew = await crew.completed(places, errands)
        await crew.remember()
        await crew.need_ready_nodes()
        await crew.need_running(usage, errands, Task.COPY)
        await movers.follow(move, crew.mover, Task.COPY, f"the files of {move.name} are being copied while it runs")

    async def stand_by(self, usage: Usage, due: Sequence[Transfer]) -> None:
        move, places = self.move, Places(self.move, usage, due)
        if not move.turn.so_far.live:
            return await places.wait_until_open()
        crew = await self._waiting(usage, due)
        if ended := movers.outcome(crew.mover, Task.FINISH):
            move.require(ended)
            await move.start_over(f"the mover of {move.name} has ended too early")
        await crew.need_ready_nodes()
        self._wait_out_last_pod(usage, crew)
        await movers.renew_estimate(move, crew.mover)
        return await places.wait_until_open(crew.node)

    async def finish(self, usage: Usage, due: Sequence[Transfer]) -> str:
        move, doing = self.move, f"the last changes of {self.move.name} are being copied"
        errands = errands_for(move, due, Task.FINISH, live=False)
        if live := move.turn.so_far.live:
            crew = await self._waiting(usage, due)
        else:
            crew = await (await self._living(usage)).completed(Places(move, usage, due), errands)
            await crew.remember()
        if not (told := annotations_of(crew.mover).get(STOPPED)):
            await move.kube.patch(Ref.to(POD, crew.mover, unchanged=False), with_annotation({}, STOPPED, usage.hold))
            raise Waiting(doing)
        if told != usage.hold:
            await move.start_over(HOLD_LOST)
        try:
            if not live:
                await crew.need_running(usage, errands, Task.FINISH)
            await movers.follow(move, crew.mover, Task.FINISH, doing)
        except Waiting:
            await crew.need_ready_nodes()
            raise
        return crew.created

    async def stop(self) -> None:
        with suppress(Waiting):
            await (await Crew.of(self.move)).dismiss()

    async def _note_place(self, crew: Crew) -> None:
        self.move.way.node = crew.node if self.move.way.apart else ""
        await self.move.run.save()

    async def _living(self, usage: Usage) -> Crew:
        crew = await Crew.of(self.move)
        await crew.need_alive(usage)
        return crew

    async def _waiting(self, usage: Usage, due: Sequence[Transfer]) -> Crew:
        """The movers that have copied while the holder ran."""
        crew, errands = await self._living(usage), errands_for(self.move, due, Task.COPY, Task.FINISH)
        if len(crew.pods) != len(errands) or not crew.fits(usage, errands):
            await self.move.start_over(f"the mover of {self.move.name} has gone, or is no longer beside it")
        await crew.need_running(usage, errands, Task.FINISH)
        return crew

    def _wait_out_last_pod(self, usage: Usage, crew: Crew) -> None:
        """One that was deleted by force may write on for its grace period, and a pod with no Node has nothing to stop.

        A drain is no such case, and it replaces the movers too.
        """
        created = text_at(usage.pod, "metadata", "creationTimestamp")
        grace = usage.like.get("terminationGracePeriodSeconds", 0)
        if not usage.node and created > crew.created and time.time() < (parse_time(created) or 0) + grace:
            raise Waiting(f"the last pod of {self.move.name} has gone, but its containers may not have ended yet")
