"""PVCs that were deleted, but that wait for something which will not let go by itself.

The finalizer `kubernetes.io/pvc-protection` keeps a PVC for as long as a scheduled pod names it, even a pod that has
finished. The pod of an old Job can thus keep a PVC in Terminating for ever.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.findings import Delete, Finding, Fix, latest, once_older_than
from unstuck.audit.inputs.storage import CLAIMS, PersistentVolumeClaim
from unstuck.audit.inputs.workloads import PODS, Pod
from unstuck.config.settings import MINUTE, Duration, ModeWord
from unstuck.formats import annotations
from unstuck.formats.annotations import Mode, lowest
from unstuck.kube.objects import Json, dig, text_at
from unstuck.kube.resources import CLAIM, POD, VOLUME_SNAPSHOT
from unstuck.text import audit_of, kubectl, quoted, some_of

_SOURCE_OF_A_SNAPSHOT = "snapshot.storage.kubernetes.io/pvc-as-source-protection"


class TerminatingClaimSettings(CheckSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class UnfinishedSnapshot(Record):
    claim: str
    error: str


def _unfinished_snapshot(raw: Json) -> UnfinishedSnapshot | None:
    claim, error = (
        text_at(raw, "spec", "source", "persistentVolumeClaimName"),
        text_at(raw, "status", "error", "message"),
    )
    return UnfinishedSnapshot(*identity(raw), claim, error) if claim and not dig(raw, "status", "readyToUse") else None


SNAPSHOTS = Input(VOLUME_SNAPSHOT, _unfinished_snapshot, custom=True)


def find(view: View, settings: TerminatingClaimSettings, now: float) -> Iterator[Finding]:
    claims = [claim for claim in view[CLAIMS] if claim.deleted and claim.namespace == view.namespace]
    naming: dict[str, list[Pod]] = {claim.name: [] for claim in claims}
    for pod in view[PODS] if claims else ():
        for name in naming.keys() & pod.claims:
            naming[name].append(pod)
    for claim in claims:
        pods = sorted(naming[claim.name], key=lambda pod: pod.name)
        in_use = any(pod.scheduled and not (pod.finished or pod.deleted) for pod in pods)
        is_being_moved = annotations.MOVE in claim.finalizers or any(pod.held for pod in pods)
        if in_use or is_being_moved:
            continue
        if finding := _held_by_pods(claim, pods, settings.after) or _held_otherwise(claim, view):
            yield finding


def _held_by_pods(claim: PersistentVolumeClaim, pods: list[Pod], after: float) -> Finding | None:
    found = partial(Finding, claim.ref(CLAIM), not_before=once_older_than(after, claim.deleted or 0))
    if finished := [pod for pod in pods if pod.finished and not pod.deleted]:
        names, since = [pod.name for pod in finished], latest(claim.deleted, *(pod.ended for pod in finished))
        if others := [pod.name for pod in pods if not pod.finished]:
            evidence = (
                f"it was deleted, and waits for finished pods: {some_of(names)}; it is also named by {some_of(others)}"
            )
            remedy = f"if its data may go: {kubectl(claim.namespace, 'delete', 'pod', *names)}"
            return found(claim.mode, "held-by-finished-pods", evidence, since, remedy)
        deletions = tuple(Delete(pod.ref(POD)) for pod in finished)
        fix = Fix(f"deleted the finished pods that it waited for: {', '.join(names)}", deletions)
        mode = claim.mode if all(pod.mode is Mode.FIX for pod in finished) else lowest(claim.mode, Mode.REPORT)
        evidence = f"it was deleted, and waits only for finished pods: {', '.join(names)}"
        return found(mode, "held-by-finished-pods", evidence, since, fix=fix)
    if deleted := [pod for pod in pods if pod.scheduled]:
        grace_ends = max(pod.deleted or 0 for pod in deleted)
        evidence = (
            f"it was deleted, and waits for deleted pods that do not go: {some_of([pod.name for pod in deleted])}"
        )
        why = audit_of(claim.namespace, f"Pod/{deleted[0].name}")
        since = max(claim.deleted or 0, grace_ends)
        return found(claim.mode, "held-by-deleted-pod", evidence, since, why, not_before=grace_ends)
    return None


def _held_otherwise(claim: PersistentVolumeClaim, view: View) -> Finding | None:
    found = partial(Finding, claim.ref(CLAIM), claim.mode, since=claim.deleted)
    snapshots = sorted((one for one in view[SNAPSHOTS] if one.claim == claim.name), key=lambda one: one.name)
    if snapshots and _SOURCE_OF_A_SNAPSHOT in claim.finalizers:
        names, error = [one.name for one in snapshots], next((one.error for one in snapshots if one.error), "")
        evidence = f"it was deleted, and waits for VolumeSnapshots that are not ready: {some_of(names)}"
        remedy = f"mend or delete them: {kubectl(claim.namespace, 'describe', 'volumesnapshot', *names)}"
        return found("held-by-snapshot", evidence + (f" ({quoted(error)})" if error else ""), remedy=remedy)
    if claim.finalizers:
        look = kubectl(claim.namespace, "describe", "pvc", claim.name)
        evidence = f"it was deleted, and waits for the finalizer {some_of(claim.finalizers)}"
        return found("held-by-finalizer", evidence, remedy=f"see why its controller does not remove that: {look}")
    return None


CHECK = Check(
    id="terminating-claim",
    settings=TerminatingClaimSettings,
    examines=(CLAIMS,),
    also_reads=(PODS, SNAPSHOTS),
    can_lack=(VOLUME_SNAPSHOT,),
    minds_clones=False,
    find=find,
    rights_to_fix=(Right(CLAIM, ("get",)), Right(POD, ("get", "delete"))),
    finds="a deleted claim that waits for a pod, a VolumeSnapshot or a finalizer",
    after_counts_from="the deletion, or the end of the last pod",
    fix="delete the finished pods",
    position=70,
)
