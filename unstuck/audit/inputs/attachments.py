"""VolumeAttachments."""

import sys
from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, Record, identity
from unstuck.kube.objects import Json, dig, text_at
from unstuck.kube.resources import ATTACHMENT


@dataclass(frozen=True, slots=True)
class Attachment(Record):
    driver: str
    node: str
    volume: str  # empty for one that a pod declares inline
    detach_error: str


@dataclass(frozen=True, slots=True)
class Unattached(Attachment):
    attach_error: str


def _attachment(raw: Json) -> Attachment:
    driver, node = (sys.intern(text_at(raw, "spec", key)) for key in ("attacher", "nodeName"))
    volume, error = (
        text_at(raw, "spec", "source", "persistentVolumeName"),
        text_at(raw, "status", "detachError", "message"),
    )
    if dig(raw, "status", "attached"):
        return Attachment(*identity(raw), driver, node, volume, error)
    return Unattached(*identity(raw), driver, node, volume, error, text_at(raw, "status", "attachError", "message"))


ATTACHMENTS = Input(ATTACHMENT, _attachment, Reach.CLUSTER)
