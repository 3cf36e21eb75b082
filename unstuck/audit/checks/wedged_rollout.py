"""A StatefulSet that waits for a pod which it should replace.

The controller goes on with a rollout only while the set's pods are ready. If a bad template has made a pod that cannot
start, mending the template is therefore not enough: somebody must also delete that pod.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.changes_under_way import SIGNS_OF_A_CHANGE, is_being_changed
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.down_pods import GOING, STARTING, STATUS_FIELDS, Down
from unstuck.audit.findings import Delete, Finding, Fix
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.moments import last_write_to
from unstuck.config.settings import MINUTE, Duration
from unstuck.formats.annotations import lowest
from unstuck.kube.objects import (
    Json,
    controller_of,
    dig,
    is_deleting,
    is_observed,
    labels_of,
    map_at,
)
from unstuck.kube.resources import POD, STATEFUL_SET
from unstuck.kube.statefulset import REVISION_LABEL, is_parallel, ordinal_in, ordinals, partition, strategy
from unstuck.text import kubectl, kubectl_patch


class WedgedRolloutSettings(CheckSettings):
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class DownReplica(Record):
    owner: str  # the set's UID
    revision: str
    scheduled: bool
    down: Down


def _down_replica(raw: Json) -> DownReplica | None:
    owner = controller_of(raw)
    if not owner or owner.get("kind") != STATEFUL_SET.kind:
        return None
    if not (down := Down.of(raw)):
        return None
    revision = labels_of(raw).get(REVISION_LABEL, "") if down.reason != GOING else ""
    return DownReplica(*identity(raw), owner["uid"], revision, bool(dig(raw, "spec", "nodeName")), down)


@dataclass(frozen=True, slots=True)
class Rollout(Record):
    newest: str  # the revision
    current: str
    replaces: range  # the ordinals that are not below the partition
    parallel: bool
    # With `type: RollingUpdate` and no `rollingUpdate`, the controller makes this many of the lowest pods from the
    # current revision, and not from the newest.
    kept_current: int
    template_written: float


def _rollout(raw: Json) -> Rollout | None:
    status = map_at(raw, "status")
    if strategy(raw) != "RollingUpdate" or is_deleting(raw) or not (is_observed(raw) and status.get("updateRevision")):
        return None
    kept = status.get("currentReplicas", 0) if dig(raw, "spec", "updateStrategy", "rollingUpdate") is None else 0
    revisions = status["updateRevision"], status.get("currentRevision", "")
    written = last_write_to(raw, "spec", "template")
    return Rollout(*identity(raw), *revisions, ordinals(raw)[partition(raw) :], is_parallel(raw), kept, written)


DOWN_REPLICAS = Input(POD, _down_replica, reads=("spec.nodeName", *STATUS_FIELDS))
ROLLOUTS = Input(STATEFUL_SET, _rollout)


def find(view: View, settings: WedgedRolloutSettings, now: float) -> Iterator[Finding]:
    down: defaultdict[str, list[DownReplica]] = defaultdict(list)
    for pod in view[DOWN_REPLICAS]:
        down[pod.owner].append(pod)
    for rollout in view[ROLLOUTS] if down else ():
        if (waited_for := _waited_for(rollout, down[rollout.uid])) and not is_being_changed(view, rollout.name):
            yield _finding(rollout, waited_for, down[rollout.uid], view)


def _waited_for(rollout: Rollout, down: list[DownReplica]) -> DownReplica | None:
    """One pod at a time: none while another is going, or is starting on the newest revision."""
    if any(pod.down.reason in (GOING, STARTING) and pod.revision in ("", rollout.newest) for pod in down):
        return None
    outdated = [pod for pod in down if pod.revision != rollout.newest and _ordinal(rollout, pod) in rollout.replaces]
    outdated.sort(key=partial(_ordinal, rollout), reverse=rollout.parallel)  # as the controller comes to them
    return next((pod for pod in outdated if pod.down.cannot_start), outdated[0] if outdated else None)


def _ordinal(rollout: Rollout, pod: DownReplica) -> int:
    found = ordinal_in(rollout.name, pod.name)
    return -1 if found is None else found


def _finding(rollout: Rollout, pod: DownReplica, down: list[DownReplica], view: View) -> Finding:
    target, namespace = pod.ref(POD), pod.namespace
    why = f"StatefulSet {rollout.name} waits for it, and it is not on the newest revision; {pod.down.cause}"
    since = max(pod.down.since, rollout.template_written)
    found = partial(Finding, target, lowest(pod.mode, rollout.mode), pod.down.reason, since=since)
    delete = kubectl(namespace, "delete", "pod", pod.name)
    if not pod.down.cannot_start:
        look = kubectl(namespace, "describe", "pod", pod.name)
        return found(why, remedy=f"look at it: {look}; if it will never be ready: {delete}")
    if failing := next((one for one in down if one.revision == rollout.newest and one.down.cannot_start), None):
        look = kubectl(namespace, "describe", "pod", failing.name)
        return found(f"{why}. {failing.name} fails on the newest revision too", remedy=f"mend the template: {look}")
    # A pod that has a Node is seen to terminate first, and by then no longer counts among the current ones.
    if (
        pod.revision == rollout.current
        and _ordinal(rollout, pod) in rollout.replaces[: max(rollout.kept_current - pod.scheduled, 0)]
    ):
        patch = {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}
        remedy = f"{kubectl_patch(namespace, 'statefulset', rollout.name, patch)} && {delete}"
        return found(f"{why}. Without `rollingUpdate` in the set it would come back as it is", remedy=remedy)
    if view.lacks(JOURNALS):
        return found(why, remedy=f"if `unstuck status` shows no change of this set: {delete}")
    return found(why, fix=Fix("deleted the pod, so that it is made again from the newest revision", (Delete(target),)))


CHECK = Check(
    id="wedged-rollout",
    settings=WedgedRolloutSettings,
    examines=(DOWN_REPLICAS,),
    also_reads=(ROLLOUTS, *SIGNS_OF_A_CHANGE),
    can_lack=(JOURNALS.resource,),
    minds_clones=False,
    find=find,
    rights_to_fix=(Right(POD, ("get", "delete")),),
    finds="a StatefulSet that waits for a pod of an earlier revision",
    after_counts_from="when the pod stopped being ready, or the template changed",
    fix="delete that pod",
    position=110,
)
