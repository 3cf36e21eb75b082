"""`unstuck volumes` on 30,000 claims, and what 10,000 records cost the auditor."""

import json
from functools import partial
from pathlib import Path
from statistics import median

from tools.benchmarks import fleet_cluster, products
from tools.benchmarks.children import measured
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.download import download, without_gzip
from tools.benchmarks.figures import alternating, mebibytes, show, timed
from tools.benchmarks.fleet_cluster import CLAIMS, OLD_VOLUMES, QUEUED_CLAIMS, RECORDS
from unstuck.demo.cluster import control_plane
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import Release
from unstuck.errors import UnstuckError
from unstuck.history.record import CHANGE
from unstuck.kube.client import Query
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.moves.inventory import taking

_ROUNDS, _SWEEPS = 5, 4
_MOST_TIMES_THE_DOWNLOAD, _MOST_MEBIBYTES = 1.5, 20
_FORMATS = ("table", "json")


def run() -> None:
    show_volumes()
    show_records()


def compare(comparison: Comparison) -> None:
    with control_plane.running(stand_in=False) as cluster:
        if comparison.earlier.on(cluster).cluster.run("unstuck", "volumes", "--help", check=False).returncode:
            show("unstuck volumes", f"not in {comparison.earlier.name}")
            return
        _fill(cluster)
        for product in comparison.turns(_ROUNDS):
            seconds = _volumes(product.on(cluster).cluster, cluster.kubeconfig, "table")
            comparison.add(product, "unstuck volumes -A, s", seconds, 1)


def show_volumes() -> None:
    with control_plane.running(stand_in=False) as running:
        _fill(cluster := products.today().on(running).cluster)
        for how, kubeconfig in (("with gzip", cluster.kubeconfig), ("without gzip", without_gzip(cluster))):
            seconds: dict[str, list[float]] = {side: [] for side in ("download", *_FORMATS)}
            for side in alternating(_ROUNDS, list(seconds)):
                taken = _volumes(cluster, kubeconfig, side) if side in _FORMATS else timed(partial(_lists, kubeconfig))
                seconds[side].append(taken)
            raw = median(seconds["download"])
            for output in _FORMATS:
                ours, most = median(seconds[output]), _MOST_TIMES_THE_DOWNLOAD
                figure = f"{ours:.1f} s against {raw:.1f} s to download: {ours / raw:.2f}x"
                show(f"unstuck volumes -A -o {output}, {how}", figure, f"{most}x", ours <= most * raw)


def _fill(cluster: Cluster) -> None:
    fleet_cluster.fill(cluster)
    # The API server is still busy with filling its caches during the first download, which is therefore not timed.
    show("cluster", f"{fleet_cluster.IN_WORDS}; {_lists(cluster.kubeconfig) >> 20} MiB of JSON")
    listed = json.loads(cluster.run("unstuck", "volumes", "-A", "-o", "json", check=False).stdout)
    found = (
        sum(bool(one["workloads"] and one["manifest"]) for one in listed["claims"]),
        sum(bool(one["move"]) for one in listed["claims"]),
        sum(not one["mayBeOnlyCopy"] for one in listed["setAside"]),
    )
    if found != (expected := (CLAIMS, QUEUED_CLAIMS, OLD_VOLUMES)):
        raise UnstuckError(f"unstuck volumes found {found} claims, moves and old volumes, and not {expected}")


def _lists(kubeconfig: Path) -> int:
    """The command also reads the open journals and records, which does not count as download."""
    return download(kubeconfig, taking.queries(DEFAULT_NAME, ""))


def _volumes(cluster: Cluster, kubeconfig: Path, output: str) -> float:
    """From the start of the process to its end."""
    flags = ("-A", f"--output={output}", f"--kubeconfig={kubeconfig}")
    ended = measured([*cluster.command("unstuck"), "volumes", *flags], cluster.env)
    if ended.status != 1 or ended.stderr:
        raise UnstuckError(f"unstuck volumes ended with {ended.status}: {ended.stderr}")
    return ended.seconds


def show_records() -> None:
    with control_plane.running(stand_in=False) as cluster:
        release, namespaces = Release(cluster), fleet_cluster.namespaces_for_records(cluster)
        release.install({"config": {"timings": {"historySweep": "2s"}}})
        without = _memory(release)
        fleet_cluster.add_records(cluster, namespaces)
        with_them = _memory(release)
        if (left := len(cluster.api.call(cluster.api.kube.select(Query(CHANGE, metadata_only=True))))) != RECORDS:
            raise UnstuckError(f"there are {left} records, and not {RECORDS}")
        show("cluster", f"{RECORDS:,} records of moves of three replicas, in {len(namespaces)} namespaces")
        for what, before, after in zip(("memory", "peak memory"), without, with_them, strict=True):
            figure = f"{after:.1f} MiB against {before:.1f} MiB without: {after - before:+.1f} MiB"
            show(f"auditor, {what} with them", figure, f"{_MOST_MEBIBYTES} MiB", after - before <= _MOST_MEBIBYTES)


def _memory(release: Release) -> tuple[float, float]:
    """Of a new auditor after some sweeps: as it is then, and at its peak."""
    log = release.cluster.audit_log
    offset, auditor = log.stat().st_size, release.start("auditor")

    def sweeps_begun() -> int:
        requests = (json.loads(line) for line in log.read_bytes()[offset:].splitlines()[1:-1])
        lists = (one["requestURI"] for one in requests if one["verb"] == "list")
        return sum(one.startswith(CHANGE.path()) and "continue=" not in one and "Selector=" not in one for one in lists)

    wait_for(lambda: sweeps_begun() > _SWEEPS, f"the auditor to list all records {_SWEEPS} times", 180)
    memory = mebibytes(auditor.process), mebibytes(auditor.process, peak=True)
    auditor.process.stop()
    return memory
