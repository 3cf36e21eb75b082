"""What a `Change` holds. It is a stored format, and the chart's CRD is generated from it."""

from enum import StrEnum

import msgspec
from msgspec import Struct, field

from unstuck.formats import annotations
from unstuck.kube.objects import Json, digest, labels_of, name_of, namespace_of
from unstuck.kube.resources import Ref, Resource

CHANGE = Resource("kube-unstuck.io/v1", "Change", "changes")
OPEN_LABEL = annotations.PREFIX + "open"  # until it has ended. The value is who carries it out.


class Type(StrEnum):
    CHANGE = "Change"
    MOVE = "Move"
    FIX = "Fix"
    GROW = "Grow"
    FREE = "Free"
    RESTORE = "Restore"


class Phase(StrEnum):
    PENDING = "Pending"
    QUEUED = "Queued"
    RUNNING = "Running"
    OUTSIDE_WINDOW = "OutsideWindow"
    PAUSED = "Paused"
    BLOCKED = "Blocked"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"  # somebody took it back
    DROPPED = "Dropped"  # another writer got in its way
    REPLACED = "Replaced"  # a newer change has taken over
    UNKNOWN = "Unknown"  # it has ended, but no auditor recorded how

    @property
    def has_ended(self) -> bool:
        return list(Phase).index(self) >= list(Phase).index(Phase.SUCCEEDED)


class _Sparse(Struct, rename="camel", kw_only=True, omit_defaults=True):
    pass


class Subject(_Sparse, kw_only=True):
    api_version: str
    kind: str
    name: str


class Spec(_Sparse, kw_only=True):
    type: Type
    object: Subject
    requested_at: str
    requester: str = ""  # as the API server names them
    manager: str = ""  # the tool that they used
    changes: list[str] = []
    accepted: list[str] = []
    summary: str = ""


class ReplicaRecord(_Sparse, kw_only=True):
    name: str
    phase: str
    copied_bytes: int = 0
    total_bytes: int = 0
    down_seconds: float = 0
    estimate_seconds: float | None = None


class VolumeLeft(_Sparse, kw_only=True):
    name: str
    claim: str


class Condition(_Sparse, kw_only=True):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: str


class Status(_Sparse, kw_only=True):
    phase: Phase
    step: str = ""
    position: int | None = None  # in the queue
    message: str = ""  # why it waits, or how it has ended
    ended_at: str = ""
    replicas: list[ReplicaRecord] = []
    volumes_left: list[VolumeLeft] = []
    # If it was not made: the object's UID, and a digest of the requester's last write to it, to tell a later one by.
    uid: str = ""
    last_write: str = ""
    conditions: list[Condition] = field(default_factory=list)


class ChangeRecord(Struct):
    namespace: str
    name: str
    spec: Spec
    status: Status
    open_for: str = ""

    @classmethod
    def of(cls, raw: Json) -> "ChangeRecord | None":
        """None for one that a person or a newer release has made unreadable."""
        place = {"namespace": namespace_of(raw), "name": name_of(raw), "open_for": labels_of(raw).get(OPEN_LABEL, "")}
        try:
            return msgspec.convert(raw | place, cls)
        except msgspec.ValidationError:
            return None

    @property
    def ref(self) -> Ref:
        return Ref(CHANGE, self.namespace, self.name)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.spec.object.kind, self.namespace, self.spec.object.name


def subject(ref: Ref) -> Subject:
    return Subject(api_version=ref.resource.api_version, kind=ref.resource.kind, name=ref.name)


def name_for(ref: Ref, occasion: object) -> str:
    """The same for the same occasion, so that a crash makes no second record."""
    stem = "".join(one if one.isascii() and one.isalnum() else "-" for one in ref.name[:40].lower()).strip("-")
    return f"{stem or 'object'}-{digest([ref.resource.kind, ref.name, occasion])[:8]}"
