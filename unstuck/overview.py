"""Reading which changes are under way and which volumes are set aside."""

from dataclasses import dataclass, field

from auditor.changes import journal
from auditor.changes.procedure import WAITING_REASONS
from auditor.inputs.storage import VOLUMES, Volume
from auditor.inputs.workloads import JOURNAL_LABEL, JOURNALS
from unstuck_core import annotations, stored
from unstuck_core.errors import UnstuckError
from unstuck_core.kube.client import Kube, Query, unless
from unstuck_core.kube.resources import EVENT, NAMESPACE, SECRET, STATEFUL_SET, VOLUME, Ref
from unstuck_core.objects import Json, annotations_of, name_of, namespace_of, text_at, uid_of, version_of


@dataclass(frozen=True)
class UnderWay:
    namespace: str
    name: str
    step: str
    changes: list[str] = field(default_factory=list)
    waiting: str = ""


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
    said = []
    with unless(403):  # before there is a journal, the auditor has only Events to speak through
        query = Query(EVENT, namespace_of(live), fields=f"involvedObject.uid={uid_of(live)},source=kube-unstuck")
        said = sorted(await kube.select(query), key=lambda event: (text_at(event, "lastTimestamp"), version_of(event)))
    waiting = said[-1]["message"] if said and said[-1]["reason"] in WAITING_REASONS else ""
    return UnderWay(namespace_of(live), name_of(live), "pending", pending.changes, waiting)


async def set_aside(kube: Kube, namespace: str) -> list[Volume]:
    found = await kube.select(Query(VOLUME), lambda volume: annotations.SET_ASIDE in annotations_of(volume))
    volumes = (volume for volume in map(VOLUMES.compact, found) if volume and (volume.aside or volume.newer_format))
    return [volume for volume in volumes if namespace in ("", volume.claim_namespace)]
