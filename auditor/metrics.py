"""The auditor's metrics. Gauges are worked out at each scrape, so they fall as soon as their cause is gone."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from auditor.loop import Loop
from auditor.runner import Runner
from unstuck.audit.checks import CHECKS
from unstuck.audit.findings import Outcome
from unstuck.audit.inputs.storage import VOLUMES
from unstuck.audit.inputs.workloads import PODS
from unstuck.audit.scopes import WHOLE_CLUSTER
from unstuck.changes.journal import Ending, Journal
from unstuck.changes.kinds import KINDS
from unstuck.history.record import Phase
from unstuck.kube.resources import CLAIM, Resource
from unstuck.moves.command import abandoned

_OUTCOME_OF = {
    Ending.APPLIED: Outcome.FIXED,
    Ending.CANCELLED: Outcome.CHANGED,
    Ending.DROPPED: Outcome.CHANGED,
    Ending.REFUSED: Outcome.FAILED,
}


def check_label(resource: Resource) -> str:
    """What the metric of fixes counts this kind's changes under."""
    return f"{resource.kind.lower()}-change"


@dataclass(frozen=True)
class LeaderWork:
    """What runs while this auditor holds the Lease. A new leader starts it afresh."""

    loop: Loop
    runner: Runner


class Metrics(Collector):
    def __init__(self, registry: CollectorRegistry, leading: Callable[[], bool]) -> None:
        self.work: LeaderWork | None = None
        self._leading = leading
        self._fixes = Counter(
            "unstuck_fixes", "Fixes tried, by check and outcome.", ["check", "outcome"], registry=registry
        )
        # Every series starts at zero, because Prometheus' `increase` would miss the first fix of a new series.
        for check in (*(check.id for check in CHECKS), *(check_label(kind.resource) for kind in KINDS.values())):
            for outcome in set(Outcome) - {Outcome.REPORTED}:
                self._fixes.labels(check, outcome)
        self._down = Counter(
            "unstuck_replica_down_seconds", "How long the moves that have ended kept replicas down.", registry=registry
        )
        registry.register(self)

    def count_change(self, resource: Resource, journal: Journal) -> None:
        self.count(check_label(resource), _OUTCOME_OF[journal.ending])
        self._down.inc(sum(turn.down_before for turn in journal.replicas.values()))

    def count(self, check: str, outcome: Outcome) -> None:
        self._fixes.labels(check, outcome).inc()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("unstuck_leader", "1 if this auditor holds the Lease.", self._leading())
        if self.work and self._leading():
            yield from _findings(self.work.loop)
            yield from _inputs(self.work.loop)
            yield from _moves(self.work)
            yield from _queue(self.work.runner)
            began = self.work.runner.under_way()
            yield GaugeMetricFamily("unstuck_pending_changes", "Changes that are not finished.", len(began))
            age = time.time() - min(began) if began else 0
            yield GaugeMetricFamily("unstuck_oldest_pending_change_age_seconds", "The age of the oldest of them.", age)


def _findings(loop: Loop) -> Iterator[GaugeMetricFamily]:
    now, due = time.time(), list(loop.due())
    counts = GaugeMetricFamily("unstuck_findings", "What is stuck now.", labels=["check", "namespace", "reason"])
    for labels, number in Tally((one.finding.check, one.finding.namespace, one.finding.reason) for one in due).items():
        counts.add_metric(labels, number)
    ages = GaugeMetricFamily(
        "unstuck_oldest_finding_age_seconds", "The age of each check's oldest finding.", labels=["check"]
    )
    for check in loop.checks:
        ages.add_metric([check.id], now - min((one.since for one in due if one.finding.check == check.id), default=now))
    yield from (counts, ages)
    yield GaugeMetricFamily(
        "unstuck_orphaned_bytes", "Storage held by orphaned claims.", sum(one.finding.size for one in due)
    )


def _moves(work: LeaderWork) -> Iterator[GaugeMetricFamily]:
    now, labels = time.time(), ["namespace", "replica"]
    copied = GaugeMetricFamily("unstuck_move_copied_bytes", "What a move has copied of a replica.", labels=labels)
    total = GaugeMetricFamily("unstuck_move_size_bytes", "What it is to copy.", labels=labels)
    down = GaugeMetricFamily("unstuck_move_down_seconds", "How long that replica has been down for it.", labels=labels)
    held = GaugeMetricFamily("unstuck_replica_held", "1 while a move keeps a replica stopped.", labels=labels)
    # The pods show those that `unstuck move` holds too, but they are watched only for the checks.
    pods = work.loop.cache[PODS].within(WHOLE_CLUSTER) if PODS in work.loop.cache.stores else ()
    stopped = {(pod.namespace, pod.name) for pod in pods if pod.held}
    claims = work.loop.cache.stores.get(abandoned.HOLDS[CLAIM])
    stopped |= {(one.namespace, one.name) for one in (claims.within(WHOLE_CLUSTER) if claims else ())}
    for workload, name, state in work.runner.replicas():
        for family, value in ((copied, state.copied), (total, state.total), (down, state.seconds_down(now))):
            family.add_metric([workload.namespace, name], value)
        if state.held and state.down_since:
            stopped.add((workload.namespace, name))
    for replica in stopped:
        held.add_metric(replica, 1)
    yield from (copied, total, down, held)


def _queue(runner: Runner) -> Iterator[GaugeMetricFamily]:
    moves = list(runner.moves())
    phases = Tally(phase for phase, _ in moves)
    counts = GaugeMetricFamily("unstuck_moves", "The auditor's moves that are not finished.", labels=["phase"])
    for phase in (one for one in Phase if not one.has_ended and one is not Phase.PENDING):
        counts.add_metric([phase], phases[phase])
    yield counts
    yield GaugeMetricFamily(
        "unstuck_moves_left_bytes", "What they have yet to copy.", sum(_left(one) for _, one in moves)
    )


def _left(journal: Journal) -> int:
    """A volume counts as full until its turn has come."""
    assert journal.moving
    sizes = {name: size for name, size in journal.moving.sizes.items() if name not in journal.moving.moved}
    measured = {name: max(turn.total - turn.copied, 0) for name, turn in journal.replicas.items() if turn.total}
    return sum(measured.get(name, size) for name, size in sizes.items())


def _inputs(loop: Loop) -> Iterator[GaugeMetricFamily]:
    stores = loop.cache.stores
    down = {source.resource.full_name for source, store in stores.items() if store.problem}
    watches = GaugeMetricFamily(
        "unstuck_watch_up", "1 while a resource is watched, or its CRD is not installed.", labels=["resource"]
    )
    for name in sorted({source.resource.full_name for source in stores}):
        watches.add_metric([name], name not in down)
    yield watches
    volumes = loop.cache[VOLUMES].within(WHOLE_CLUSTER) if VOLUMES in stores else ()
    kept = sum(volume.size for volume in volumes if volume.aside)
    yield GaugeMetricFamily("unstuck_set_aside_bytes", "Storage held by volumes that were set aside.", kept)
