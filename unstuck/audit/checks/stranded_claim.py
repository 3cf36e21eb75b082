"""PVCs whose volume only a Node that no longer exists could reach.

A local volume stays bound when its Node is removed. The scheduler then finds no place for the pod, and says only that
the volume's node affinity conflicts.
"""

import json
from collections import defaultdict
from collections.abc import Iterator

from unstuck.audit.cache import View
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding, once_older_than
from unstuck.audit.inputs.cluster import NODE_STATES
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES
from unstuck.audit.inputs.workloads import PODS, Pod
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube import selectors
from unstuck.kube.objects import Json, maps_at
from unstuck.kube.resources import CLAIM
from unstuck.text import excerpt, kubectl, some_of


class StrandedClaimSettings(CheckSettings):
    after: Duration = 15 * MINUTE  # an autoscaler may be adding a Node in that zone


def _selectors(node_affinity: str) -> list[Json]:
    """A Node must match one of these. Nothing is assumed of the operators Gt and Lt, which label selectors lack."""
    terms = ([*maps_at(one, "matchExpressions"), *maps_at(one, "matchFields")] for one in json.loads(node_affinity))
    return [{"matchExpressions": [one for one in term if one["operator"] not in ("Gt", "Lt")]} for term in terms]


def _is_reachable(terms: list[Json], view: View) -> bool:
    for node in view.everywhere(NODE_STATES):
        labels = dict(label.split("=", 1) for label in node.labels) | {"metadata.name": node.name}
        if any(selectors.selects(term, labels) for term in terms):
            return True
    return False


def find(view: View, settings: StrandedClaimSettings, now: float) -> Iterator[Finding]:
    waiting: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in view[PODS]:
        for name in () if pod.scheduled or pod.gated or pod.finished or pod.deleted else pod.claims:
            waiting[name].append(pod)
    reachable: dict[str, bool] = {}
    for name, pods in waiting.items():
        claim = view.named(CLAIMS, name)
        volume = view.named(VOLUMES, claim.volume) if claim and claim.phase == "Bound" and not claim.deleted else None
        if not (claim and volume and volume.node_affinity):
            continue
        terms = _selectors(volume.node_affinity)
        if volume.node_affinity not in reachable:
            reachable[volume.node_affinity] = _is_reachable(terms, view)
        if not reachable[volume.node_affinity]:
            needs = excerpt(" or ".join(map(selectors.as_text, terms)))
            waits = some_of(sorted(pod.name for pod in pods))
            evidence = f"its volume {volume.name} needs a Node with {needs}, and there is none; waiting for it: {waits}"
            delete = kubectl(claim.namespace, "delete", "pvc", name)
            remedy = f"bring that Node back. Only if its disk is lost for good, start on an empty volume: {delete}"
            not_before = once_older_than(settings.after, min(pod.created for pod in pods))
            yield Finding(claim.ref(CLAIM), claim.mode, "node-gone", evidence, None, remedy, not_before=not_before)


CHECK = Check(
    id="stranded-claim",
    settings=StrandedClaimSettings,
    examines=(CLAIMS,),
    also_reads=(PODS, VOLUMES, NODE_STATES),
    find=find,
    finds="a claim whose local volume no Node can reach",
    after_counts_from="when the auditor first misses the Node",
    position=74,
)
