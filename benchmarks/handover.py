"""How long the cluster is without a leader after the leading auditor is killed."""

from functools import partial

from benchmarks.figures import show, timed
from unstuck.cluster import control_plane
from unstuck.cluster.processes import wait_for
from unstuck.cluster.release import Container, Release

_ROUNDS = 3


def _until_it_leads(auditor: Container) -> None:
    wait_for(lambda: auditor.metric("unstuck_leader"), "an auditor to lead")


def run() -> None:
    with control_plane.running(stand_in=False) as cluster:
        release, times = Release(cluster), []
        release.install({})
        leader = release.start("auditor")
        _until_it_leads(leader)
        for _ in range(_ROUNDS):
            follower = release.start("auditor")
            leader.process.kill()
            times.append(timed(partial(_until_it_leads, follower)))
            leader = follower
    show(f"after SIGKILL (slowest of {_ROUNDS})", f"{max(times):.1f} s", "20 s", max(times) <= 20)
