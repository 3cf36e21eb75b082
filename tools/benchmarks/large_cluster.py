"""Filling a cluster, and taking each measurement on it. The controllers are stopped, so the load stays as made."""

import asyncio
import itertools
import json
import subprocess
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from statistics import median

from tools.benchmarks import load
from tools.benchmarks.figures import cpu_seconds, mebibytes, show, timed
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.relay import Call, Relay
from unstuck.demo.cluster.release import Container, Release
from unstuck.errors import UnstuckError
from unstuck.kube.objects import Json, parse_time, with_value
from unstuck.kube.resources import (
    ATTACHMENT,
    CLAIM,
    ENDPOINT_SLICE,
    LEASE,
    NODE,
    POD,
    SERVICE,
    STATEFUL_SET,
    VOLUME,
    Ref,
    Resource,
)

_ORPHAN_EVERY = 100
_CHANGES_A_SECOND = 50
_labels = itertools.count()  # a patch that changes nothing would cause no event
# Each claim's namespace and number.
Places = list[tuple[str, int]]


def fill(cluster: Cluster, claims: int, namespaces: int) -> tuple[Places, int]:
    """Returns where the claims are, and how many of them are orphaned."""
    names = [cluster.api.namespace(f"team-{index}") for index in range(namespaces)]
    cluster.controllers.kill()
    places, orphans = [(names[index % namespaces], index) for index in range(claims)], claims // _ORPHAN_EVERY
    _create(cluster, ((CLAIM, where, load.bound_claim(where, f"data-db-{index}")) for where, index in places))
    mounts = [(where, f"db-{index}", f"data-db-{index}" if index >= orphans else None) for where, index in places]
    mounts += [(where, f"web-{index}", None) for where, index in places]
    _create(cluster, ((POD, where, load.pod(name, claim)) for where, name, claim in mounts))
    return places, orphans


def add_the_rest(cluster: Cluster, places: Places) -> str:
    """What the checks read besides claims and pods. Returns it in words."""
    nodes, sets = [f"node-{index}" for index in range(len(places) // 20)], places[: len(places) // 5]
    claims = [(where, f"data-db-{index}", nodes[index % len(nodes)]) for where, index in places]
    _create(cluster, ((NODE, "", load.node(name)) for name in nodes))
    _create(cluster, ((VOLUME, "", load.volume(where, name)) for where, name, _ in claims))
    _create(cluster, ((ATTACHMENT, "", load.attachment(*claim)) for claim in claims))
    _create(cluster, ((STATEFUL_SET, where, load.statefulset(f"app-{index}", "1Gi", 5)) for where, index in sets))
    _create(cluster, ((SERVICE, where, load.service(f"app-{index}")) for where, index in sets))
    _create(cluster, ((ENDPOINT_SLICE, where, load.endpoint_slice(f"app-{index}")) for where, index in sets))
    services = f"{len(sets)} StatefulSets, Services and EndpointSlices"
    return f"a volume and an attachment for each claim, {len(nodes)} Nodes, and {services}"


def _create(cluster: Cluster, objects: Iterable[tuple[Resource, str, Json]]) -> None:
    kube, queue = cluster.api.kube, iter(objects)

    async def work() -> None:
        for resource, namespace, obj in queue:
            made = await kube.create(resource, with_value(obj, ("metadata", "namespace"), namespace or None))
            if "status" in obj:
                await kube.patch(Ref.to(resource, made), {"status": obj["status"]}, "status")

    async def together() -> None:
        await asyncio.gather(*(work() for _ in range(12)))

    cluster.api.call(together())


def download(cluster: Cluster) -> None:
    for resource in (CLAIM, POD):
        command = [*cluster.command("kubectl"), "get", "--raw", resource.path()]
        subprocess.run(command, env=cluster.env, stdout=subprocess.DEVNULL, check=True)


def audit(cluster: Cluster, orphans: int, *flags: str) -> None:
    report = json.loads(cluster.run("unstuck", "audit", "-o", "json", *flags, check=False).stdout)
    found = Counter(one["check"] for one in report["findings"])
    if report["skipped"] or found["orphaned-claim"] != orphans:
        raise UnstuckError(f"of {orphans} orphans, the audit found {dict(found)} and skipped {report['skipped']}")
    for one in (one for one in report["findings"] if one["check"] != "orphaned-claim"):
        show("the audit also found", f"{one['check']}: {one['kind']} {one['name']}")


def start_auditor(release: Release, orphans: int, server: str = "") -> tuple[Container, float]:
    """Returns it, and the seconds until it had every finding."""
    began = time.perf_counter()
    auditor = release.start("auditor", server=server)
    wait_for(lambda: auditor.metric("unstuck_findings") >= orphans, "the first findings", 600)
    return auditor, time.perf_counter() - began


def idle(cluster: Cluster, auditor: Container, seconds: float) -> tuple[list[str], float]:
    """Returns the verb of each request that it sent, and the cores that it used."""
    offset, cpu = cluster.audit_log.stat().st_size, cpu_seconds(auditor.process)
    time.sleep(seconds)
    verbs = [json.loads(line)["verb"] for line in cluster.audit_log.read_bytes()[offset:].splitlines()[1:-1]]
    return verbs, (cpu_seconds(auditor.process) - cpu) / seconds


def slowest_new_finding(cluster: Cluster, auditor: Container, places: Places) -> float:
    """The claims are removed again, so that every auditor finds the same cluster."""
    namespace, names = places[0][0], [f"data-new-{index}" for index in range(5)]

    def one(name: str) -> None:
        known = auditor.metric("unstuck_findings")
        _create(cluster, [(CLAIM, namespace, load.claim(name))])
        wait_for(lambda: auditor.metric("unstuck_findings") > known, "the new finding")

    slowest = max(timed(partial(one, name)) for name in names)
    for name in names:
        cluster.api.patch(CLAIM, namespace, name, {"metadata": {"finalizers": None}})  # no controller would remove it
        cluster.api.delete(CLAIM, namespace, name)
    return slowest


def churn(cluster: Cluster, auditor: Container, places: Places, seconds: float) -> tuple[float, float, float, float]:
    """Half are label changes. The rest create and delete pods with a claim, each of which runs the checks again.

    Returns the changes a second, the auditor's cores, and its memory early and late in MiB.
    """
    kube, memory = cluster.api.kube, []

    async def change(number: int) -> None:
        where, index = places[-1 - (number * 7) % (len(places) // 2)]
        for _ in range(2):
            await kube.patch(Ref(POD, where, f"db-{index}"), {"metadata": {"labels": {"n": str(next(_labels))}}})
        pod = load.pod(f"job-{number}", f"data-db-{index}")
        await kube.create(POD, with_value(pod, ("metadata", "namespace"), where))
        await kube.delete(Ref(POD, where, f"job-{number}"), gracePeriodSeconds=0)

    async def paced(work: Callable[[int], Awaitable[None]], count: int) -> None:
        began = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            for number in range(count):
                await asyncio.sleep(began + number * seconds / count - time.perf_counter())
                group.create_task(work(number))
                memory.append(mebibytes(auditor.process))

    cpu, rounds = cpu_seconds(auditor.process), int(seconds * _CHANGES_A_SECOND / 4)
    taken = timed(lambda: cluster.api.call(paced(change, rounds)))
    share, tenth = (cpu_seconds(auditor.process) - cpu) / taken, len(memory) // 10
    early, late = median(memory[tenth : 2 * tenth]), median(memory[-tenth:])
    return 4 * rounds / taken, share, early, late


def relist(cluster: Cluster, auditor: Container, relay: Relay) -> tuple[float, float, float]:
    """Answers every watch with 410 once. Returns the seconds, the slowest probe and the greatest age of the Lease."""
    refused: set[str] = set()
    resumed: set[str] = set()

    def expire(call: Call) -> int | None:
        if "watch" in call.query:
            # A resource can have other watches too, which select only a few of its objects.
            watch = call.path + call.query.get("labelSelector", "") + call.query.get("fieldSelector", "")
            (resumed if watch in refused else refused).add(watch)
            return None if watch in resumed else 410
        return None

    relay.before = expire
    relay.drop_watches()
    probes, lease_ages = [], []

    def relisted() -> bool:
        probes.append(timed(lambda: auditor.fetch("/healthz")))
        renewed = parse_time(cluster.api.get(LEASE, "kube-unstuck", "kube-unstuck")["spec"]["renewTime"]) or 0
        lease_ages.append(time.time() - renewed)
        return {POD.path(), CLAIM.path(), VOLUME.path()} <= resumed

    seconds = timed(lambda: wait_for(relisted, "the relist", 600))
    return seconds, max(probes), max(lease_ages)
