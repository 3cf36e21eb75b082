"""PVCs whose pod waits because the only Nodes that could reach their volume are gone or cordoned.

A local volume stays bound when its Node is drained or removed. The scheduler then finds no place for the pod, and says
only that the volume's node affinity conflicts.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit.cache import View
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding, once_older_than
from unstuck.audit.inputs.cluster import NODE_STATES, NodeState
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES, PersistentVolumeClaim, Volume
from unstuck.audit.inputs.workloads import PODS, STATEFUL_SETS, Pod
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube import selectors, topology
from unstuck.kube.objects import Json
from unstuck.kube.resources import CLAIM, STATEFUL_SET
from unstuck.kube.statefulset import split_ordinal
from unstuck.text import command, excerpt, kubectl, some_of


class StrandedClaimSettings(CheckSettings):
    after: Duration = 15 * MINUTE  # an autoscaler may be adding a Node in that zone, or the Node may be rebooting


@dataclass(frozen=True)
class Stranded:
    claim: PersistentVolumeClaim
    volume: Volume
    cordoned: list[NodeState]  # all the Nodes that reach the volume

    @property
    def can_be_copied(self) -> bool:
        return not self.volume.block and any(node.ready for node in self.cordoned)


def _selectors(volume: Volume) -> list[Json]:
    return topology.as_selectors(json.loads(volume.node_affinity))


def _labels(node: NodeState) -> dict[str, str]:
    return dict(label.split("=", 1) for label in node.labels) | {"metadata.name": node.name}


def _cordoned_around(volume: Volume, view: View) -> list[NodeState] | None:
    """None if a Node that takes pods reaches it."""
    terms, found = _selectors(volume), []
    for node in view.everywhere(NODE_STATES):
        labels = _labels(node)
        if any(selectors.selects(term, labels) for term in terms):
            if not node.cordoned:
                return None
            found.append(node)
    return sorted(found, key=lambda node: node.name)


def find(view: View, settings: StrandedClaimSettings, now: float) -> Iterator[Finding]:
    waiting: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in view[PODS]:
        for name in () if pod.scheduled or pod.gated or pod.finished or pod.deleted else pod.claims:
            waiting[name].append(pod)
    around: dict[str, list[NodeState] | None] = {}
    stranded: dict[str, Stranded] = {}
    for name in waiting:
        claim = view.named(CLAIMS, name)
        volume = view.named(VOLUMES, claim.volume) if claim and claim.phase == "Bound" and not claim.deleted else None
        if claim and volume and volume.node_affinity and not claim.move:  # a move watches over the PVCs that it makes
            if volume.node_affinity not in around:
                around[volume.node_affinity] = _cordoned_around(volume, view)
            if (cordoned := around[volume.node_affinity]) is not None:
                stranded[name] = Stranded(claim, volume, cordoned)
    for name, one in stranded.items():
        pods = waiting[name]
        reason, state, remedy = _on_cordoned(one, _move(one, pods, stranded, view)) if one.cordoned else _on_gone(one)
        needs = excerpt(" or ".join(map(selectors.as_text, _selectors(one.volume))))
        waits = some_of(sorted(pod.name for pod in pods))
        evidence = f"its volume {one.volume.name} needs a Node with {needs}, and {state}; waiting for it: {waits}"
        not_before = once_older_than(settings.after, min(pod.created for pod in pods))
        yield Finding(one.claim.ref(CLAIM), one.claim.mode, reason, evidence, None, remedy, not_before=not_before)


def _on_gone(one: Stranded) -> tuple[str, str, str]:
    """The reason, the end of the evidence, and the remedy."""
    delete = kubectl(one.claim.namespace, "delete", "pvc", one.claim.name)
    remedy = f"bring that Node back. Only if its disk is lost for good, start on an empty volume: {delete}"
    return "node-gone", "there is none", remedy


def _on_cordoned(one: Stranded, move: str) -> tuple[str, str, str]:
    ready = [node for node in one.cordoned if node.ready]
    uncordon = kubectl("", "uncordon", (ready or one.cordoned)[0].name)
    remedy = f"let the pod start there again: {uncordon}" if ready else f"bring that Node back, and then: {uncordon}"
    state = (
        f"every such Node is cordoned{'' if ready else ' and not ready'} ({some_of([n.name for n in one.cordoned])})"
    )
    return "node-cordoned", state, f"{remedy}; or take its data elsewhere: {move}" if move else remedy


def _move(one: Stranded, pods: list[Pod], stranded: dict[str, Stranded], view: View) -> str:
    """The command that would let the pod start, if there is one. It must be able to take all that strands the pod."""
    pod, zones = pods[0], {_labels(node).get(topology.ZONE, "") for node in one.cordoned}
    needed = {name for each in pods for name in each.claims if name in stranded}
    if view.lacks(STATEFUL_SETS) or not all(stranded[name].can_be_copied for name in needed):
        return ""
    stems = {f"{template}-{each.name}" for each in view[STATEFUL_SETS] for template in each.templates}
    its_set = view.named(STATEFUL_SETS, (split_ordinal(pod.name) or ("", 0))[0])
    if not any((split_ordinal(name) or ("", 0))[0] in stems for name in needed):
        what = f"pvc/{one.claim.name}"
    elif its_set and len(pods) == 1 and needed <= {f"{template}-{pod.name}" for template in its_set.templates}:
        what = its_set.name
    else:
        return ""
    start = "unstuck", "move", "-n", pod.namespace, what
    if len(one.cordoned) == 1:
        return command(*start, "--off-node", one.cordoned[0].name)
    return command(*start, "--off-zone", *zones) if len(zones) == 1 and all(zones) else ""


CHECK = Check(
    id="stranded-claim",
    settings=StrandedClaimSettings,
    examines=(CLAIMS,),
    also_reads=(PODS, VOLUMES, NODE_STATES, STATEFUL_SETS),
    can_lack=(STATEFUL_SET,),
    find=find,
    finds="a claim whose volume only a Node that is gone or cordoned can reach",
    after_counts_from="when the auditor first sees it",
    position=74,
)
