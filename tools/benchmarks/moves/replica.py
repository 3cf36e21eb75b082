"""A StatefulSet of one replica on one claim, which is stopped, started and moved."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from tests.support.moves import all_volumes, volumes_of
from tests.support.objects import obj
from tests.support.space import Space, is_up
from tools.benchmarks.figures import show
from tools.benchmarks.moves import mover_processes, timeline
from tools.benchmarks.moves.timeline import DATA, MOVER, REPLICA, Moment, Timeline
from unstuck.changes.journal_secret import JournalSecret
from unstuck.demo.cluster.processes import Process, wait_for
from unstuck.errors import UnstuckError
from unstuck.kube.objects import Json, text_at
from unstuck.kube.resources import POD, STATEFUL_SET, VOLUME, Ref
from unstuck_mover.protocol import Task

PATIENCE_SECONDS = 1200
_SHRINK_MEBIBYTES = 16  # a smaller claim is what asks for a move


@dataclass(frozen=True)
class Moved:
    timeline: Timeline
    seconds: float  # of the whole move
    estimate: float | None  # of the time down, as the journal had it when the replica stopped
    peak_mebibytes: float
    first_copy: float  # from the start of its process until the first round has been flushed and compared
    live_copy: float  # the same with the rounds that catch up


class Replica:
    def __init__(self, space: Space, manifest: Callable[[str], Json], mebibytes: int) -> None:
        """`manifest` is given the size of the claim."""
        self.space, self._manifest, self._mebibytes = space, manifest, mebibytes
        self._command: Process | None = None  # that carries out the latest move, unless the auditor does
        self._apply()
        self._until(lambda: is_up(self._pod()), "the replica to be ready")

    def _apply(self) -> None:
        manifest = self._manifest(f"{self._mebibytes}Mi")
        manifest["spec"]["replicas"] = 1
        # Or the kubelet would change the group of every file at each start.
        pod = manifest["spec"]["template"]["spec"]
        pod["securityContext"] = pod["securityContext"] | {"fsGroupChangePolicy": "OnRootMismatch"}
        self.space.apply(manifest)

    def _pod(self) -> Json:
        return self.space.api.get(POD, self.space.name, REPLICA)

    @property
    def node(self) -> str:
        return text_at(self._pod(), "spec", "nodeName")

    def create_pod(
        self, name: str, command: list[str], claims: dict[str, str], pod: Json | None = None, **container: Json
    ) -> None:
        """Like the replica's, with each claim at /<its key>."""
        spec = self.space.live()["spec"]["template"]["spec"]
        mounts = [{"name": key, "mountPath": f"/{key}"} for key in claims]
        spec["containers"][0] |= {"command": command, "volumeMounts": mounts, "startupProbe": None, **container}
        spec["volumes"] = [{"name": key, "persistentVolumeClaim": {"claimName": it}} for key, it in claims.items()]
        spec |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, **(pod or {})}
        self.space.create(obj("v1", POD.kind, name, spec=spec))

    def _until(self, condition: Callable[[], object], what: str) -> None:
        wait_for(condition, what, PATIENCE_SECONDS, longest_pause=0.1)

    def _scale(self, replicas: int) -> None:
        self.space.api.patch(STATEFUL_SET, self.space.name, "db", {"spec": {"replicas": replicas}}, "scale")

    def stop(self) -> None:
        self._scale(0)
        self._until(lambda: not self._pod(), "the replica to stop")

    def start(self) -> None:
        self._scale(1)
        self._until(lambda: is_up(self._pod()), "the replica to be ready")

    def restart(self) -> None:
        self.space.api.delete(POD, self.space.name, REPLICA)

    def settle(self) -> None:
        """Otherwise one side would wait for the disk to take what another has written, or to delete what it left."""
        self._until(lambda: len(all_volumes(self.space)) == 1, "the spare volume to go")
        os.sync()

    def seconds_down(self, action: Callable[[], object]) -> float:
        with timeline.following(self.space) as seen:
            action()
            self._until(lambda: Moment.READY in seen, "the replica to be ready again")
        print(f"  Without a move: {seen}", flush=True)
        return seen.down

    def _is_moving(self) -> bool:
        if self._command and (status := self._command.child.poll()) != 0:
            if status:
                self._command.check()
            return True
        return bool(self.space.pending() or self.space.journal())

    def wait_during_move(self, condition: Callable[[], object], what: str) -> None:
        """It asks the API server only once a second, since that shares two cores with the move."""
        ask_at = time.monotonic() + 1

        def has_come() -> object:
            nonlocal ask_at
            if time.monotonic() > ask_at:
                if not self._is_moving() and not condition():
                    raise UnstuckError("\n".join([f"the move ended before {what}:", *self.space.events()]))
                ask_at = time.monotonic() + 1
            return condition()

        self._until(has_come, what)

    def move(self, before_the_stop: Callable[[], object] = lambda: None) -> Moved:
        """To a smaller volume on the same node."""

        def begin() -> None:
            self._mebibytes -= _SHRINK_MEBIBYTES
            self.space.accept("move-data")
            self._apply()
            before_the_stop()

        return self._timed_move(begin)

    def move_off_node(self) -> Moved:
        cluster, left = self.space.cluster, self.node

        def begin() -> None:
            arguments = "move", "-n", self.space.name, "db", "--off-node", left
            self._command = cluster.spawn("move", [*cluster.command("unstuck"), *arguments])

        moved = self._timed_move(begin)
        if self.node == left:
            raise UnstuckError(f"the replica is still on {left}")
        return moved

    def _estimate(self) -> float | None:
        api, ref = self.space.api, Ref(STATEFUL_SET, self.space.name, "db")
        journal = api.call(JournalSecret.by_hand(api.kube, ref).load()) if self._command else self.space.journal()
        return journal.replicas[REPLICA].estimate

    def _ends_of_rounds(self) -> list[float]:
        """Only lines from the end of the first on have an estimate. The runtime has stamped each with its time."""
        path, params = POD.path(self.space.name, MOVER, "log"), {"container": Task.COPY, "timestamps": "true"}
        log = self.space.api.call(self.space.api.kube._send("GET", path, params, {}, None)).decode()
        return [datetime.fromisoformat(one.split()[0]).timestamp() for one in log.splitlines() if "lastPass" in one]

    def _timed_move(self, begin: Callable[[], None]) -> Moved:
        space, old, began = self.space, volumes_of(self.space)[DATA], time.perf_counter()
        with timeline.following(space) as seen, mover_processes.watching(seen) as processes:
            begin()
            self.wait_during_move(lambda: Moment.TERMINATING in seen, "the replica's stop")
            estimate = self._estimate()
            first, *_, last = self._ends_of_rounds()
            self._until(lambda: Moment.READY in seen, "the replica to be ready again")
        if volumes_of(space)[DATA] == old:
            raise UnstuckError("\n".join(["the replica is back on its old volume:", *space.events()]))
        self._until(lambda: not self._is_moving(), "the move to end")
        copies = first - processes.copy_began_at, last - processes.copy_began_at
        moved = Moved(seen, time.perf_counter() - began, estimate, processes.peak_mebibytes, *copies)
        space.api.patch(VOLUME, "", old, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
        print(f"  A move of {moved.seconds:.0f} s, in {moved.peak_mebibytes:.0f} MiB: {seen}", flush=True)
        return moved


def show_estimates(moves: Sequence[Moved]) -> None:
    """Each move is held to its own estimate."""
    pairs = [(one.timeline.down, one.estimate) for one in moves]
    said = (f"{down:.1f} s of {'none' if estimate is None else f'{estimate:.1f} s'}" for down, estimate in pairs)
    holds = all(estimate is not None and down <= 2 * estimate + 3 for down, estimate in pairs)
    show("down, and its estimate", ", ".join(said), "twice, plus 3 s", holds)


def seconds_in_pod(space: Space, pod: str, script: str, *arguments: str) -> float:
    """By the pod's clock, so that starting the command there does not count."""
    timed = f"date +%s.%N; {script}; date +%s.%N"
    began, ended = space.kubectl("exec", pod, "--", "sh", "-ec", timed, "sh", *arguments).stdout.split()
    return float(ended) - float(began)
