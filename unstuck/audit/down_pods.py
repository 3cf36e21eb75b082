"""Why a pod is not ready, and whether waiting can help."""

from dataclasses import dataclass

from unstuck.audit.findings import Lister
from unstuck.config.settings import HOUR
from unstuck.kube import selectors
from unstuck.kube.objects import (
    Json,
    claims_named_by,
    condition_of,
    container_statuses,
    controller_of,
    has_finished,
    is_deleting,
    map_at,
    name_of,
    namespace_of,
    parse_time,
    text_at,
)
from unstuck.kube.resources import POD, STATEFUL_SET
from unstuck.text import excerpt

STATUS_FIELDS = ("status.phase", "status.conditions", "status.containerStatuses", "status.initContainerStatuses")
SLOW_START_SECONDS = HOUR  # a pod with no error may be pulling its image, or replaying a log
# The kubelet's reasons for a container that waits, and the reason of the finding.
_CANNOT_START = {
    **dict.fromkeys(("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"), "image"),
    **dict.fromkeys(("CreateContainerConfigError", "CreateContainerError"), "config"),
    **dict.fromkeys(("CrashLoopBackOff", "RunContainerError"), "crash-loop"),
}
GOING, STARTING, UNSCHEDULABLE, _NOT_READY = "going", "starting", "unschedulable", "not-ready"


@dataclass(frozen=True, slots=True)
class Down:
    since: float
    reason: str
    cause: str

    @classmethod
    def of(cls, pod: Json) -> "Down | None":
        if condition_of(pod, "Ready").get("status") == "True" and not is_deleting(pod):
            return None
        return cls(_last_change(pod), *_why_down(pod))

    @property
    def cannot_start(self) -> bool:
        return self.reason not in (GOING, STARTING, _NOT_READY)


@dataclass(frozen=True, slots=True)
class Member:
    """One of the pods that a budget or a workload selects."""

    name: str
    down: Down | None
    changed: float
    claims: tuple[str, ...]
    stateful_set: str


async def members(read: Lister, selecting: Json) -> list[Member]:
    """By name, and without those that have finished."""

    def cut(pod: Json) -> Member | None:
        owner = controller_of(pod) or {}
        its_set = owner["name"] if owner.get("kind") == STATEFUL_SET.kind else ""
        found = Member(name_of(pod), Down.of(pod), _last_change(pod), tuple(claims_named_by(pod)), its_set)
        return None if has_finished(pod) else found

    return await read(POD, namespace_of(selecting), labels=selectors.as_text(selecting["spec"]["selector"]), cut=cut)


def _last_change(pod: Json) -> float:
    """A pod that turns ready between its crashes starts the wait again each time."""
    changed = (condition_of(pod, "Ready") or condition_of(pod, "PodScheduled")).get("lastTransitionTime")
    return parse_time(changed or pod["metadata"]["creationTimestamp"]) or 0


def _why_down(pod: Json) -> tuple[str, str]:
    if is_deleting(pod) or has_finished(pod):  # its controller replaces it
        return GOING, "it is being deleted" if is_deleting(pod) else "it has finished"
    scheduled = condition_of(pod, "PodScheduled")
    if (scheduled.get("status"), scheduled.get("reason")) == ("False", "Unschedulable"):
        return UNSCHEDULABLE, f"no Node fits it ({excerpt(text_at(scheduled, 'message')) or 'Unschedulable'})"
    containers = container_statuses(pod)
    # This comes first: while a database replays its log, the exporter beside it may crash for want of it.
    if busy := next((one for one in containers if "running" in map_at(one, "state") and not one.get("ready")), None):
        return _NOT_READY, f"its container {busy.get('name')} runs but is not ready, and may be recovering"
    for one in containers:
        waiting, ended = map_at(one, "state", "waiting"), map_at(one, "state", "terminated")
        if reason := _CANNOT_START.get(text_at(waiting, "reason")):
            said = excerpt(": ".join(filter(None, (waiting["reason"], waiting.get("message")))))
            return reason, f"its container {one.get('name')} cannot start ({said})"
        # For a part of each back-off the kubelet shows the container as terminated, and not as waiting.
        if ended.get("exitCode") and one.get("restartCount"):
            return "crash-loop", f"its container {one.get('name')} keeps ending with the status {ended['exitCode']}"
    if text_at(pod, "status", "phase") == "Running":
        return _NOT_READY, "it runs but is not ready, and may be recovering"
    return STARTING, "it has not started, and nothing in its status says that it cannot"
