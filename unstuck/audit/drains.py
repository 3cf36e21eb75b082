"""What keeps a Node from being drained.

A drain evicts every pod but those of DaemonSets and the static ones, and waits for them to go.
"""

from dataclasses import replace

from unstuck.audit import evictions
from unstuck.audit.check import Right
from unstuck.audit.evictions import Obstacle
from unstuck.audit.findings import Finding, Lister, LookCloser, read_one
from unstuck.formats import annotations
from unstuck.kube.objects import (
    Json,
    annotations_of,
    controller_of,
    finalizers_of,
    is_deleting,
    name_of,
    namespace_of,
    parse_time,
    text_at,
)
from unstuck.kube.resources import CLAIM, DAEMON_SET, DISRUPTION_BUDGET, NODE, POD, VOLUME
from unstuck.text import audit_of, command

RIGHTS = tuple(Right(resource, ("list",)) for resource in (NODE, POD, DISRUPTION_BUDGET, CLAIM, VOLUME))


async def pods_to_go(read: Lister, node: str) -> list[Json]:
    return [
        pod
        for pod in await read(POD, fields=f"spec.nodeName={node}")
        if text_at(controller_of(pod), "kind") != DAEMON_SET.kind
        and "kubernetes.io/config.mirror" not in annotations_of(pod)
    ]


async def obstacles(read: Lister, node: Json, pods: list[Json]) -> list[Obstacle]:
    found = [_stays(pod) for pod in pods if is_deleting(pod) and annotations.MOVE not in finalizers_of(pod)]
    for namespace in sorted(set(map(namespace_of, pods))):
        found += await evictions.refused(read, node, [pod for pod in pods if namespace_of(pod) == namespace])
    return found


def with_cause(finding: Finding, node: str, provider_id: str) -> Finding:
    """For a Machine whose deletion waits for the drain of its Node, which may well be in another cluster."""

    async def look(read: Lister, finding: Finding) -> list[Finding]:
        here = await read_one(read, NODE, "", node)
        is_its_node = provider_id == text_at(here, "spec", "providerID")
        found = await obstacles(read, here, await pods_to_go(read, node)) if is_its_node else []
        if not found:
            return [finding]
        first, *others = sorted(found, key=lambda one: one.not_before)
        evidence = f"{finding.evidence}; on its Node {node}, {first.evidence}"
        all_of_them = command("unstuck", "audit", "--check", "blocked-drain", "--object", f"Node/{node}")
        remedy = f"{first.remedy}; {len(others)} more in the way: {all_of_them}" if others else first.remedy
        return [replace(finding, evidence=evidence, remedy=remedy)]

    return replace(finding, follow_up=LookCloser(look, required=False)) if node and provider_id else finding


def _stays(pod: Json) -> Obstacle:
    namespace, name, grace_ends = namespace_of(pod), name_of(pod), parse_time(pod["metadata"]["deletionTimestamp"]) or 0
    evidence = f"{name} in namespace {namespace} was deleted, and is still there after its grace period"
    why = audit_of(namespace, f"Pod/{name}")
    return Obstacle(namespace, name, "pod-stays", evidence, f"see why: {why}", grace_ends, grace_ends)
