"""Copying by one pod, the mover, which runs on the holder's node and mounts the old and the new volumes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from unstuck.changes import progress
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    is_deleting,
    labels_of,
    maps_at,
    name_of,
    text_at,
    uid_of,
    with_annotation,
)
from unstuck.kube.resources import POD, Ref
from unstuck.moves.copiers import deaths, movers
from unstuck.moves.interfaces import Usage
from unstuck.moves.move import HOLD_LOST, Move
from unstuck.moves.pods import STOPPED, PodDesign, mover_name
from unstuck.moves.transfers import Transfer
from unstuck.moves.volumes import pins
from unstuck_mover.protocol import MoverReport, Task


@dataclass(frozen=True)
class Beside:
    move: Move

    async def try_out(self, usage: Usage, due: Sequence[Transfer]) -> MoverReport:
        move, mover = self.move, await self._current()
        if not is_deleting(mover) and (cause := deaths.cause_of(mover)):
            why = await deaths.record(move, uid_of(mover), cause, furthest=0, held=False)
            await self.stop()
            raise Waiting(why)
        mover = await self._ensure(mover, usage, due, Task.CHECK)
        if not (report := await movers.outcome(move, mover, Task.CHECK)):
            raise Waiting(f"the files of {move.name} are being measured")
        # A pod may leave its user or its group to its image, and then only its files tell who that is.
        user, runs_as = report.owner and report.owner[0], PodDesign.of(move, usage).context(due).get("runAsUser")
        if user and not move.state.owner and runs_as in (None, 0, user):
            await pins.delete(move.kube, POD, mover)
            move.state.owner = report.owner
            await move.run.save()
            raise Waiting(f"the mover of {move.name} is starting")
        return report

    async def copy(self, usage: Usage, due: Sequence[Transfer]) -> None:
        move, so_far = self.move, self.move.turn.so_far
        mover = await self._ensure(await self._living(usage), usage, due, Task.COPY, Task.FINISH)
        was_announced, so_far.announced, so_far.mover = so_far.announced, True, uid_of(mover)
        await move.run.save()
        if not was_announced:
            names = ", ".join(one.name for one in due)
            await move.run.tell(progress.COPYING, f"{move.name}: copying {names} while it runs")
        await movers.follow(move, mover, Task.COPY, f"the files of {move.name} are being copied while it runs")

    async def stand_by(self, usage: Usage, due: Sequence[Transfer]) -> None:
        mover = await self._waiting(usage, due)
        if ended := await movers.outcome(self.move, mover, Task.FINISH):
            self.move.require(ended)
            await self.move.start_over(f"the mover of {self.move.name} has ended too early")
        await movers.renew_estimate(self.move, mover)

    async def finish(self, usage: Usage, due: Sequence[Transfer]) -> str:
        move, doing = self.move, f"the last changes of {self.move.name} are being copied"
        if move.turn.so_far.live:
            mover = await self._waiting(usage, due)
        else:
            mover = await self._ensure(await self._living(usage), usage, due, Task.FINISH, stopped=usage.hold)
            move.turn.so_far.mover = uid_of(mover)
            await move.run.save()
        if not (told := annotations_of(mover).get(STOPPED)):
            await move.kube.patch(Ref.to(POD, mover), with_annotation({}, STOPPED, usage.hold))
            raise Waiting(doing)
        if told != usage.hold:
            await move.start_over(HOLD_LOST)
        await movers.follow(move, mover, Task.FINISH, doing)
        return text_at(mover, "metadata", "creationTimestamp")

    async def stop(self) -> None:
        with suppress(Waiting):
            await pins.delete(self.move.kube, POD, await self._current())

    async def _current(self) -> Json:
        mover = await self.move.get(POD, mover_name(self.move.name))
        if mover and labels_of(mover).get(annotations.MOVE) != self.move.mark:
            raise Waiting(f"the name of the mover's pod, {name_of(mover)}, is taken by another pod", blocked=True)
        return mover

    async def _living(self, usage: Usage) -> Json:
        """The turn's mover, if there is one. One that has died is cleared away for another."""
        move, turn, mover = self.move, self.move.turn, await self._current()
        uid, present = turn.so_far.mover, {} if is_deleting(mover) else mover
        if not (cause := deaths.DELETED if uid and not present else deaths.cause_of(present)):
            return mover
        why = await deaths.record(move, uid_of(present) or uid, cause, furthest=turn.furthest, held=bool(usage.hold))
        if turn.so_far.live:  # the next one catches up while the holder runs
            await move.start_over(why)
        await self.stop()
        turn.so_far.mover = ""
        await move.run.save()
        raise Waiting(why)

    async def _waiting(self, usage: Usage, due: Sequence[Transfer]) -> Json:
        """The mover that has copied while the holder ran."""
        if not _fits(mover := await self._living(usage), usage, due, Task.COPY):
            await self.move.start_over(f"the mover of {self.move.name} has gone, or is no longer beside it")
        return mover

    async def _ensure(
        self, mover: Json, usage: Usage, due: Sequence[Transfer], *tasks: Task, stopped: str = ""
    ) -> Json:
        """As root if the namespace admits that, and else as the holder's user."""
        move, design = self.move, PodDesign.of(self.move, usage)
        if mover:
            if _fits(mover, usage, due, tasks[0]):
                return mover
            if tasks[0] is not Task.CHECK:  # its going is no death
                move.turn.so_far.mover = ""
                await move.run.save()
            await pins.delete(move.kube, POD, mover)
            raise Waiting(f"an earlier mover of {move.name} is ending")
        move.follow_config()
        candidates = (design.mover(due, tasks, stopped, as_root=as_root) for as_root in (True, False))
        return await move.create(POD, f"the mover of {move.name}", *candidates)


def _fits(mover: Json, usage: Usage, due: Sequence[Transfer], task: Task) -> bool:
    """Whether it is there for these very claims, and where the holder is."""
    tasks = {one["name"] for key in ("initContainers", "containers") for one in maps_at(mover, "spec", key)}
    staged = set(claims_named_by(mover)) - {one.name for one in due}
    nodes = {text_at(mover, "spec", "nodeName"), usage.node} - {""}
    return not is_deleting(mover) and task in tasks and staged == {one.staging for one in due} and len(nodes) < 2
