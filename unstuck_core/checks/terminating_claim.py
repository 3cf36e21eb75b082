"""PVCs that were deleted, but are held by pods that have all finished.

The finalizer `kubernetes.io/pvc-protection` keeps a PVC for as long as a scheduled pod names it, even a pod that has
finished. The pod of an old Job can thus keep a PVC in Terminating for ever.
"""

from collections.abc import Iterator

from unstuck_core.annotations import Mode, lowest
from unstuck_core.audit.check import Check, CheckSettings, Right
from unstuck_core.audit.findings import Delete, Finding, Fix
from unstuck_core.audit.inputs.storage import CLAIMS
from unstuck_core.audit.inputs.workloads import PODS, Pod
from unstuck_core.audit.snapshot import View
from unstuck_core.kube.resources import CLAIM, POD
from unstuck_core.settings import MINUTE, Duration, ModeWord


class TerminatingClaimSettings(CheckSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 10 * MINUTE


def find(view: View, settings: TerminatingClaimSettings, now: float) -> Iterator[Finding]:
    claims = [claim for claim in view[CLAIMS] if claim.deleted and claim.namespace == view.namespace]
    holders: dict[str, list[Pod]] = {claim.name: [] for claim in claims}
    for pod in view[PODS] if claims else ():
        for name in holders.keys() & pod.claims:
            holders[name].append(pod)
    for claim in claims:
        pods = sorted((pod for pod in holders[claim.name] if not pod.deleted), key=lambda pod: pod.name)
        if pods and all(pod.finished for pod in holders[claim.name]):
            names = ", ".join(pod.name for pod in pods)
            fix = Fix(f"deleted the finished pods that held it: {names}", tuple(Delete(pod.ref(POD)) for pod in pods))
            mode = claim.mode if all(pod.mode is Mode.FIX for pod in pods) else lowest(claim.mode, Mode.REPORT)
            evidence = f"it was deleted, and only finished pods hold it: {names}"
            yield Finding(claim.ref(CLAIM), mode, "held-by-finished-pods", evidence, claim.deleted, fix=fix)


CHECK = Check(
    id="terminating-claim",
    settings=TerminatingClaimSettings,
    examines=(CLAIMS,),
    also_reads=(PODS,),
    find=find,
    rights_to_fix=(Right(CLAIM, ("get",)), Right(POD, ("get", "delete"))),
    finds="a deleted PVC that only finished pods hold",
    after_counts_from="the deletion",
    fix="delete those pods",
    position=70,
)
