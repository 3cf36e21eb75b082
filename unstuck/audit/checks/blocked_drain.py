"""Cordoned Nodes that cannot be drained, or that somebody has forgotten.

Kubernetes has no object for a drain, so a cordon or a deletion is taken as the wish for one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from unstuck.audit import drains
from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import About, Check, CheckSettings
from unstuck.audit.evictions import Obstacle
from unstuck.audit.findings import Finding, Lister, LookCloser, latest, once_older_than, read_one
from unstuck.config.settings import DAY, MINUTE, Duration
from unstuck.kube import topology
from unstuck.kube.objects import Json, has_finished, is_deleting, maps_at, parse_time, uid_of
from unstuck.kube.resources import NODE
from unstuck.text import kubectl


class BlockedDrainSettings(CheckSettings):
    after: Duration = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class ClosedNode(Record):
    cordoned: float | None


def _closed_node(raw: Json) -> ClosedNode | None:
    if not (topology.is_cordoned(raw) or is_deleting(raw)):  # Karpenter drains a deleted Node without a cordon
        return None
    # The node lifecycle controller answers a cordon with this taint.
    added = (one.get("timeAdded") for one in maps_at(raw, "spec", "taints") if one["key"] == topology.CORDON)
    return ClosedNode(*identity(raw), parse_time(next(added, None)))


CLOSED_NODES = Input(NODE, _closed_node, Reach.CLUSTER, reads=("spec.taints", "spec.unschedulable"))


def find(view: View, settings: BlockedDrainSettings, now: float) -> Iterator[Finding]:
    closer = LookCloser(partial(_look, settings.after))
    for node in view[CLOSED_NODES]:
        state, since = "it is being deleted" if node.deleted else "it is cordoned", node.cordoned or node.deleted
        yield Finding(node.ref(NODE), node.mode, "cordoned", state, since, follow_up=closer)


async def _look(after: float, read: Lister, closed: Finding) -> list[Finding]:
    name = closed.target.name
    if uid_of(node := await read_one(read, NODE, "", name)) != closed.target.uid:
        return []
    pods = await drains.pods_to_go(read, name)
    if found := await drains.obstacles(read, node, pods):
        return [_blocked_by(closed, obstacle, after) for obstacle in found]
    if closed.since is None or is_deleting(node) or not all(map(has_finished, pods)):
        return []
    remedy = f"remove the Node or, if the work on it is over, let it take pods again: {kubectl('', 'uncordon', name)}"
    idle = replace(
        closed, reason="left-cordoned", evidence="it is cordoned, and has nothing left to drain", remedy=remedy
    )
    return [replace(idle, not_before=closed.since + DAY, at_once=True)]


def _blocked_by(closed: Finding, obstacle: Obstacle, after: float) -> Finding:
    return replace(
        closed,
        reason=obstacle.reason,
        evidence=f"{closed.evidence}, and {obstacle.evidence}",
        remedy=obstacle.remedy,
        since=latest(closed.since, obstacle.since),
        not_before=max(obstacle.not_before, once_older_than(after, obstacle.since) if closed.since is None else 0),
        detail=f"{obstacle.namespace}/{obstacle.name}",
        also_in=(obstacle.namespace,),
    )


CHECK = Check(
    id="blocked-drain",
    about=About.CLUSTER,
    in_namespace_audits=True,
    settings=BlockedDrainSettings,
    examines=(CLOSED_NODES,),
    find=find,
    rights_to_follow_up=drains.RIGHTS,
    finds="a cordoned Node whose pods cannot be evicted, or that was forgotten",
    after_counts_from="the cordon, or when the budget began to refuse",
    position=86,
)
