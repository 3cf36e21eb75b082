"""What it means to free a volume that is set aside, for `unstuck free` and for the expiry.

Only its provisioner can delete the disk, and does so once a released volume is on `Delete`. Deleting the
PersistentVolume instead would leave the disk behind. The record stays on the volume, so one that its provisioner fails
to delete is still listed.
"""

from collections.abc import Iterable

import msgspec

from unstuck.audit.findings import Patch
from unstuck.audit.inputs.storage import Volume
from unstuck.audit.only_copy import Evidence, judge, latest_birth_of_copy
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Mode
from unstuck.kube.objects import Json, canonical, format_time
from unstuck.kube.resources import VOLUME
from unstuck.text import kubectl

_LET_GO = {"metadata": {"labels": {annotations.RETAINED: None}}, "spec": {stored.POLICY: "Delete"}}


def is_being_freed(volume: Volume) -> bool:
    return bool(volume.aside) and volume.policy == "Delete" and volume.phase in ("Released", "Failed")


def is_retained(volume: Volume) -> bool:
    """Whether its class or a person, and not only kube-unstuck, wants it to outlive its claim."""
    return bool(volume.aside and volume.aside.reclaim_policy != "Delete")


def why_impossible(volume: Volume) -> str:
    """What stands in the way even if a person names it."""
    if not volume.aside:
        return f"{volume.newer_format}; upgrade kube-unstuck" if volume.newer_format else "it is not set aside"
    if volume.changing_hands:
        return "a change that may still need it is under way; wait for that, or cancel it"
    if volume.phase not in ("Released", "Failed") or not volume.claim_uid:
        return f"it is {volume.phase}, so a claim has it or is about to"
    if volume.deleted:
        return "somebody has deleted the PersistentVolume, which leaves the disk; delete that yourself"
    # A CSI driver may also delete what it has not made, but only the volume's own policy shows that it is meant to.
    if not (volume.provisioned or (volume.csi and not is_retained(volume))):
        remove = kubectl("", "delete", "pv", volume.name)
        return f"it has no provisioner that would delete its disk. Do that yourself, then: {remove}"
    return ""


def writes(volume: Volume, others: Iterable[Volume], around: Evidence) -> list[Patch]:
    """The last one frees it. An older volume whose copy it is gets the name of the next copy first."""
    next_copy = volume.aside.moved_to if volume.aside else ""
    onward = {"movedTo": next_copy}
    if moment := latest_birth_of_copy(volume):  # or that copy would look like a later namesake
        onward["at"] = format_time(moment)
    earlier = (
        _passed_on(one, one.aside.text, onward)
        for one in others
        if next_copy and one.aside and one.aside.moved_to == volume.name
        if one.mode is Mode.FIX and not is_being_freed(one) and not judge(one, around).may_be_only_copy
    )
    return [*earlier, Patch(volume.ref(VOLUME), _LET_GO)]


def _passed_on(older: Volume, record: str, onward: Json) -> Patch:
    text = canonical(msgspec.json.decode(record) | onward)
    return Patch(older.ref(VOLUME), {"metadata": {"annotations": {annotations.SET_ASIDE: text}}})
