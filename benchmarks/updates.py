"""Ordinary StatefulSet updates, with kube-unstuck and without."""

import itertools
import time
from contextlib import ExitStack
from statistics import median

from benchmarks import load
from benchmarks.comparison import Comparison
from benchmarks.figures import show
from benchmarks.products import daemons, installed
from unstuck.cluster import control_plane
from unstuck.cluster.control_plane import Cluster
from unstuck.cluster.release import Release
from unstuck_core.kube.resources import STATEFUL_SET, Ref

_ROUNDS, _UPDATES, _WARM_UP = 8, 250, 50
_COMPARED_ROUNDS, _BURST = 3, 5
_CALLS = "unstuck_admission_duration_seconds_count"
_numbers = itertools.count()


def _latencies(cluster: Cluster, count: int) -> list[float]:
    async def update() -> list[float]:
        taken = []
        for _ in range(count):
            began = time.perf_counter()
            await cluster.api.kube.patch(
                Ref(STATEFUL_SET, "default", "db"), {"metadata": {"annotations": {"n": str(next(_numbers))}}}
            )
            taken.append(time.perf_counter() - began)
        return taken

    return cluster.api.call(update())


def run() -> None:
    with control_plane.running() as cluster:
        cluster.api.create(load.statefulset("db", "1Gi", 0), "default")
        release, plain, conditions, running, calls = Release(cluster), [], [], [], 0.0
        for _ in range(_ROUNDS):
            plain += _latencies(cluster, _WARM_UP + _UPDATES)[_WARM_UP:]
            with installed(release, {}):
                conditions += _latencies(cluster, _WARM_UP + _UPDATES)[_WARM_UP:]
                with daemons(release) as webhook:
                    running += _latencies(cluster, _WARM_UP + _UPDATES)[_WARM_UP:]
                    calls += webhook.metric(_CALLS)
    show("the match conditions alone", f"{median(conditions) / median(plain):.2f}x")
    ratio = median(running) / median(plain)
    show("webhook calls", f"{calls:.0f} in {len(running)} updates", "none", calls == 0)
    show(
        "median latency",
        f"{median(running) * 1e3:.2f} ms against {median(plain) * 1e3:.2f} ms: {ratio:.2f}x",
        "1.25x",
        ratio <= 1.25,
    )


def compare(comparison: Comparison) -> None:
    """A machine's speed drifts within seconds, by more than kube-unstuck costs, and installing a chart takes as long.

    So three clusters run at once, one for each product and one with none, and they take turns every few updates.
    Their roles rotate from round to round, in case one of them is faster than the others.
    """
    products = comparison.earlier, comparison.today
    with ExitStack() as stack:
        clusters = [stack.enter_context(control_plane.running(stand_in=False)) for _ in range(3)]
        for cluster in clusters:
            cluster.api.create(load.statefulset("db", "1Gi", 0), "default")
        for _ in range(_COMPARED_ROUNDS):
            clusters.append(clusters.pop(0))
            releases = [product.on(cluster) for product, cluster in zip(products, clusters[1:], strict=True)]
            with installed(releases[0], {}), installed(releases[1], {}):
                plain, *latencies = _medians_in_turns(clusters)
                for product, latency in zip(products, latencies, strict=True):
                    comparison.add(product, "the match conditions alone, times that without", latency / plain, 2)
                with daemons(releases[0]) as first, daemons(releases[1]) as second:
                    plain, *latencies = _medians_in_turns(clusters)
                    for product, latency, webhook in zip(products, latencies, (first, second), strict=True):
                        comparison.add(product, "webhook calls", webhook.metric(_CALLS), 0)
                        comparison.add(product, "median latency, ms", latency * 1e3, 1)
                        comparison.add(product, "median latency, times that without", latency / plain, 2)


def _medians_in_turns(clusters: list[Cluster]) -> list[float]:
    taken: dict[Cluster, list[float]] = {cluster: [] for cluster in clusters}
    orders = itertools.cycle(itertools.permutations(clusters))
    for order in itertools.islice(orders, (_WARM_UP + _UPDATES) // _BURST):
        for cluster in order:
            taken[cluster] += _latencies(cluster, _BURST)
    return [median(latencies[_WARM_UP:]) for latencies in taken.values()]
