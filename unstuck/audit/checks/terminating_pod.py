"""Pods that are still there after their grace period.

Only the kubelet can confirm that a pod's containers have stopped. Until it does, a StatefulSet makes no successor and
the pod's volumes stay attached. A deleted pod's `deletionTimestamp` is the end of its grace period, not the start.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding
from unstuck.audit.inputs.cluster import NODE_STATES, OUT_OF_SERVICE
from unstuck.config.settings import MINUTE, Duration
from unstuck.formats import annotations
from unstuck.kube.objects import Json, dig, finalizers_of, has_finished, is_deleting, text_at
from unstuck.kube.resources import NODE, POD
from unstuck.text import kubectl, some_of

_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


class TerminatingPodSettings(CheckSettings):
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class DeletedPod(Record):
    node: str  # empty once its kubelet has nothing more to confirm
    finalizers: tuple[str, ...]


def _deleted_pod(raw: Json) -> DeletedPod | None:
    if not is_deleting(raw) or annotations.MOVE in finalizers_of(raw):
        return None
    finalizers = tuple(finalizers_of(raw))
    confirmed = finalizers and (has_finished(raw) or not dig(raw, "metadata", "deletionGracePeriodSeconds"))
    return DeletedPod(*identity(raw), "" if confirmed else text_at(raw, "spec", "nodeName"), finalizers)


DELETED_PODS = Input(POD, _deleted_pod, reads=("spec.nodeName", "status.phase"))


def _cause(pod: DeletedPod, view: View) -> tuple[str, str, str]:
    """The reason, the evidence and the remedy."""
    look = kubectl(pod.namespace, "describe", "pod", pod.name)
    if not pod.node and _JOB_TRACKING in pod.finalizers:
        # The Job controller records no Event when its patch is refused. A dry run meets the same admission.
        trial = kubectl(pod.namespace, "annotate", "pod", pod.name, "trial=1", "--overwrite", "--dry-run=server")
        evidence = "the Job controller has not let it go, as when a webhook or a policy spoils every update of the pod"
        return "job-tracking", evidence, f"exempt updates of pods from whatever makes this dry run fail: {trial}"
    if not pod.node:
        return "finalizer", "", f"see why the controller of that finalizer does not remove it: {look}"
    node, look_at_node = view.named(NODE_STATES, pod.node), kubectl("", "describe", "node", pod.node)
    taint = kubectl("", "taint", "node", pod.node, f"{OUT_OF_SERVICE}=nodeshutdown:NoExecute")
    unconfirmed = f"the kubelet of the Node {pod.node} has not confirmed that it has stopped"
    if view.lacks(NODE_STATES):
        return "not-stopped", unconfirmed, f"if that Node is silent and powered off, have an administrator run: {taint}"
    if not node:
        evidence = f"its Node {pod.node} is gone, and kube-controller-manager has not removed it"
        return "node-gone", evidence, f"see that kube-controller-manager runs; the pod: {look}"
    if node.ready:
        return "not-stopped", unconfirmed, f"look for a volume or a container that hangs: {look}"
    silent = f"its Node {pod.node} is not ready, so nothing confirms that it has stopped"
    if node.out_of_service:
        evidence = f"{silent}; the Node has the out-of-service taint, on which kube-controller-manager has not acted"
        return "node-silent", evidence, f"see that kube-controller-manager runs; the Node: {look_at_node}"
    evidence = f"{silent}; the out-of-service taint tells Kubernetes that it has"
    return "node-silent", evidence, f"bring that Node back or, only if you are sure that it is powered off: {taint}"


def find(view: View, settings: TerminatingPodSettings, now: float) -> Iterator[Finding]:
    for pod in view[DELETED_PODS]:
        reason, cause, remedy = _cause(pod, view)
        waits = f"it waits for the finalizer {some_of(pod.finalizers)}" if pod.finalizers else ""
        evidence = "; ".join(filter(None, ("its grace period is over", cause, waits)))
        yield Finding(pod.ref(POD), pod.mode, reason, evidence, pod.deleted, remedy, not_before=pod.deleted or 0)


CHECK = Check(
    id="terminating-pod",
    settings=TerminatingPodSettings,
    examines=(DELETED_PODS,),
    also_reads=(NODE_STATES,),
    can_lack=(NODE,),
    find=find,
    finds="a deleted pod that is still there",
    after_counts_from="the end of its grace period",
    position=120,
)
