"""PersistentVolumes that have lost their PVC, and that kube-unstuck did not set aside."""

from collections.abc import Iterator

from unstuck.audit.cache import View
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding
from unstuck.audit.inputs.storage import VOLUMES
from unstuck.kube.resources import VOLUME
from unstuck.text import kubectl, size


def find(view: View, settings: CheckSettings, now: float) -> Iterator[Finding]:
    for volume in view[VOLUMES]:
        if volume.phase in ("Released", "Failed") and not (
            volume.deleted or volume.aside or volume.newer_format or volume.changing_hands
        ):
            evidence = (
                f"it is {volume.phase} and holds {size(volume.size)}; its claim was {volume.claim or 'not recorded'}"
            )
            remedy = (
                f"if nobody needs its data, delete the disk behind it, then: {kubectl('', 'delete', 'pv', volume.name)}"
            )
            yield Finding(volume.ref(VOLUME), volume.mode, volume.phase.lower(), evidence, volume.phase_since, remedy)


CHECK = Check(
    id="released-volume",
    settings=CheckSettings,
    examines=(VOLUMES,),
    find=find,
    finds="a PersistentVolume that has lost its claim",
    after_counts_from="the change of phase",
    position=80,
)
