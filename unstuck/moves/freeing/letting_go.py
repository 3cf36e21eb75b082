"""Freeing the volumes that a person has agreed to, and seeing whether they go."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

from unstuck.audit import freeing
from unstuck.errors import UnstuckError
from unstuck.history import writing
from unstuck.history.record import Type
from unstuck.kube.client import Kube, KubeError, each
from unstuck.kube.objects import contains, text_at, uid_of
from unstuck.kube.resources import VOLUME, Ref
from unstuck.moves.freeing.choosing import Choice
from unstuck.moves.freeing.shortlist import Shortlist
from unstuck.text import excerpt, kubectl, size

WAIT_SECONDS = 30.0
_ATTEMPTS = 4


class Fate(StrEnum):
    FREED = "freed"
    WOULD_FREE = "would-free"  # in a dry run, or nobody has agreed
    DELETING = "deleting"  # it is on `Delete`, and its provisioner has yet to act
    KEPT = "kept"
    FAILED = "failed"


@dataclass
class Disposal:
    choice: Choice
    outcome: Fate
    note: str = ""

    @classmethod
    def untouched(cls, choice: Choice) -> "Disposal":
        return cls(choice, Fate.KEPT if choice.why_kept else Fate.WOULD_FREE, choice.why_kept)


async def free(kube: Kube, shortlist: Shortlist, show: Callable[[str], None]) -> list[Disposal]:
    results = []
    for choice in shortlist.choices:
        show(f"Freeing {choice.volume.name}")
        try:
            results.append(Disposal.untouched(choice) if choice.why_kept else await _let_go(kube, shortlist, choice))
        except UnstuckError as error:
            results.append(Disposal(choice, Fate.FAILED, str(error)))
    deadline, pause = time.monotonic() + WAIT_SECONDS, 0.05
    while going := [one for one in results if one.outcome is Fate.DELETING]:
        show(f"Waiting for the provisioner to delete {going[0].choice.volume.name}")
        await each(lambda one: _look(kube, one), going)
        if time.monotonic() >= deadline or not any(one.outcome is Fate.DELETING for one in going):
            break
        await asyncio.sleep(pause := min(2 * pause, 1))
    return results


async def _let_go(kube: Kube, shortlist: Shortlist, agreed: Choice) -> Disposal:
    may_have_landed = False
    once, trouble = replace(kube, attempts=1), "it kept changing"  # a write that is sent again would be stale
    for attempt in range(_ATTEMPTS):
        found = await shortlist.again(kube, agreed.volume.name)
        is_there = found and found[0].volume.uid == agreed.volume.uid
        if not (found and is_there) or freeing.is_being_freed(found[0].volume):
            if may_have_landed:
                await _record(kube, agreed)
            elif not (is_there or freeing.is_being_freed(agreed.volume)):
                why = "somebody else has deleted it meanwhile. If it was still on Retain, its disk is left"
                return Disposal(agreed, Fate.KEPT, why)
            return Disposal(agreed, Fate.DELETING)
        choice, writes = found
        if choice.why_kept or not agreed.covers(choice):
            why = choice.why_kept or "; ".join(choice.warnings) or "another claim has had it"
            return Disposal(choice, Fate.KEPT, f"it has changed since it was listed: {why}")
        try:
            for write in writes:
                if not contains(await once.patch(write.ref, write.patch), write.patch):
                    raise UnstuckError(f"an admission webhook has undone the write to {write.ref}")
        except KubeError as error:
            if not (error.transient or error.status in (404, 409)):
                raise
            trouble = str(error) if error.transient else trouble
            may_have_landed = may_have_landed or (error.transient and error.status != 429)
            await asyncio.sleep(max(0.1 * 2**attempt, min(error.retry_after, 10)))
        else:
            await _record(kube, choice)
            return Disposal(choice, Fate.DELETING)
    raise UnstuckError(f"{trouble}. Run this again")


async def _look(kube: Kube, result: Disposal) -> None:
    volume = result.choice.volume
    look = kubectl("", "describe", "pv", volume.name)
    try:
        raw = await kube.get(volume.ref(VOLUME))
    except KubeError as error:
        result.note = f"it is on Delete, but could not be read again ({error}). See: {look}"
        return
    if not raw or uid_of(raw) != volume.uid:  # a local disk comes back wiped, under the same name
        result.outcome, result.note = Fate.FREED, ""
    elif text_at(raw, "spec", "persistentVolumeReclaimPolicy") != "Delete":
        result.outcome, result.note = Fate.KEPT, f"somebody has taken it off Delete again. See: {look}"
        await _record(kube, result.choice, result.note)
    elif text_at(raw, "status", "phase") == "Failed":
        said = excerpt(text_at(raw, "status", "message"))
        result.outcome, result.note = Fate.FAILED, f"it is on Delete, but was not deleted ({said}). See: {look}"
        await _record(kube, result.choice, result.note)
    else:
        result.note = f"it is on Delete, but its provisioner has not deleted it yet. See: {look}"


async def _record(kube: Kube, choice: Choice, failure: str = "") -> None:
    """Right after the write, so that a command which is interrupted while it waits has left its record."""
    volume = choice.volume
    done = f"put the volume of {choice.claim} ({size(volume.size)}) on Delete, for its provisioner to free"
    summary = "; ".join(filter(None, (done, choice.reasons)))
    about = Ref(VOLUME, "", volume.name)
    await writing.note(
        kube, about, Type.FREE, summary, namespace=volume.claim_namespace, failure=failure, occasion=volume.uid
    )
