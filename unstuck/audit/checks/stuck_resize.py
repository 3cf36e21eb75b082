"""PVCs that have less than they ask for, and are not getting it.

A driver's resizer first grows the disk, and the kubelet then grows the file system on it. A claim that no pod mounts
waits for that second part until its next use, which is as it should be, unless an operator that would start the pod
waits for the resize in turn.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.changes_under_way import SIGNS_OF_A_CHANGE, is_being_changed
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.findings import Finding, Lister, LookCloser
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.inputs.workloads import PODS, STATEFUL_SETS
from unstuck.audit.moments import writes_to
from unstuck.config.settings import HOUR, MINUTE, Duration
from unstuck.formats import annotations
from unstuck.kube import expansion
from unstuck.kube.claims import requested_size
from unstuck.kube.expansion import CONTROLLER_ERROR, NODE_ERROR, ON_THE_NODE, RESIZING
from unstuck.kube.objects import (
    Json,
    annotations_of,
    condition_of,
    controller_of,
    dig,
    is_deleting,
    labels_of,
    parse_time,
    quantity,
    text_at,
)
from unstuck.kube.resources import CLAIM, EVENT, POD, STATEFUL_SET
from unstuck.kube.statefulset import split_ordinal
from unstuck.text import excerpt, kubectl, kubectl_patch, quoted, some_of

_SLOW_DISK_SECONDS = 6 * HOUR
# How the resizer reports a driver that grows only volumes which are not in use, at the first try and at later ones.
_ONLY_OFFLINE = ("code = FailedPrecondition", "only supports offline expansion")


class StuckResizeSettings(CheckSettings):
    after: Duration = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class ShortClaim(Record):
    has: str
    asks: str
    driver: str
    stage: str  # a condition's type; empty until a resizer has begun
    error: str
    since: float | None
    operator: str  # the object that controls it, unless that is a StatefulSet or a pod


def _short_claim(raw: Json) -> ShortClaim | None:
    has, asks = dig(raw, "status", "capacity", "storage"), requested_size(raw)
    if has == asks or not 0 < quantity(has) < quantity(asks) or is_deleting(raw) or annotations.MOVE in labels_of(raw):
        return None
    stage = next((one for one in (ON_THE_NODE, RESIZING) if condition_of(raw, one)), "")
    if condition_of(raw, NODE_ERROR) or expansion.final_status(raw).startswith("Node"):
        stage = ON_THE_NODE
    error = text_at(condition_of(raw, NODE_ERROR if stage == ON_THE_NODE else CONTROLLER_ERROR), "message")
    # After `unstuck grow` nobody owns the request, so nothing may say when it was made.
    began = parse_time(condition_of(raw, stage).get("lastTransitionTime"))
    since = max(filter(None, (*writes_to(raw, "spec", "resources", "requests", "storage"), began)), default=None)
    notes = annotations_of(raw)
    driver = notes.get("volume.kubernetes.io/storage-resizer") or notes.get("volume.kubernetes.io/storage-provisioner")
    error = error or expansion.final_status(raw)
    owner = controller_of(raw)
    operator = (
        f"{owner['kind']} {owner['name']}" if owner and owner["kind"] not in (STATEFUL_SET.kind, POD.kind) else ""
    )
    return ShortClaim(
        *identity(raw), str(has), str(asks), excerpt(driver or "its driver"), stage, error, since, excerpt(operator)
    )


SHORT_CLAIMS = Input(CLAIM, _short_claim, Reach.CLUSTER_IF_ALLOWED)


def find(view: View, settings: StuckResizeSettings, now: float) -> Iterator[Finding]:
    if not (claims := view[SHORT_CLAIMS]):
        return
    # A change watches over the claims that it grows, and the audit lists it if it is blocked.
    set_of = {f"{template}-{one.name}": one.name for one in view[STATEFUL_SETS] for template in one.templates}
    mounting: defaultdict[str, list[str]] = defaultdict(list)
    for pod in view[PODS]:
        for name in pod.claims if pod.scheduled and not (pod.finished or pod.deleted) else ():
            mounting[name].append(pod.name)
    for claim in claims:
        its_set = set_of.get((split_ordinal(claim.name) or ("", 0))[0])
        pods = sorted(mounting[claim.name])
        if not (its_set and is_being_changed(view, its_set)) and (pods or claim.operator or claim.stage != ON_THE_NODE):
            short = Finding(
                claim.ref(CLAIM), claim.mode, "short", f"it asks for {claim.asks} and has {claim.has}", claim.since
            )
            if claim.error:
                yield _explained(short, claim, pods, claim.error)
            else:
                yield replace(short, follow_up=LookCloser(partial(_look, claim, pods)))


async def _look(claim: ShortClaim, pods: list[str], read: Lister, short: Finding) -> list[Finding]:
    events = await read(EVENT, claim.namespace, fields=f"involvedObject.uid={claim.uid}")
    return [_explained(short, claim, pods, expansion.last_failure(events))]


def _explained(short: Finding, claim: ShortClaim, pods: list[str], error: str) -> Finding:
    def found(reason: str, why: str, remedy: str) -> Finding:
        waiting = f"; it is mounted by {some_of(pods)}" if pods else ""
        return replace(short, reason=reason, evidence=f"{short.evidence}, since {why}{waiting}", remedy=remedy)

    namespace, driver = claim.namespace, claim.driver
    describe = kubectl(namespace, "describe", "pvc", claim.name)
    if claim.stage == ON_THE_NODE and not pods:
        why = f"its file system grows only when a pod mounts it, and {claim.operator} starts none"
        return found("no-pod", why, f"if that waits for the resize, mount it once in a pod of your own: {describe}")
    if claim.stage == ON_THE_NODE:
        restart = kubectl(namespace, "delete", "pod", *pods[:1])
        if error:
            why = f"the disk has grown but its file system cannot: {quoted(error)}"
            return found("node-failed", why, f"cure that, or see whether a new pod gets further: {restart}")
        why = "the disk has grown, and its file system does so when a pod mounts it anew"
        return found("restart-needed", why, f"if its controller makes it again, restart the pod: {restart}")
    if pods and any(sign in error for sign in _ONLY_OFFLINE):
        remedy = f"stop those pods until the claim has the condition {ON_THE_NODE}: {describe}"
        return found("in-use", f"{driver} grows no volume that is in use: {quoted(error)}", remedy)
    if error:
        lower = kubectl_patch(namespace, "pvc", claim.name, {"spec": {"resources": {"requests": {"storage": "SIZE"}}}})
        remedy = f"cure that or, from Kubernetes 1.32 on, ask for a lower SIZE that is still above {claim.has}: {lower}"
        return found("refused", f"{driver} refuses: {quoted(error)}", remedy)
    if claim.stage == RESIZING:
        slow = found("not-finishing", f"{driver} has begun and does not finish", f"read its resizer's log: {describe}")
        return replace(slow, not_before=(claim.since or claim.created) + _SLOW_DISK_SECONDS)
    remedy = f"see that {driver} can expand volumes, and that its controller runs a csi-resizer; the claim: {describe}"
    return found("not-begun", "no resizer has begun on it", remedy)


CHECK = Check(
    id="stuck-resize",
    settings=StuckResizeSettings,
    examines=(SHORT_CLAIMS,),
    also_reads=SIGNS_OF_A_CHANGE,
    can_lack=(JOURNALS.resource, STATEFUL_SET),
    find=find,
    rights_to_follow_up=(Right(EVENT, ("list",)),),
    finds="a claim that has less than it asks for",
    after_counts_from="the request, or the last stage of the resize",
    position=75,
)
