"""A growth from apply to finished, against the same by hand."""

import itertools
import json
from functools import partial
from statistics import median

from tools.benchmarks import load
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import show, timed
from tools.benchmarks.products import daemons, installed
from unstuck.audit.inputs.journals import JOURNAL_LABEL
from unstuck.demo.cluster import control_plane
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import Release
from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import dig, owners_of, uid_of, with_value
from unstuck.kube.resources import CLAIM, POD, SECRET, STATEFUL_SET
from unstuck.kube.statefulset import WHEN_DELETED, claim_templates, deletes_claims, is_rolled_out

_ROUNDS, _CROWD = 5, 100
_COMPARED_ROUNDS, _GROWTHS_A_TURN = 2, 3


def _apply(cluster: Cluster, namespace: str, size: str, count: int = 1) -> None:
    sets = [load.statefulset(f"db{index}", size, 3) for index in range(count)]
    # The crowd takes the dangerous policy; by hand it would lose the claims.
    sets = [with_value(one, WHEN_DELETED, "Delete") for one in sets] if count > 1 else sets
    cluster.run(
        "kubectl",
        "-n",
        namespace,
        "apply",
        "-f",
        "-",
        stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": sets}),
    )


def _finished(cluster: Cluster, namespace: str, size: str, count: int = 1) -> bool:
    api = cluster.api
    if api.select(SECRET, "kube-unstuck", JOURNAL_LABEL):
        return False  # the cheap question first, so that looking does not slow what it measures
    sets = api.select(STATEFUL_SET, namespace)
    return (
        len(sets) == count
        and all(requested_size(claim_templates(one)[0]) == size and is_rolled_out(one) for one in sets)
        and not any(dig(one, "metadata", "annotations", annotations.PENDING) for one in sets)
        and not api.select(SECRET, "kube-unstuck", JOURNAL_LABEL)
        and all(dig(claim, "status", "capacity", "storage") == size for claim in api.select(CLAIM, namespace))
        and all(map(owners_of, api.select(POD, namespace)))
    )


def _grow(cluster: Cluster, namespace: str, size: str, count: int = 1) -> None:
    if namespace == "by-hand" and size != "1Gi":
        patch = json.dumps({"spec": {"resources": {"requests": {"storage": size}}}})
        cluster.run("kubectl", "-n", namespace, "patch", "pvc", *(f"data-db0-{n}" for n in range(3)), "-p", patch)
        cluster.run("kubectl", "-n", namespace, "delete", "statefulset", "db0", "--cascade=orphan")
    _apply(cluster, namespace, size, count)
    wait_for(lambda: _finished(cluster, namespace, size, count), "the growth", 600)


def _grow_crowd(cluster: Cluster, size: str) -> tuple[float, int, int, bool]:
    """Returns the seconds, how many pods and claims were lost, of how many, and whether every set kept its policy."""

    def uids() -> set[str]:
        return {
            uid_of(one)
            for kind in (POD, CLAIM)
            for one in cluster.api.select(kind, "crowd")
            if not dig(one, "metadata", "deletionTimestamp")
        }

    before = uids()
    seconds = timed(lambda: _grow(cluster, "crowd", size, _CROWD))
    whole = all(map(deletes_claims, cluster.api.select(STATEFUL_SET, "crowd")))
    return seconds, len(before - uids()), len(before), whole


def run() -> None:
    with control_plane.running() as cluster:
        api, release = cluster.api, Release(cluster)
        release.install({})
        release.start("webhook")
        auditor = release.start("auditor")
        wait_for(lambda: auditor.metric("unstuck_leader"), "the auditor to lead")
        times = {}
        for namespace in ("by-hand", "applied"):
            _grow(cluster, api.namespace(namespace), "1Gi")
            times[namespace] = [timed(partial(_grow, cluster, namespace, f"{size + 2}Gi")) for size in range(_ROUNDS)]
        ours, slowest = median(times["applied"]), max(times["applied"])
        show(
            "one growth",
            f"{ours:.2f} s (slowest {slowest:.2f} s) against {median(times['by-hand']):.2f} s by hand",
            "3 s",
            slowest < 3,
        )

        _grow(cluster, api.namespace("crowd"), "1Gi", _CROWD)
        seconds, lost, total, whole = _grow_crowd(cluster, "2Gi")
        figure = f"{seconds:.0f} s; {lost} of {total} pods and claims lost"
        show(f"{_CROWD} sets at once", figure, "none lost", whole and not lost)


def compare(comparison: Comparison) -> None:
    """The products take turns at growing the same sets further."""
    with control_plane.running() as cluster:
        sizes = (f"{size}Gi" for size in itertools.count(2))
        for namespace, count in (("by-hand", 1), ("applied", 1), ("crowd", _CROWD)):
            _grow(cluster, cluster.api.namespace(namespace), "1Gi", count)
        by_hand = median(timed(partial(_grow, cluster, "by-hand", next(sizes))) for _ in range(_ROUNDS))
        show("one growth by hand", f"{by_hand:.2f} s")
        for product in comparison.turns(_COMPARED_ROUNDS):
            release = product.on(cluster)
            with installed(release, {}), daemons(release):
                for _ in range(_GROWTHS_A_TURN):
                    comparison.add(product, "one growth, s", timed(partial(_grow, cluster, "applied", next(sizes))), 2)
                seconds, lost, _, whole = _grow_crowd(cluster, next(sizes))
                if lost or not whole:
                    raise UnstuckError(f"{product.name} lost {lost} pods and claims, or a set's `whenDeleted: Delete`")
                comparison.add(product, f"{_CROWD} sets at once, with nothing lost, s", seconds, 0)
