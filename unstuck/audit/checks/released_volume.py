"""PersistentVolumes that have lost their PVC, and that kube-unstuck did not set aside."""

from collections.abc import Iterator

from unstuck.audit.cache import View
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES
from unstuck.kube.resources import CLAIM, VOLUME
from unstuck.text import audit_of, kubectl, size


def find(view: View, settings: CheckSettings, now: float) -> Iterator[Finding]:
    unbound = [claim for claim in view[CLAIMS] if claim.phase != "Bound" and not claim.deleted]
    for volume in view[VOLUMES]:
        if volume.phase in ("Released", "Failed") and not (volume.deleted or volume.is_marked):
            evidence = (
                f"it is {volume.phase} and holds {size(volume.size)}; its claim was {volume.claim or 'not recorded'}"
            )
            remedy = (
                f"if nobody needs its data, delete the disk behind it, then: {kubectl('', 'delete', 'pv', volume.name)}"
            )
            wanting = (
                one for one in unbound if one.volume == volume.name or (one.name == volume.claim and not one.volume)
            )
            if claim := next(wanting, None):
                evidence += f", and the claim {claim.name} is {claim.phase} and may be waiting for it"
                remedy = f"keep it, and see what that claim needs: {audit_of(claim.namespace, f'pvc/{claim.name}')}"
            yield Finding(volume.ref(VOLUME), volume.mode, volume.phase.lower(), evidence, volume.phase_since, remedy)


CHECK = Check(
    id="released-volume",
    settings=CheckSettings,
    examines=(VOLUMES,),
    also_reads=(CLAIMS,),
    can_lack=(CLAIM,),
    find=find,
    finds="a PersistentVolume that has lost its claim",
    after_counts_from="the change of phase",
    position=80,
)
