"""Writing records. That is best effort: the work that one tells of never fails for want of it."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from unstuck import logs
from unstuck.formats.annotations import By
from unstuck.history import record as records
from unstuck.history.record import CHANGE, OPEN_LABEL, ChangeRecord, Condition, Phase, Spec, Status, Type, VolumeLeft
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.objects import Json, format_time, map_at, text_at
from unstuck.kube.resources import OWN_IDENTITY, Ref
from unstuck.text import excerpt

_SECONDS = 4
_ATTEMPTS = 3
_LONGEST_TEXT = 2000


async def username(kube: Kube) -> str:
    """As the API server names whoever makes these requests. Empty if it does not say."""
    with suppress(KubeError):
        return text_at(await kube.create(OWN_IDENTITY, {}), "status", "userInfo", "username")
    return ""


async def note(
    kube: Kube,
    about: Ref,
    what: Type,
    summary: str,
    *,
    namespace: str = "",
    failure: str = "",
    changes: Sequence[str] = (),
    volumes_left: Sequence[VolumeLeft] = (),
    occasion: object = None,
) -> None:
    """Records something that this process has just done, or failed to. `namespace` is for an object that has none."""
    now = format_time(time.time(), "microseconds")
    spec = Spec(type=what, object=records.subject(about), requested_at=now, changes=[*changes], summary=summary)
    spec.requester = await username(kube)
    status = Status(phase=Phase.FAILED if failure else Phase.SUCCEEDED, message=failure, volumes_left=[*volumes_left])
    await write(
        kube, ChangeRecord(about.namespace or namespace, records.name_for(about, occasion or now), spec, status)
    )


async def write(kube: Kube, record: ChangeRecord, by: By = By.AUDITOR, *, unless_ended: bool = False) -> bool:
    """Gives whether it is stored. `unless_ended` is for an end that another process may know better."""
    try:
        async with asyncio.timeout(_SECONDS):
            for _ in range(_ATTEMPTS):
                with unless(409):
                    await _store(replace(kube, attempts=2), record, by, unless_ended)
                    return True
        error = "something else keeps writing to it"
    except (KubeError, TimeoutError) as failure:
        error = str(failure) or "no answer in time"
    logs.warning("could not write a record", object=str(record.ref), error=error)
    return False


async def _store(kube: Kube, record: ChangeRecord, by: By, unless_ended: bool) -> None:
    raw = await kube.get(record.ref)
    earlier = ChangeRecord.of(raw) if raw else None
    # To the auditor, a change that the webhook has dropped looks cancelled.
    if earlier and (earlier.status.phase is Phase.DROPPED or (unless_ended and earlier.status.phase.has_ended)):
        return
    now, phase = format_time(time.time()), record.status.phase
    spec = msgspec.structs.replace(record.spec, summary=excerpt(record.spec.summary, _LONGEST_TEXT))
    if earlier:  # a change that an older release admitted has no time of its own
        spec.requested_at, spec.summary = earlier.spec.requested_at, spec.summary or earlier.spec.summary
    status = msgspec.structs.replace(
        record.status,
        message=excerpt(record.status.message, _LONGEST_TEXT),
        ended_at=(record.status.ended_at or now) if phase.has_ended else "",
        conditions=_conditions(phase, earlier.status.conditions if earlier else [], now),
    )
    body: Json = msgspec.to_builtins({"spec": spec, "status": status})
    labels = {OPEN_LABEL: None if phase.has_ended else str(by)}
    if raw:
        emptied = {part: dict.fromkeys(map_at(raw, part)) | fields for part, fields in body.items()}
        await kube.patch(Ref.to(CHANGE, raw), {"metadata": {"labels": labels}, **emptied})
    else:
        metadata = {"namespace": record.namespace, "name": record.name, "labels": {} if phase.has_ended else labels}
        await kube.create(CHANGE, {"metadata": metadata, **body})


def _conditions(phase: Phase, earlier: Sequence[Condition], now: str) -> list[Condition]:
    succeeded = str(phase is Phase.SUCCEEDED) if phase.has_ended and phase is not Phase.UNKNOWN else "Unknown"
    states = {"Finished": str(phase.has_ended), "Succeeded": succeeded, "Blocked": str(phase is Phase.BLOCKED)}
    since = {(one.type, one.status): one.last_transition_time for one in earlier}
    return [
        Condition(type=name, status=state, reason=phase, message="", last_transition_time=since.get((name, state), now))
        for name, state in states.items()
    ]
