"""Reading which changes are under way or were not made, and which volumes are set aside."""

from dataclasses import dataclass, field

from auditor.changes import journal
from auditor.changes.procedure import WAITING_REASONS
from auditor.inputs.storage import VOLUMES, Volume
from auditor.inputs.workloads import JOURNAL_LABEL, JOURNALS
from unstuck_core import annotations, stored
from unstuck_core.errors import UnstuckError
from unstuck_core.kube.client import FIELD_MANAGER, Kube, Query, unless
from unstuck_core.kube.events import CHANGE_DROPPED, CHANGE_FAILED
from unstuck_core.kube.resources import EVENT, NAMESPACE, SECRET, STATEFUL_SET, VOLUME, Ref
from unstuck_core.objects import Json, annotations_of, name_of, namespace_of, text_at, uid_of


@dataclass(frozen=True)
class UnderWay:
    namespace: str
    name: str
    step: str
    changes: list[str] = field(default_factory=list)
    waiting: str = ""


@dataclass(frozen=True)
class NotMade:
    namespace: str
    name: str
    failed: bool  # or it was cancelled or overtaken
    at: str
    why: str


async def open_journals(kube: Kube, install_namespace: str, namespace: str) -> list[UnderWay]:
    found = []
    for secret in await kube.select(Query(SECRET, install_namespace, JOURNAL_LABEL)):
        entry = JOURNALS.compact(secret)
        if entry and namespace in ("", entry.set_namespace):
            try:
                opened = journal.read(secret)
                found.append(
                    UnderWay(entry.set_namespace, entry.set_name, opened.step, opened.pending.changes, opened.waiting)
                )
            except UnstuckError as error:
                found.append(UnderWay(entry.set_namespace, entry.set_name, "unreadable", waiting=str(error)))
    return found


async def changes(kube: Kube, install_namespace: str, namespace: str) -> tuple[list[UnderWay], bool]:
    """And whether the journals could be read."""
    # Sets before journals: a journal is written before `pending` goes, so a change cannot slip between the two reads.
    query = Query(STATEFUL_SET, namespace, metadata_only=True)
    sets = await kube.select(query, lambda one: annotations.PENDING in annotations_of(one))
    journals: list[UnderWay] | None = None
    with unless(403):
        journals = await open_journals(kube, install_namespace, namespace)
    if journals is None:
        with unless(403):
            journals = None if await kube.get(Ref(NAMESPACE, "", install_namespace)) else []
    found = {(one.namespace, one.name): one for one in journals or ()}
    for live in sets:
        if (namespace_of(live), name_of(live)) not in found and (one := await _pending(kube, live)):
            found[one.namespace, one.name] = one
    return [found[key] for key in sorted(found)], journals is not None


async def _pending(kube: Kube, live: Json) -> UnderWay | None:
    try:
        pending = stored.pending_of(live)
    except stored.NewerFormat as error:
        return UnderWay(namespace_of(live), name_of(live), "unreadable", waiting=str(error))
    if not pending:
        return None
    # Before there is a journal, the auditor has only Events to speak through.
    said = await _events(kube, namespace_of(live), f"involvedObject.uid={uid_of(live)}")
    waiting = said[-1]["message"] if said and said[-1]["reason"] in WAITING_REASONS else ""
    return UnderWay(namespace_of(live), name_of(live), "pending", pending.changes, waiting)


async def not_made(kube: Kube, namespace: str) -> list[NotMade]:
    """The sets whose last change ended without being made, for as long as the cluster keeps Events."""
    said = await _events(kube, namespace, f"involvedObject.kind={STATEFUL_SET.kind}")
    last = {(namespace_of(event), text_at(event, "involvedObject", "name")): event for event in said}
    return [
        NotMade(*key, event["reason"] == CHANGE_FAILED, text_at(event, "lastTimestamp"), text_at(event, "message"))
        for key, event in sorted(last.items())
        if event.get("reason") in (CHANGE_DROPPED, CHANGE_FAILED)
    ]


async def _events(kube: Kube, namespace: str, fields: str) -> list[Json]:
    """Our own, oldest first."""
    with unless(403):
        found = await kube.select(Query(EVENT, namespace, fields=f"{fields},source={FIELD_MANAGER}"))
        # The time is in whole seconds, and the name goes on with a finer one.
        return sorted(found, key=lambda event: (text_at(event, "lastTimestamp"), name_of(event)))
    return []


async def set_aside(kube: Kube, namespace: str) -> list[Volume]:
    found = await kube.select(Query(VOLUME), lambda volume: annotations.SET_ASIDE in annotations_of(volume))
    volumes = (volume for volume in map(VOLUMES.compact, found) if volume and (volume.aside or volume.newer_format))
    return [volume for volume in volumes if namespace in ("", volume.claim_namespace)]
