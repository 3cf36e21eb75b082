"""A growth from apply to finished, against the same by hand."""

import json
from functools import partial
from statistics import median

from benchmarks import load
from benchmarks.figures import show, timed
from unstuck.cluster import control_plane
from unstuck.cluster.control_plane import Cluster
from unstuck.cluster.processes import wait_for
from unstuck.cluster.release import Release
from unstuck_core import annotations
from unstuck_core.audit.inputs.journals import JOURNAL_LABEL
from unstuck_core.kube.resources import CLAIM, POD, SECRET, STATEFUL_SET
from unstuck_core.objects import dig, owners_of, uid_of, with_value
from unstuck_core.sets.statefulset import WHEN_DELETED, claim_templates, deletes_claims, is_rolled_out, requested_size

_ROUNDS = 5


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

        _grow(cluster, api.namespace("crowd"), "1Gi", 100)

        def uids() -> set[str]:
            return {
                uid_of(one)
                for kind in (POD, CLAIM)
                for one in api.select(kind, "crowd")
                if not dig(one, "metadata", "deletionTimestamp")
            }

        before = uids()
        seconds = timed(lambda: _grow(cluster, "crowd", "2Gi", 100))
        lost, whole = len(before - uids()), all(map(deletes_claims, api.select(STATEFUL_SET, "crowd")))
        show(
            "100 sets at once",
            f"{seconds:.0f} s; {lost} of {len(before)} pods and claims lost",
            "none lost",
            whole and not lost,
        )
