"""How long the cluster is without a leader after the leading auditor is killed."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import show, timed
from unstuck.demo.cluster import control_plane
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import Container, Release

_ROUNDS = 3


def _until_it_leads(auditor: Container) -> None:
    wait_for(lambda: auditor.metric("unstuck_leader"), "an auditor to lead")


def _first_leader(release: Release) -> Container:
    release.install({})
    leader = release.start("auditor")
    _until_it_leads(leader)
    return leader


def run() -> None:
    with control_plane.running(stand_in=False) as cluster:
        release, times = Release(cluster), []
        leader = _first_leader(release)
        for _ in range(_ROUNDS):
            follower = release.start("auditor")
            leader.process.kill()
            times.append(timed(partial(_until_it_leads, follower)))
            leader = follower
    show(f"after SIGKILL (slowest of {_ROUNDS})", f"{max(times):.1f} s", "20 s", max(times) <= 20)


def compare(comparison: Comparison) -> None:
    """Nearly all of a handover is waiting for the Lease to expire, so both products wait at once, on a cluster each."""
    with (
        control_plane.running(stand_in=False) as first,
        control_plane.running(stand_in=False) as second,
        ThreadPoolExecutor() as threads,
    ):
        releases = {comparison.earlier: comparison.earlier.on(first), comparison.today: comparison.today.on(second)}
        leaders = {product: _first_leader(release) for product, release in releases.items()}
        waits = []
        for product in comparison.turns(_ROUNDS):
            follower = releases[product].start("auditor")
            leaders[product].process.kill()
            leaders[product] = follower
            waits.append((product, threads.submit(timed, partial(_until_it_leads, follower))))
            if len(waits) == len(releases):
                for waiting, seconds in waits:
                    comparison.add(waiting, "a new leader after SIGKILL, s", seconds.result(), 0)
                waits = []
