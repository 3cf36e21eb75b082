"""Reading which changes are under way or were not made, and which volumes are set aside."""

from dataclasses import dataclass, field

from unstuck_changes import journal, progress
from unstuck_changes.journal import Step
from unstuck_core import annotations, managed_fields, stored
from unstuck_core.audit.inputs.journals import JOURNAL_LABEL, JOURNALS
from unstuck_core.audit.inputs.storage import VOLUMES, Volume
from unstuck_core.errors import UnstuckError
from unstuck_core.kube.client import FIELD_MANAGER, Kube, Query, unless
from unstuck_core.kube.events import CHANGE_FAILED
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
    cancelled: bool = False  # by its author
    unresolved: bool = False  # its author still wants it: they have not written to the set since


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
    """And whether those that have a journal could be seen."""
    # Sets before journals: a journal is written before `pending` goes, so a change cannot slip between the two reads.
    query = Query(STATEFUL_SET, namespace, metadata_only=True)
    sets = await kube.select(query, lambda one: annotations.PENDING in annotations_of(one))
    journals: list[UnderWay] | None = None
    with unless(403):
        journals = await open_journals(kube, install_namespace, namespace)
    if journals is None:
        with unless(403):
            journals = None if await kube.get(Ref(NAMESPACE, "", install_namespace)) else []
    if journals is None:
        journals = await _journals_by_events(kube, namespace)
    found = {(one.namespace, one.name): one for one in journals or ()}
    for live in sets:
        if (namespace_of(live), name_of(live)) not in found and (one := await _pending(kube, live)):
            found[one.namespace, one.name] = one
    return [found[key] for key in sorted(found)], journals is not None


async def _journals_by_events(kube: Kube, namespace: str) -> list[UnderWay] | None:
    """For someone with rights in their own namespace only. The auditor records when a journal opens and closes."""
    if (said := await _events_by_set(kube, namespace)) is None:
        return None
    found = []
    for key, events in said.items():
        of_journals = [event for event in events if stored.progress_of(event).step]
        if of_journals and (last := stored.progress_of(of_journals[-1])).step != Step.FINISH:
            waiting = _waiting(of_journals)
            found.append(UnderWay(*key, last.step if waiting else "started", last.changes, waiting))
    return found


def _waiting(events: list[Json] | None) -> str:
    return (
        text_at(events[-1], "message")
        if events and events[-1]["reason"] in (progress.WAITING, progress.BLOCKED)
        else ""
    )


async def _pending(kube: Kube, live: Json) -> UnderWay | None:
    try:
        pending = stored.pending_of(live)
    except stored.NewerFormat as error:
        return UnderWay(namespace_of(live), name_of(live), "unreadable", waiting=str(error))
    if not pending:
        return None
    # Before there is a journal, the auditor has only Events to speak through.
    said = await _events(kube, namespace_of(live), f"involvedObject.uid={uid_of(live)}")
    return UnderWay(namespace_of(live), name_of(live), "pending", pending.changes, _waiting(said))


async def not_made(kube: Kube, namespace: str) -> list[NotMade]:
    """The sets whose last change ended without being made, for as long as the cluster keeps Events."""
    said = await _events_by_set(kube, namespace) or {}
    ends = {key: end for key, events in said.items() if (end := _end(events)) and end["reason"] in progress.NOT_MADE}
    sets = await kube.select(Query(STATEFUL_SET, namespace, metadata_only=True)) if ends else []
    standing, found = {uid_of(live): live for live in sets}, []
    for key, end in sorted(ends.items()):
        about, live = stored.progress_of(end), standing.get(text_at(end, "involvedObject", "uid"))
        untouched = live is not None and about.last_write in ("", managed_fields.last_write(live, about.manager))
        failed, at, why = end["reason"] == CHANGE_FAILED, text_at(end, "lastTimestamp"), text_at(end, "message")
        found.append(NotMade(*key, failed, at, why, about.cancelled, untouched and not about.cancelled))
    return found


def _end(events: list[Json]) -> Json | None:
    """How the set's newest change ended. An older one may still finish after that."""
    by_change: dict[str, list[Json]] = {}
    for event in events:
        by_change.setdefault(stored.progress_of(event).change, []).append(event)
    ends = [one for one in [*by_change.values()][-1] if one["reason"] in (progress.APPLIED, *progress.NOT_MADE)]
    # To the auditor, a change that the webhook has dropped under its journal looks cancelled.
    return next((one for one in reversed(ends) if not stored.progress_of(one).cancelled), ends[-1] if ends else None)


async def _events_by_set(kube: Kube, namespace: str) -> dict[tuple[str, str], list[Json]] | None:
    if (said := await _events(kube, namespace, f"involvedObject.kind={STATEFUL_SET.kind}")) is None:
        return None
    by_set: dict[tuple[str, str], list[Json]] = {}
    for event in said:
        by_set.setdefault((namespace_of(event), text_at(event, "involvedObject", "name")), []).append(event)
    return by_set


async def _events(kube: Kube, namespace: str, fields: str) -> list[Json] | None:
    """Our own, oldest first. None if they may not be read."""
    with unless(403):
        found = await kube.select(Query(EVENT, namespace, fields=f"{fields},source={FIELD_MANAGER}"))
        # The time is in whole seconds, and the name goes on with a finer one.
        return sorted(found, key=lambda event: (text_at(event, "lastTimestamp"), name_of(event)))
    return None


async def set_aside(kube: Kube, namespace: str) -> list[Volume]:
    found = await kube.select(Query(VOLUME), lambda volume: annotations.SET_ASIDE in annotations_of(volume))
    volumes = (volume for volume in map(VOLUMES.compact, found) if volume and (volume.aside or volume.newer_format))
    return [volume for volume in volumes if namespace in ("", volume.claim_namespace)]
