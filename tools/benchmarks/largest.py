"""`unstuck audit`, the auditor and one fix, on a cluster of the largest size that Kubernetes supports."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from tools.benchmarks import large_cluster, largest_cluster, load, scale
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.download import download, without_gzip
from tools.benchmarks.figures import cpu_seconds, in_turns, mebibytes, show, timed
from tools.benchmarks.largest_cluster import ORPHANS
from unstuck.config.model import Config
from unstuck.demo.cluster import control_plane
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import Release
from unstuck.formats import annotations
from unstuck.kube.client import Query
from unstuck.kube.objects import is_deleting, uid_of, union
from unstuck.kube.resources import CLAIM, NODE, VOLUME

_ROUNDS, _ROUNDS_OF_AN_AUDIT = 3, 4
_CORDONED = 100  # as in the middle of an upgrade
_FIXES_IN = "fixes"  # a namespace of the usual size would have other orphans to fix
_OWN_CHECKS = {"orphaned-claim": {"mode": "fix", "namespaces": [_FIXES_IN]}, "blocked-drain": {"after": "0s"}}
_CONFIG = union(scale.ALL_CHECKS, {"checks": _OWN_CHECKS})
_sets = count()


@contextmanager
def _filled() -> Iterator[Cluster]:
    with control_plane.running(stand_in=False) as cluster:
        Release(cluster).install({"config": _CONFIG})  # whose webhook never runs, and is then a finding
        cluster.api.namespace(_FIXES_IN)
        seconds = timed(partial(largest_cluster.fill, cluster))
        # The API server is still busy with filling its caches during the first download, which is therefore not timed.
        size = _download(cluster.kubeconfig)
        show("cluster", f"{largest_cluster.IN_WORDS}; {size >> 20:,} MiB of JSON, made in {seconds:.0f} s")
        yield cluster


def run() -> None:
    with _filled() as cluster:
        _show_audit(cluster, "with gzip", cluster.kubeconfig)
        _show_audit(cluster, "without gzip", without_gzip(cluster))
        auditor, seconds = large_cluster.start_auditor(Release(cluster), ORPHANS)
        show("auditor, from start to its findings", f"{seconds:.1f} s")
        _show_set_aside(cluster)
        scale.show_peak_and_stop("auditor, peak memory", auditor, 200)
        for number in range(_CORDONED):
            cluster.api.patch(NODE, "", f"node-{number:04}", {"spec": {"unschedulable": True}})
        seconds = timed(partial(_audit, cluster, cluster.kubeconfig))
        show(f"unstuck audit, with {_CORDONED} Nodes cordoned from here on", f"{seconds:.1f} s")
        scale.show_relist(Release(cluster), ORPHANS, 200)


def compare(comparison: Comparison) -> None:
    with _filled() as cluster:
        show("only downloading", f"{timed(partial(_download, cluster.kubeconfig)):.1f} s")
        for product in comparison.turns(2):
            add, release = partial(comparison.add, product), product.on(cluster)
            add("unstuck audit, s", timed(partial(_audit, release.cluster, cluster.kubeconfig)), 1)
            release.install({"config": _CONFIG})
            auditor, seconds = large_cluster.start_auditor(release, ORPHANS)
            add("auditor, from start to its findings, s", seconds, 1)
            seconds, lists = _set_aside(cluster)
            add("setting a claim aside, s", seconds, 2)
            add("its cluster-wide list requests", lists, 0)
            add("auditor, peak memory, MiB", mebibytes(auditor.process, peak=True), 0)
            auditor.process.stop()


def _download(kubeconfig: Path) -> int:
    return download(kubeconfig, Config.model_validate(_CONFIG))


def _audit(cluster: Cluster, kubeconfig: Path) -> None:
    (config := cluster.folder / "config.json").write_text(json.dumps(_CONFIG))
    large_cluster.audit(cluster, ORPHANS, f"--config={config}", f"--kubeconfig={kubeconfig}")


class _Cost(NamedTuple):
    seconds: float
    client_cpu: float
    server_cpu: float


def _cost_of(cluster: Cluster, action: Callable[[], object]) -> _Cost:
    client, server = sum(os.times()[:4]), cpu_seconds(cluster.api_server)
    seconds = timed(action)
    return _Cost(seconds, sum(os.times()[:4]) - client, cpu_seconds(cluster.api_server) - server)


def _show_audit(cluster: Cluster, how: str, kubeconfig: Path) -> None:
    audits, downloads = in_turns(
        _ROUNDS_OF_AN_AUDIT,
        partial(_cost_of, cluster, partial(_audit, cluster, kubeconfig)),
        partial(_cost_of, cluster, partial(_download, kubeconfig)),
    )
    ours, raw = (_Cost(*map(mean, zip(*side, strict=True))) for side in (audits, downloads))
    rounds = ", ".join(f"{one.seconds:.0f}/{other.seconds:.0f}" for one, other in zip(audits, downloads, strict=True))
    ratio = ours.seconds / raw.seconds
    figure = f"{ours.seconds:.1f} s against {raw.seconds:.1f} s to download: {ratio:.2f}x (rounds: {rounds})"
    show(f"unstuck audit, {how}", figure, "1.3x", ratio <= 1.3)
    show("its CPU time", f"{ours.client_cpu:.1f} s against {raw.client_cpu:.1f} s")
    show("the API server's CPU time", f"{ours.server_cpu:.1f} s against {raw.server_cpu:.1f} s")


def _show_set_aside(cluster: Cluster) -> None:
    both_lists = partial(download, cluster.kubeconfig, [Query(CLAIM), Query(VOLUME)])
    raw, seconds, lists = zip(*((timed(both_lists), *_set_aside(cluster)) for _ in range(_ROUNDS)), strict=True)
    figure = f"{median(seconds):.2f} s against {median(raw):.1f} s to download all claims and volumes once"
    show("setting a claim aside", figure)
    show("its cluster-wide list requests", str(sum(lists)), "none", not any(lists))


def _set_aside(cluster: Cluster) -> tuple[float, int]:
    """From the moment that an orphan may be fixed until it is deleted. Also counts the cluster-wide list requests."""
    api, name = cluster.api, f"data-db-n{next(_sets)}-0"
    held = {"kind": CLAIM.kind, "apiVersion": "v1", "metadata": {"annotations": {annotations.MODE: "report"}}}
    claim = api.create(union(load.bound_claim(_FIXES_IN, name), held), _FIXES_IN)
    bound = {"kind": VOLUME.kind, "apiVersion": "v1", "spec": {"claimRef": {"uid": uid_of(claim)}}}
    api.create(union(load.volume(_FIXES_IN, name), bound))
    offset, began = cluster.audit_log.stat().st_size, time.perf_counter()
    api.patch(CLAIM, _FIXES_IN, name, {"metadata": {"annotations": {annotations.MODE: None}}})
    wait_for(lambda: is_deleting(api.get(CLAIM, _FIXES_IN, name)), "the claim to be set aside", 300)
    seconds = time.perf_counter() - began
    requests = [json.loads(line) for line in cluster.audit_log.read_bytes()[offset:].splitlines()[1:-1]]
    api.patch(CLAIM, _FIXES_IN, name, {"metadata": {"finalizers": None}})  # no controller would remove it
    api.delete(VOLUME, "", claim["spec"]["volumeName"])
    api.patch(VOLUME, "", claim["spec"]["volumeName"], {"metadata": {"finalizers": None}})
    return seconds, sum(one["verb"] == "list" and "namespace" not in one["objectRef"] for one in requests)
