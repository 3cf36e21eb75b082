"""Ordinary updates of workloads, claims, Jobs and Services, with kube-unstuck and without.

A machine's speed drifts within seconds, by more than kube-unstuck costs, and installing a chart takes as long. So
several clusters run at once, one of them without kube-unstuck, and they take turns every few updates. Their roles
rotate from round to round, in case one of them is faster than the others.
"""

import itertools
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import geometric_mean, median
from typing import NamedTuple

from tools.benchmarks import load
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import show
from tools.benchmarks.products import daemons, installed
from unstuck.demo.cluster import control_plane
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.release import Release
from unstuck.kube.objects import TEMPLATE, Json, with_value
from unstuck.kube.resources import CLAIM, DAEMON_SET, DEPLOYMENT, JOB, SERVICE, STATEFUL_SET, Resource

_ROUNDS, _UPDATES, _WARM_UP = 10, 250, 50
_COMPARED_ROUNDS, _BURST = 3, 5
_CALLS = "unstuck_admission_duration_seconds_count"
_KINDS = (STATEFUL_SET, DEPLOYMENT, DAEMON_SET)
_OBJECTS = (CLAIM, JOB, SERVICE)
_numbers = itertools.count()


class OrdinaryWrite(NamedTuple):
    what: str
    resource: Resource
    patch: Callable[[int], Json]
    subresource: str = ""


def _annotating(*path: str) -> Callable[[int], Json]:
    return lambda number: with_value({}, (*path, "metadata", "annotations", "n"), str(number))


def _reporting(number: int) -> Json:
    condition = {"type": "Seen", "status": "True", "reason": "Again", "message": str(number)}
    return {"status": {"conditions": [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}}


_WRITES = (
    *(OrdinaryWrite("update", kind, _annotating()) for kind in _KINDS),
    *(OrdinaryWrite("rollout", kind, _annotating(*TEMPLATE)) for kind in _KINDS),
    *(
        OrdinaryWrite("scale", kind, lambda number: {"spec": {"replicas": 1 + number % 2}}, "scale")
        for kind in _KINDS[:2]
    ),
    *(OrdinaryWrite("update", kind, _annotating()) for kind in _OBJECTS),
    OrdinaryWrite("new port", SERVICE, lambda number: {"spec": {"ports": [{"port": 1 + number % 60000}]}}),
    OrdinaryWrite("new deadline", JOB, lambda number: {"spec": {"activeDeadlineSeconds": 86400 + number}}),
    *(OrdinaryWrite("status", kind, _reporting, "status") for kind in _OBJECTS),
)


def _name(resource: Resource) -> str:
    return "db" if resource is STATEFUL_SET else resource.kind.lower()


def _latencies(cluster: Cluster, write: OrdinaryWrite, count: int) -> list[float]:
    async def update() -> list[float]:
        taken, path = [], write.resource.path("default", _name(write.resource), write.subresource)
        for _ in range(count):
            began = time.perf_counter()
            await cluster.api.kube.request("PATCH", path, write.patch(next(_numbers)), {"fieldManager": "a-user"})
            taken.append(time.perf_counter() - began)
        return taken

    return cluster.api.call(update())


@contextmanager
def _controllers_paused(clusters: list[Cluster]) -> Iterator[None]:
    """Their work on each update would slow both sides down, and so hide what kube-unstuck costs."""
    for cluster in clusters:
        cluster.controllers.child.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for cluster in clusters:
            cluster.controllers.child.send_signal(signal.SIGCONT)


def run() -> None:
    taken: defaultdict[OrdinaryWrite, list[list[float]]] = defaultdict(list)
    with ExitStack() as stack:
        clusters, calls = [stack.enter_context(control_plane.running()) for _ in range(2)], 0.0
        for cluster, kind in itertools.product(clusters, _KINDS):
            cluster.api.create(load.workload(kind.kind, _name(kind), 2), "default")
        for cluster, kind in itertools.product(clusters, _OBJECTS):
            cluster.api.create(load.plain_object(kind.kind, _name(kind)), "default")
        for _ in range(_ROUNDS):
            clusters.reverse()
            with installed(release := Release(clusters[1]), {}), daemons(release) as webhook:
                with _controllers_paused(clusters):
                    for write in _WRITES:
                        taken[write].append(_medians_in_turns(clusters, write))
                # The controllers now replace and scale the pods, and their writes must not call the webhook either.
                for cluster, kind in itertools.product(clusters, _KINDS):
                    cluster.run("kubectl", "rollout", "status", f"{kind.plural}/{_name(kind)}", "--timeout=2m")
                calls += webhook.metric(_CALLS)
    sent = _ROUNDS * len(_WRITES) * (_WARM_UP + _UPDATES)
    show("webhook calls", f"{calls:.0f} in {sent} writes and {_ROUNDS * len(_KINDS)} rollouts", "none", calls == 0)
    for write, rounds in taken.items():
        plain, ours = map(median, zip(*rounds, strict=True))
        # The clusters change roles from one round to the next, so in each pair their own difference cancels out.
        ratios = [with_it / without for without, with_it in rounds]
        ratio = median(map(geometric_mean, zip(ratios[::2], ratios[1::2], strict=True)))
        figure = f"{ours * 1e3:.2f} ms against {plain * 1e3:.2f} ms: {ratio:.2f}x"
        most = 1.2 if write.resource in _OBJECTS else 1.25
        show(f"median latency, {write.what} of a {write.resource.kind}", figure, f"{most}x", ratio <= most)


def compare(comparison: Comparison) -> None:
    """For updates of a StatefulSet, on three clusters: one for each product, and one with none."""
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


def _medians_in_turns(clusters: list[Cluster], write: OrdinaryWrite = _WRITES[0]) -> list[float]:
    taken: dict[Cluster, list[float]] = {cluster: [] for cluster in clusters}
    orders = itertools.cycle(itertools.permutations(clusters))
    for order in itertools.islice(orders, (_WARM_UP + _UPDATES) // _BURST):
        for cluster in order:
            taken[cluster] += _latencies(cluster, write, _BURST)
    return [median(latencies[_WARM_UP:]) for latencies in taken.values()]
