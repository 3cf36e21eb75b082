"""PostgreSQL under pgbench: a move beside a plain restart, a copy by hand, and one read of the files that changed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from tests.node.database import Database
from tests.node.pgbench import RATE, Pgbench
from tests.support.objects import obj
from tests.support.sets import claim
from tests.support.space import Space, is_up
from tools.benchmarks.figures import alternating, show
from tools.benchmarks.moves import over_ssh
from tools.benchmarks.moves.replica import PATIENCE_SECONDS, Moved, Replica, seconds_in_pod, show_estimates
from tools.benchmarks.moves.timeline import DATA, REPLICA
from unstuck.config.model import MoverSettings
from unstuck.demo.cluster.processes import wait_for
from unstuck.errors import UnstuckError
from unstuck.kube.objects import has_finished, text_at
from unstuck.kube.resources import CLAIM, POD

_LOAD_SECONDS = 8  # in which it writes to every one of the large files
_RATE_SECONDS = 4  # the last of those, when the client has long been connected again


class _Sides:
    """Each side gives its seconds, and leaves the replica running."""

    def __init__(self, space: Space, image: str, storage_class: str, scale: int, apart: bool) -> None:
        self._space, self._class, self._apart = space, storage_class, apart
        self._database = Database(space, image, storage_class)
        self._mebibytes = 20 * scale + 2048  # 15 MiB of tables for each unit of scale, and 1 GiB of WAL
        self._replica = Replica(space, lambda size: self._database.manifest({"data": size}), self._mebibytes)
        self.pgbench = Pgbench(self._database, REPLICA)
        self.pgbench.start(scale)
        self._replica.seconds_down(self._replica.restart)  # its checkpoint writes what the filling left in memory
        self._up_since = time.time()
        self.moves: list[Moved] = []
        self.rates: list[float] = []
        self.changed_mebibytes: list[float] = []

    def _await_load(self) -> None:
        time.sleep(max(self._up_since + _LOAD_SECONDS - time.time(), 0))
        self.rates.append(self.pgbench.transactions(_RATE_SECONDS) / _RATE_SECONDS)

    @contextmanager
    def _under_load(self) -> Iterator[None]:
        self._await_load()
        yield
        self._up_since = time.time()
        self._replica.settle()

    def _create_claim(self) -> None:
        spec = claim(size=f"{self._mebibytes}Mi", storageClassName=self._class)["spec"]
        self._space.create(obj("v1", CLAIM.kind, "copy", spec=spec))

    def _rsync(self, *arguments: str) -> None:
        self._replica.create_pod("rsync", ["rsync", *arguments], {"data": DATA, "copy": "copy"})
        wait_for(lambda: has_finished(self._database.pod("rsync")), "rsync to end", PATIENCE_SECONDS)
        if text_at(self._database.pod("rsync"), "status", "phase") != "Succeeded":
            raise UnstuckError(f"rsync has failed: {self._space.kubectl('logs', 'rsync').stdout}")
        self._space.api.delete(POD, self._space.name, "rsync")

    def restart(self) -> float:
        with self._under_load():
            return self._replica.seconds_down(self._replica.restart)

    def by_hand(self) -> float:
        """The new volume is formatted beforehand, and the copy is neither flushed, compared nor bound in its place."""

        def copy_while_stopped() -> None:
            self._replica.stop()
            self._rsync("-aHAXS", "--numeric-ids", "/data/", "/copy/files")
            self._replica.start()

        self._create_claim()
        self._rsync("--version")
        with self._under_load():
            down = self._replica.seconds_down(copy_while_stopped)
            self._space.api.delete(CLAIM, self._space.name, "copy")
        return down

    def over_ssh(self) -> float:
        """While the replica runs, as a move's first copy. It is as easy a task as that by hand."""
        self._create_claim()
        with over_ssh.ready_to_copy(self._replica, "copy") as copy:
            self._await_load()
            seconds = copy()
        self._space.api.delete(CLAIM, self._space.name, "copy")
        # As after every other side. The next would else pay for the pages that this one's load has left dirty.
        self._replica.seconds_down(self._replica.restart)
        self._up_since = time.time()
        self._replica.settle()
        print(f"  rsync over ssh: {seconds:.1f} s", flush=True)
        return seconds

    def move(self) -> float:
        with self._under_load():
            self.moves.append(self._replica.move_off_node() if self._apart else self._replica.move())
        return self.moves[-1].timeline.down

    def read(self) -> float:
        """`cat` of the files that were written since the replica started, with the cache that a last pass finds.

        So its pod has the mover's memory limit, which bounds what it can cache. It reads every file while the replica
        runs, as the live copy does, and keeps the volume mounted while the replica stops. No cache is dropped.
        """
        space, changed = self._space, ("find", "/data", "-type", "f", "-newermt", f"@{self._up_since}")
        self._replica.create_pod("reader", ["sleep", "infinity"], {"data": DATA}, resources=MoverSettings().resources)
        wait_for(lambda: is_up(self._database.pod("reader")), "the reader to start")
        # A file that the database removes meanwhile does not matter here.
        self._database.execute("reader", "sh", "-c", "find /data -type f -exec cat {} + > /dev/null || true")
        with self._under_load():
            self._replica.stop()
            lines = self._database.execute("reader", *changed, "-printf", r"%s %p\n").splitlines()
            sizes, paths = zip(*map(str.split, lines), strict=True)
            seconds = seconds_in_pod(space, "reader", 'cat "$@" > /dev/null', *paths)
            self.changed_mebibytes.append(sum(map(int, sizes)) / 2**20)
            space.api.delete(POD, space.name, "reader")
            self._replica.start()
            wait_for(lambda: not self._database.pod("reader"), "the reader to go")
        return seconds


def _show_median(what: str, seconds: list[float]) -> float:
    show(what, f"{median(seconds):.2f} s ({', '.join(f'{one:.2f}' for one in seconds)})")
    return median(seconds)


def _show_first_copy(moves: list[Moved], rsyncs: list[float]) -> None:
    rsync = _show_median("rsync over ssh", rsyncs)
    first = _show_median("a move's first copy", [one.first_copy for one in moves])
    show("that beside rsync over ssh", f"{first / rsync:.2f} times", "1.5 times", first <= 1.5 * rsync)
    _show_median("with the rounds that catch up", [one.live_copy for one in moves])
    peak = max(one.peak_mebibytes for one in moves)
    show("peak memory of the larger pod", f"{peak:.0f} MiB", "under 256 MiB", 0 < peak < 256)


def measure(space: Space, image: str, storage_class: str, scale: int, rounds: int, *, apart: bool) -> None:
    """With `apart`, each move is one off the replica's node. Its time down is held to the same anchors."""
    sides = _Sides(space, image, storage_class, scale, apart)
    taken = {side: [] for side in (sides.restart, sides.read, sides.by_hand, *[sides.over_ssh] * apart, sides.move)}
    for side in alternating(rounds or (3 if scale <= 130 else 2), list(taken)):
        taken[side].append(side())

    rate = median(sides.rates)
    figure = f"{rate:.0f} ({min(sides.rates):.0f} to {max(sides.rates):.0f})"
    show("transactions a second, before each side", figure, f"{RATE}, within a fifth", abs(rate - RATE) <= RATE / 5)
    restart = _show_median("down for a plain restart", taken[sides.restart])
    by_hand = _show_median("down for stop, rsync and start", taken[sides.by_hand]) - restart
    extra = _show_median("down in a move", taken[sides.move]) - restart
    read = _show_median(f"one read of the changed files, {median(sides.changed_mebibytes):.0f} MiB", taken[sides.read])
    figure = f"{extra:.1f} s of {by_hand:.1f} s, {extra / by_hand:.2f} times"
    show("the move's extra beside that of rsync", figure, "0.3 times", extra <= 0.3 * by_hand)
    figure, most = f"{extra:.1f} s of {read:.1f} s, {extra / read:.2f} times", 1.5 * read + 3
    show("the move's extra beside one read", figure, f"1.5 times plus 3 s, or {most:.1f} s", extra <= most)
    show_estimates(sides.moves)
    if apart:
        _show_first_copy(sides.moves, taken[sides.over_ssh])
    corruption, imbalance = sides.pgbench.corruption(), sides.pgbench.imbalance()
    show("pg_amcheck", corruption or "clean", "clean", not corruption)
    show(
        "the balances", imbalance or f"equal after {sides.pgbench.transactions()} transactions", "equal", not imbalance
    )
