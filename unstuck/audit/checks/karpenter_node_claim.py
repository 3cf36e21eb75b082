"""Karpenter's NodeClaims that do not become a working Node, or do not go away.

Karpenter itself gives up on one that has not launched in 5 minutes, or registered in 15. It sets no such limit on
initialization or, by default, on draining.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit import drains
from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import About, Check, CheckSettings
from unstuck.audit.findings import Finding
from unstuck.audit.machine_errors import failure_text
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.objects import Json, condition_of, finalizers_of, is_deleting, text_at
from unstuck.kube.resources import NODE_CLAIM
from unstuck.text import excerpt, kubectl

_COMING_UP = ("Launched", "Registered", "Initialized")  # in the order in which they turn True


class KarpenterSettings(CheckSettings):
    after: Duration = 30 * MINUTE


@dataclass(frozen=True, slots=True)
class NodeClaimState(Record):
    reason: str
    evidence: str
    draining: str  # its Node, while that is being drained
    provider_id: str = ""


def _said(raw: Json, kind: str) -> str:
    if not (condition := condition_of(raw, kind)):
        return f"Karpenter has not set the condition {kind}"
    return excerpt(f"{kind} is {condition.get('status')} ({failure_text(condition)})")


def _node_claim(raw: Json) -> NodeClaimState | None:
    def status(kind: str) -> str:
        return text_at(condition_of(raw, kind), "status")

    lacking = next((kind for kind in _COMING_UP if status(kind) != "True"), "")
    if not is_deleting(raw):
        return NodeClaimState(*identity(raw), f"not-{lacking.lower()}", _said(raw, lacking), "") if lacking else None
    waits = [kind for kind in ("Drained", "VolumesDetached") if status(kind) == "Unknown"][:1]
    waits = waits or ["InstanceTerminating"] * (status("InstanceTerminating") == "True")
    deleted = f"it was deleted, and has the finalizer {', '.join(finalizers_of(raw))}"
    evidence = "; ".join((deleted, *(_said(raw, kind) for kind in (*waits, lacking) if kind)))
    draining = text_at(raw, "status", "nodeName") if waits == ["Drained"] else ""
    return NodeClaimState(*identity(raw), "deleting", evidence, draining, text_at(raw, "status", "providerID"))


NODE_CLAIMS = Input(NODE_CLAIM, _node_claim, Reach.CLUSTER, custom=True)


def find(view: View, settings: KarpenterSettings, now: float) -> Iterator[Finding]:
    for claim in view[NODE_CLAIMS]:
        remedy = f"look at it: {kubectl('', 'describe', NODE_CLAIM.full_name, claim.name)}"
        if claim.draining:
            pods = kubectl("", "get", "pods", "-A", f"--field-selector=spec.nodeName={claim.draining}")
            remedy = f"find the pod that a PodDisruptionBudget or karpenter.sh/do-not-disrupt keeps there: {pods}"
        since = claim.deleted or claim.created
        found = Finding(claim.ref(NODE_CLAIM), claim.mode, claim.reason, claim.evidence, since, remedy)
        yield drains.with_cause(found, claim.draining, claim.provider_id)


CHECK = Check(
    id="karpenter-node-claim",
    about=About.CLUSTER,
    in_namespace_audits=True,
    settings=KarpenterSettings,
    examines=(NODE_CLAIMS,),
    find=find,
    rights_to_follow_up=drains.RIGHTS,
    finds="a Karpenter NodeClaim that does not come up or go away",
    after_counts_from="the creation or the deletion",
    position=102,
)
