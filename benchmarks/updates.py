"""Ordinary StatefulSet updates, with kube-unstuck and without."""

import itertools
import time
from statistics import median

from benchmarks import load
from benchmarks.figures import show
from unstuck.cluster import control_plane
from unstuck.cluster.processes import wait_for
from unstuck.cluster.release import Release
from unstuck_core.kube.resources import STATEFUL_SET, Ref

_ROUNDS, _UPDATES = 8, 250


def run() -> None:
    with control_plane.running() as cluster:
        api, release, numbers = cluster.api, Release(cluster), itertools.count()
        api.create(load.statefulset("db", "1Gi", 0), "default")

        async def latencies() -> list[float]:
            taken = []
            for _ in range(_UPDATES + 50):
                began = time.perf_counter()
                await api.kube.patch(
                    Ref(STATEFUL_SET, "default", "db"), {"metadata": {"annotations": {"n": str(next(numbers))}}}
                )
                taken.append(time.perf_counter() - began)
            return taken[50:]

        plain, conditions, installed, calls = [], [], [], 0.0
        for _ in range(_ROUNDS):
            plain += api.call(latencies())
            release.install({})
            conditions += api.call(latencies())
            webhook, auditor = release.start("webhook"), release.start("auditor")
            wait_for(
                lambda auditor=auditor: auditor.metric("unstuck_watch_up", resource="statefulsets.apps"), "the auditor"
            )
            installed += api.call(latencies())
            calls += webhook.metric("unstuck_admission_duration_seconds_count")
            webhook.process.stop()
            auditor.process.stop()
            cluster.run("helm", "uninstall", "kube-unstuck", "-n", "kube-unstuck", "--wait")
    show("the match conditions alone", f"{median(conditions) / median(plain):.2f}x")
    ratio = median(installed) / median(plain)
    show("webhook calls", f"{calls:.0f} in {len(installed)} updates", "none", calls == 0)
    show(
        "median latency",
        f"{median(installed) * 1e3:.2f} ms against {median(plain) * 1e3:.2f} ms: {ratio:.2f}x",
        "1.25x",
        ratio <= 1.25,
    )
