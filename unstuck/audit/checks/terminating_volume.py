"""PersistentVolumes that were deleted, and are still there.

A deletion cannot be taken back. A volume that is still bound goes on working, and looks harmless for months, but it
goes the moment that its claim does.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.findings import Finding, QuoteWarning
from unstuck.audit.inputs.attachments import ATTACHMENTS
from unstuck.audit.scopes import NO_NAMESPACE, Scope
from unstuck.config.settings import MINUTE, Duration
from unstuck.formats.stored import POLICY
from unstuck.kube.claims import command_to_retain
from unstuck.kube.objects import Json, annotations_of, finalizers_of, is_deleting, text_at
from unstuck.kube.resources import ATTACHMENT, EVENT, VOLUME
from unstuck.text import excerpt, kubectl, kubectl_patch, some_of

_WHILE_BOUND = "kubernetes.io/pv-protection"
_OF_AN_ATTACHER = "external-attacher/"  # it stays for as long as a VolumeAttachment names the volume
# Each stays until the disk has been deleted, or the reclaim policy is `Retain`.
_OF_A_PROVISIONER = ("external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-controller")


class TerminatingVolumeSettings(CheckSettings):
    after: Duration = 10 * MINUTE


@dataclass(frozen=True, slots=True)
class DeletedVolume(Record):
    claim_namespace: str
    bound_to: str
    policy: str
    driver: str
    finalizers: tuple[str, ...]

    @property
    def scopes(self) -> tuple[Scope, ...]:
        return (self.claim_namespace or NO_NAMESPACE,)


def _deleted_volume(raw: Json) -> DeletedVolume | None:
    if not is_deleting(raw):
        return None
    notes, claim = annotations_of(raw), partial(text_at, raw, "spec", "claimRef")
    by_note = notes.get("pv.kubernetes.io/migrated-to") or notes.get("pv.kubernetes.io/provisioned-by", "")
    return DeletedVolume(
        *identity(raw),
        claim_namespace=claim("namespace"),
        bound_to=claim("name") if text_at(raw, "status", "phase") == "Bound" else "",
        policy=text_at(raw, "spec", POLICY),
        driver=excerpt(text_at(raw, "spec", "csi", "driver") or by_note),
        finalizers=tuple(finalizers_of(raw)),
    )


DELETED_VOLUMES = Input(VOLUME, _deleted_volume, Reach.CLUSTER)


def find(view: View, settings: TerminatingVolumeSettings, now: float) -> Iterator[Finding]:
    volumes = view[DELETED_VOLUMES]
    names = {volume.name for volume in volumes}
    attached = {one.volume: one for one in view.everywhere(ATTACHMENTS) if one.volume in names} if names else {}
    for volume in volumes:
        found = partial(Finding, volume.ref(VOLUME), volume.mode, since=volume.deleted)
        driver, describe = volume.driver or "its driver", kubectl("", "describe", "pv", volume.name)
        attacher = next((one for one in volume.finalizers if one.startswith(_OF_AN_ATTACHER)), "")
        provisioner = next((one for one in volume.finalizers if one in _OF_A_PROVISIONER), "")
        waits = "it was deleted, and waits for the finalizer"
        if volume.bound_to:
            why, remedy = _while_bound(volume)
            yield found("still-bound", f"{waits} {_WHILE_BOUND}, {why}", remedy=remedy)
        elif attacher and (one := attached.get(volume.name)):
            evidence = f"{waits} {attacher}, since {one.driver} still has it attached to the Node {one.node}"
            look = kubectl("", "describe", "volumeattachment", one.name)
            yield found("still-attached", evidence, remedy=f"see why it is not detached: {look}")
        elif provisioner:
            state = "has not deleted the disk" if volume.policy == "Delete" else "does not seem to run"
            remedy = f"see that its controller runs, and read its log; the volume: {describe}"
            evidence = f"{waits} {provisioner}, since the provisioner of {driver} {state}"
            yield found("provisioner", evidence, remedy=remedy, follow_up=QuoteWarning())
        elif attacher and not view.lacks(ATTACHMENTS):
            is_its_own = re.sub(r"[^a-zA-Z0-9-]", "-", volume.driver) == attacher.removeprefix(_OF_AN_ATTACHER)
            whose = f"the attacher of {driver}" if is_its_own else "that attacher"
            evidence = f"{waits} {attacher}; it is attached nowhere, so {whose} does not run"
            remove = {"metadata": {"$deleteFromPrimitiveList/finalizers": [attacher]}}
            remedy = "start that driver's controller or, if it is gone for good, let the volume go and leave its disk"
            yield found("attacher", evidence, remedy=f"{remedy}: {kubectl_patch('', 'pv', volume.name, remove)}")
        else:
            others = [one for one in volume.finalizers if one != _WHILE_BOUND] or volume.finalizers
            remedy = f"see why its controller does not remove that: {describe}"
            yield found("finalizer", f"{waits} {some_of(others)}", remedy=remedy)


def _while_bound(volume: DeletedVolume) -> tuple[str, str]:
    """The end of the evidence, and the remedy."""
    why = f"since the claim {volume.bound_to} still has it. It works until that claim is deleted, and then goes"
    if volume.policy == "Retain":
        save = kubectl("", "get", "pv", volume.name, "-o", "yaml")
        return f"{why}, but under Retain its disk stays", f"keep its manifest, to make it again for that disk: {save}"
    remedy = f"to keep the data, put it on Retain before the claim goes: {command_to_retain(volume.name)}"
    return f"{why}. Under its reclaim policy {volume.policy}, its data can then be lost", remedy


CHECK = Check(
    id="terminating-volume",
    settings=TerminatingVolumeSettings,
    examines=(DELETED_VOLUMES,),
    also_reads=(ATTACHMENTS,),
    can_lack=(ATTACHMENT,),
    find=find,
    rights_to_follow_up=(Right(EVENT, ("list",)),),
    finds="a deleted PersistentVolume that is still there",
    after_counts_from="the deletion",
    position=81,
)
