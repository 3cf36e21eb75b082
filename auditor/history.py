"""Deleting old records, and ending those whose change has gone unseen. They are not watched, which costs no memory."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

from unstuck import logs
from unstuck.changes import records
from unstuck.changes.journal_secret import JournalSecret
from unstuck.changes.kinds import KINDS
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.formats import stored
from unstuck.formats.annotations import By
from unstuck.history import from_events, reading, writing
from unstuck.history.record import CHANGE, OPEN_LABEL, ChangeRecord, Phase
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.installation import Installation
from unstuck.kube.objects import created_at, labels_of, name_of, namespace_of, parse_time, text_at
from unstuck.kube.resources import Ref

MOST_IN_A_NAMESPACE = 1000


async def sweep_forever(kube: Kube, config: Config, installation: Installation) -> None:
    is_migrated = False
    while True:
        try:
            if not is_migrated:
                await from_events.migrate(kube)
            await _end_the_lost(kube, installation)
            await expire(kube, config.history.keep_for)
        except UnstuckError as error:
            logs.warning("could not go through the records", error=str(error))
            await asyncio.sleep(config.timings.history_sweep / 10)
        else:
            is_migrated = True
            await asyncio.sleep(config.timings.history_sweep)


async def _end_the_lost(kube: Kube, installation: Installation) -> None:
    """As when a pending change was taken back while no auditor led."""
    for one in await reading.select(kube, "", lambda one: one.open_for == By.AUDITOR, only_open=True):
        with suppress(UnstuckError):  # it may be of a kind that is switched off, or from a newer release
            if one.spec.object.kind in KINDS and not await _is_under_way(kube, installation, one):
                unknown = records.ended(one, Phase.UNKNOWN, "no auditor saw how it ended")
                await writing.write(kube, unknown, unless_ended=True)


async def _is_under_way(kube: Kube, installation: Installation, record: ChangeRecord) -> bool:
    """A journal is written before `pending` goes, and a change that is put off has both for a while."""
    ref = Ref(KINDS[record.spec.object.kind].resource, record.namespace, record.spec.object.name)
    pending = stored.pending_of(await kube.get(ref) or {})
    journal = await JournalSecret.of(kube, installation.namespace, ref).load()
    return record.name in (records.name_for(ref, one) for one in (pending, journal and journal.pending) if one)


async def expire(kube: Kube, keep_for: float) -> None:
    ends: defaultdict[str, list[tuple[float, str]]] = defaultdict(list)
    async for page in kube.pages(Query(CHANGE)):
        if page.is_first:
            ends.clear()
        for raw in page.objects():
            at = parse_time(text_at(raw, "status", "endedAt")) or created_at(raw)
            if labels_of(raw).get(OPEN_LABEL) != By.AUDITOR:
                ends[namespace_of(raw)].append((at, name_of(raw)))
    for namespace, found in ends.items():
        for number, (at, name) in enumerate(sorted(found, reverse=True)):
            if number >= MOST_IN_A_NAMESPACE or time.time() - at > keep_for:
                with unless(404):
                    await kube.delete(Ref(CHANGE, namespace, name))
