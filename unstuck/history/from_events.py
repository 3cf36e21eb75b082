"""Making records of the changes that commit 756cff6 ended, of which only Events with the annotation `progress` tell."""

from unstuck.formats import annotations, stored
from unstuck.history import record as records
from unstuck.history import writing
from unstuck.history.record import ChangeRecord, Phase, Spec, Status, Type
from unstuck.kube.client import FIELD_MANAGER, Kube
from unstuck.kube.events import read_events
from unstuck.kube.objects import Json, annotations_of, name_of, namespace_of, text_at
from unstuck.kube.resources import Ref, Resource

_PROGRESS = annotations.PREFIX + "progress"
_ENDS = {"ChangeApplied": Phase.SUCCEEDED, "ChangeFailed": Phase.FAILED, "ChangeDropped": Phase.DROPPED}


class Progress(stored.Stored, kw_only=True):
    version: int = 1
    changes: list[str] = []  # noqa: RUF012
    manager: str = ""
    cancelled: bool = False
    last_write: str = ""


async def migrate(kube: Kube) -> None:
    def tells_of_an_end(event: Json) -> bool:
        return event.get("reason") in _ENDS and _PROGRESS in annotations_of(event)

    for event in await read_events(kube, "", tells_of_an_end, f"source={FIELD_MANAGER}"):
        try:
            about = stored.decode(Progress, annotations_of(event)[_PROGRESS], _PROGRESS)
        except stored.NewerFormat:
            continue
        if about:
            await writing.write(kube, _record(event, about), unless_ended=True)


def _record(event: Json, about: Progress) -> ChangeRecord:
    api_version, kind, name, uid = (
        text_at(event, "involvedObject", key) for key in ("apiVersion", "kind", "name", "uid")
    )
    ref = Ref(Resource(api_version, kind, ""), namespace_of(event), name)
    subject, at = records.subject(ref), text_at(event, "lastTimestamp")
    spec = Spec(type=Type.CHANGE, object=subject, requested_at=at, manager=about.manager, changes=about.changes)
    phase = Phase.CANCELLED if about.cancelled else _ENDS[event["reason"]]
    status = Status(phase=phase, message=text_at(event, "message"), ended_at=at, uid=uid, last_write=about.last_write)
    return ChangeRecord(ref.namespace, records.name_for(ref, name_of(event)), spec, status)
