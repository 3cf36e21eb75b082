"""`unstuck audit` and the auditor on a large cluster. The controllers are stopped, so the load stays as it is made."""

import asyncio
import json
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterable
from statistics import median

from benchmarks import load
from benchmarks.figures import cpu_seconds, mebibytes, show, timed
from unstuck.cluster import control_plane
from unstuck.cluster.control_plane import Cluster
from unstuck.cluster.processes import wait_for
from unstuck.cluster.relay import Call, Relay
from unstuck.cluster.release import Container, Release
from unstuck_core.errors import UnstuckError
from unstuck_core.kube.resources import CLAIM, LEASE, POD, VOLUME, Ref, Resource
from unstuck_core.objects import Json, parse_time, with_value

_ORPHAN_EVERY = 100
_IDLE_SECONDS = 35  # longer than any one watch request
_CHANGES_A_SECOND = 50
_CONFIG = {"checks": {"orphaned-claim": {"after": "0s"}}}


def run(claims: int, namespaces: int, churn_seconds: int, extras: bool = False) -> None:
    with control_plane.running(stand_in=False) as cluster:
        names = [cluster.api.namespace(f"team-{index}") for index in range(namespaces)]
        release = Release(cluster)
        release.install({"config": _CONFIG})
        cluster.controllers.kill()
        places = [(names[index % namespaces], index) for index in range(claims)]
        _create(cluster, ((CLAIM, where, load.claim(f"data-db-{index}")) for where, index in places))
        mounts = [
            (where, f"db-{index}", f"data-db-{index}" if index >= claims // _ORPHAN_EVERY else None)
            for where, index in places
        ]
        mounts += [(where, f"web-{index}", None) for where, index in places]
        _create(cluster, ((POD, where, load.pod(name, claim)) for where, name, claim in mounts))
        orphans = claims // _ORPHAN_EVERY
        show("cluster", f"{claims} claims ({orphans} orphaned) and {2 * claims} pods in {namespaces} namespaces")

        _audit(cluster, orphans, judged=claims >= 10_000)
        auditor = _start(release, orphans)
        if extras:
            _idle(cluster, auditor)
        _new_findings(cluster, auditor, names[0])
        _churn(cluster, auditor, places, churn_seconds)
        peak = mebibytes(auditor.process, peak=True)
        show("auditor, peak memory", f"{peak:.0f} MiB", "150 MiB", peak <= 150)
        auditor.process.stop()
        if extras:
            _create(cluster, ((VOLUME, "", load.volume(where, f"data-db-{index}")) for where, index in places))
            _relist(cluster, release, orphans)


def _create(cluster: Cluster, objects: Iterable[tuple[Resource, str, Json]]) -> None:
    queue = iter(objects)

    async def work() -> None:
        for resource, namespace, obj in queue:
            await cluster.api.kube.create(resource, with_value(obj, ("metadata", "namespace"), namespace or None))

    async def together() -> None:
        await asyncio.gather(*(work() for _ in range(12)))

    cluster.api.call(together())


def _audit(cluster: Cluster, orphans: int, judged: bool) -> None:
    def download() -> None:
        for resource in (CLAIM, POD):
            command = [*cluster.command("kubectl"), "get", "--raw", resource.path()]
            subprocess.run(command, env=cluster.env, stdout=subprocess.DEVNULL, check=True)

    def audit() -> None:
        report = json.loads(cluster.run("unstuck", "audit", "-o", "json", check=False).stdout)
        if report["skipped"] or len(report["findings"]) != orphans:
            raise UnstuckError(f"the audit found {len(report['findings'])} of {orphans} orphans")

    raw, ours = (median(times) for times in zip(*((timed(download), timed(audit)) for _ in range(3)), strict=True))
    figure = f"{ours:.1f} s against {raw:.1f} s to download: {ours / raw:.2f}x"
    show("unstuck audit", figure, "2.5x" if judged else "", ours <= 2.5 * raw or not judged)


def _start(release: Release, orphans: int, server: str = "") -> Container:
    began = time.perf_counter()
    auditor = release.start("auditor", server=server)
    wait_for(lambda: auditor.metric("unstuck_findings") >= orphans, "the first findings", 120)
    show("auditor, from start to its findings", f"{time.perf_counter() - began:.1f} s")
    return auditor


def _idle(cluster: Cluster, auditor: Container) -> None:
    offset, cpu = cluster.audit_log.stat().st_size, cpu_seconds(auditor.process)
    time.sleep(_IDLE_SECONDS)
    verbs = [json.loads(line)["verb"] for line in cluster.audit_log.read_bytes()[offset:].splitlines()[1:-1]]
    share = (cpu_seconds(auditor.process) - cpu) / _IDLE_SECONDS
    figure = f"{verbs.count('list')} of {len(verbs)} requests in {_IDLE_SECONDS} s; {share:.3f} cores"
    show("auditor, LISTs when idle", figure, "none", bool(verbs) and "list" not in verbs)


def _new_findings(cluster: Cluster, auditor: Container, namespace: str) -> None:
    def one(name: str) -> None:
        known = auditor.metric("unstuck_findings")
        _create(cluster, [(CLAIM, namespace, load.claim(name))])
        wait_for(lambda: auditor.metric("unstuck_findings") > known, "the new finding")

    slowest = max(timed(lambda index=index: one(f"data-new-{index}")) for index in range(5))
    show("auditor, a new finding (slowest of 5)", f"{slowest:.2f} s", "2 s", slowest <= 2)


def _churn(cluster: Cluster, auditor: Container, places: list[tuple[str, int]], seconds: int) -> None:
    """Half are label changes. The rest create and delete pods with a claim, each of which runs the checks again."""
    kube, memory = cluster.api.kube, []

    async def change(number: int) -> None:
        where, index = places[-1 - (number * 7) % (len(places) // 2)]
        for half in range(2):
            await kube.patch(Ref(POD, where, f"db-{index}"), {"metadata": {"labels": {"n": f"{number}-{half}"}}})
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

    cpu, rounds = cpu_seconds(auditor.process), seconds * _CHANGES_A_SECOND // 4
    taken = timed(lambda: cluster.api.call(paced(change, rounds)))
    share, tenth = (cpu_seconds(auditor.process) - cpu) / taken, len(memory) // 10
    early, late = median(memory[tenth : 2 * tenth]), median(memory[-tenth:])
    show(f"auditor, under {4 * rounds / taken:.0f} pod changes a second", f"{share:.3f} cores", "0.25", share < 0.25)
    show(f"auditor, memory over those {seconds} s", f"{early:.1f} to {late:.1f} MiB", "within 2%", late <= early * 1.02)


def _relist(cluster: Cluster, release: Release, orphans: int) -> None:
    """With a volume for each claim as well, answer every watch with 410 once."""
    show("cluster", "now with a volume for each claim")
    with Relay(cluster) as relay:
        auditor = _start(release, orphans, relay.url)
        refused: set[str] = set()
        resumed: set[str] = set()

        def expire(call: Call) -> int | None:
            if "watch" in call.query:
                (resumed if call.path in refused else refused).add(call.path)
                return None if call.path in resumed else 410
            return None

        relay.before = expire
        relay.drop_watches()
        probes, lease_ages = [], []

        def relisted() -> bool:
            probes.append(timed(lambda: auditor.fetch("/healthz")))
            renewed = parse_time(cluster.api.get(LEASE, "kube-unstuck", "kube-unstuck")["spec"]["renewTime"]) or 0
            lease_ages.append(time.time() - renewed)
            return {POD.path(), CLAIM.path(), VOLUME.path()} <= resumed

        seconds = timed(lambda: wait_for(relisted, "the relist", 120))
        figure = f"{seconds:.1f} s; slowest probe {max(probes):.2f} s; oldest Lease {max(lease_ages):.1f} s"
        show("auditor, a relist of everything", figure, "1 s and 5 s", max(probes) < 1 and max(lease_ages) < 5)
        peak = mebibytes(auditor.process, peak=True)
        show("auditor, peak memory with volumes and the relist", f"{peak:.0f} MiB", "150 MiB", peak <= 150)
        auditor.process.stop()
