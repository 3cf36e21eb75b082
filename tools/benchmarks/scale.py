"""`unstuck audit` and the auditor on a large cluster."""

from dataclasses import dataclass
from functools import partial
from statistics import median

from tools.benchmarks import large_cluster
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import mebibytes, show, timed
from tools.benchmarks.large_cluster import Places
from tools.benchmarks.products import Product
from unstuck.demo.cluster import control_plane
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.relay import Relay
from unstuck.demo.cluster.release import Container, Release

_ROUNDS, _RELIST_ROUNDS = 3, 2
_IDLE_SECONDS = 35  # longer than any one watch request
_CHECKS = {"orphaned-claim": {"after": "0s"}}
_VALUES = {"config": {"checks": _CHECKS}}
# Every other check is on by default. This is the costliest kind of lock, for which the name of every pod is kept.
_LOCKS = [{"kind": "Lease", "name": "migrate-*", "holder": {"kind": "Pod", "from": "spec.holderIdentity"}}]
ALL_CHECKS = {"checks": _CHECKS | {"custom-lock": {"locks": _LOCKS}}}


@dataclass(frozen=True)
class Scale:
    claims: int
    namespaces: int
    churn_seconds: int
    extras: bool = False  # also measure the auditor when it is idle, and when it must list everything again

    def _fill(self, cluster: Cluster) -> tuple[Places, int]:
        places, orphans = large_cluster.fill(cluster, self.claims, self.namespaces)
        pods = f"{2 * self.claims} pods in {self.namespaces} namespaces"
        show("cluster", f"{self.claims} claims ({orphans} orphaned) and {pods}")
        return places, orphans

    def run(self) -> None:
        with control_plane.running(stand_in=False) as cluster:
            release = Release(cluster)
            release.install(_VALUES)
            places, orphans = self._fill(cluster)
            _show_audit(cluster, orphans, judged=self.claims >= 10_000)
            auditor = _show_start(release, orphans)
            if self.extras:
                verbs, cores = large_cluster.idle(cluster, auditor, _IDLE_SECONDS)
                figure = f"{verbs.count('list')} of {len(verbs)} requests in {_IDLE_SECONDS} s; {cores:.3f} cores"
                show("auditor, LISTs when idle", figure, "none", bool(verbs) and "list" not in verbs)
            slowest = large_cluster.slowest_new_finding(cluster, auditor, places)
            show("auditor, a new finding (slowest of 5)", f"{slowest:.2f} s", "2 s", slowest <= 2)
            rate, cores, early, late = large_cluster.churn(cluster, auditor, places, self.churn_seconds)
            show(f"auditor, under {rate:.0f} pod changes a second", f"{cores:.3f} cores", "0.25", cores < 0.25)
            figure = f"{early:.1f} to {late:.1f} MiB"
            show(f"auditor, memory over those {self.churn_seconds} s", figure, "within 2%", late <= early * 1.02)
            show_peak_and_stop("auditor, peak memory", auditor)
            if self.extras:
                show("cluster", f"now also {large_cluster.add_the_rest(cluster, places)}")
                release.install({"config": ALL_CHECKS})
                show_relist(release, orphans)

    def compare(self, comparison: Comparison) -> None:
        """Filling the cluster takes longest, so the products share it. The pod changes are divided among the rounds."""
        with control_plane.running(stand_in=False) as cluster:
            places, orphans = self._fill(cluster)
            show("kubectl get --raw of both lists", f"{timed(partial(large_cluster.download, cluster)):.1f} s")
            for product in comparison.turns(_ROUNDS):
                audit = partial(large_cluster.audit, product.on(cluster).cluster, orphans)
                comparison.add(product, "unstuck audit, s", timed(audit), 1)
            for turn, product in enumerate(comparison.turns(_ROUNDS)):
                add, release = partial(comparison.add, product), product.on(cluster)
                release.install(_VALUES)
                auditor, seconds = large_cluster.start_auditor(release, orphans)
                add("auditor, from start to its findings, s", seconds, 1)
                if self.extras and turn < 2:
                    _compare_idle(comparison, product, cluster, auditor)
                slowest = large_cluster.slowest_new_finding(cluster, auditor, places)
                add("auditor, a new finding (slowest of 5), s", slowest, 1)
                _, cores, early, late = large_cluster.churn(cluster, auditor, places, self.churn_seconds / _ROUNDS)
                add("auditor, under 50 pod changes a second, cores", cores, 3)
                add("auditor, memory after them, times that before", late / early, 2)
                add("auditor, peak memory, MiB", mebibytes(auditor.process, peak=True), 0)
                auditor.process.stop()
            if self.extras:
                large_cluster.add_the_rest(cluster, places)
                for product in comparison.turns(_RELIST_ROUNDS):
                    _compare_relist(comparison, product, cluster, orphans)


def _show_audit(cluster: Cluster, orphans: int, judged: bool) -> None:
    download, audit = partial(large_cluster.download, cluster), partial(large_cluster.audit, cluster, orphans)
    rounds = [(timed(download), timed(audit)) for _ in range(_ROUNDS)]
    raw, ours = map(median, zip(*rounds, strict=True))
    figure = f"{ours:.1f} s against {raw:.1f} s to download: {ours / raw:.2f}x"
    show("unstuck audit", figure, "2.5x" if judged else "", ours <= 2.5 * raw or not judged)


def _show_start(release: Release, orphans: int, server: str = "") -> Container:
    auditor, seconds = large_cluster.start_auditor(release, orphans, server)
    show("auditor, from start to its findings", f"{seconds:.1f} s")
    return auditor


def show_peak_and_stop(what: str, auditor: Container, target: int = 150) -> None:
    peak = mebibytes(auditor.process, peak=True)
    show(what, f"{peak:.0f} MiB", f"{target} MiB", peak <= target)
    auditor.process.stop()


def show_relist(release: Release, orphans: int, target: int = 150) -> None:
    with Relay(release.cluster) as relay:
        auditor = _show_start(release, orphans, relay.url)
        seconds, probe, lease_age = large_cluster.relist(release.cluster, auditor, relay)
        figure = f"{seconds:.1f} s; slowest probe {probe:.2f} s; oldest Lease {lease_age:.1f} s"
        show("auditor, a relist of everything", figure, "1 s and 5 s", probe < 1 and lease_age < 5)
        show_peak_and_stop("auditor, peak memory with all checks and the relist", auditor, target)


def _compare_idle(comparison: Comparison, product: Product, cluster: Cluster, auditor: Container) -> None:
    """One stretch must outlast a watch request, so the rounds are parts of a single one."""
    stretches = [large_cluster.idle(cluster, auditor, _IDLE_SECONDS / _ROUNDS) for _ in range(_ROUNDS)]
    comparison.add(product, "auditor, LISTs when idle", sum(verbs.count("list") for verbs, _ in stretches), 0)
    for _, cores in stretches:
        comparison.add(product, "auditor, idle, cores", cores, 3)


def _compare_relist(comparison: Comparison, product: Product, cluster: Cluster, orphans: int) -> None:
    add, release = partial(comparison.add, product), product.on(cluster)
    release.install(_VALUES)
    with Relay(cluster) as relay:
        auditor, _ = large_cluster.start_auditor(release, orphans, relay.url)
        seconds, probe, lease_age = large_cluster.relist(cluster, auditor, relay)
        add("auditor, a relist of everything, s", seconds, 1)
        add("auditor, the slowest probe meanwhile, s", probe, 1)
        add("auditor, the oldest Lease meanwhile, s", lease_age, 0)
        add("auditor, peak memory with the relist, MiB", mebibytes(auditor.process, peak=True), 0)
        auditor.process.stop()
