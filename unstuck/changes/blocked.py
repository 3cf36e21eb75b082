"""The changes of immutable fields that are not finished, which an audit tells of beside its findings."""

import time
from dataclasses import dataclass, field, replace

from unstuck.audit.cache import Cache, View
from unstuck.audit.one_pass import Gap
from unstuck.audit.scopes import WHOLE_CLUSTER
from unstuck.changes import overview
from unstuck.changes.kinds import KINDS
from unstuck.changes.overview import UnderWay
from unstuck.config.model import Config
from unstuck.formats.annotations import By
from unstuck.history.record import CHANGE, Phase
from unstuck.kube.client import Kube, unless
from unstuck.kube.installation import Installation, is_changing_hands, is_held

INPUTS = tuple(kind.watched for kind in KINDS.values())
NAME = "blocked-changes"  # where the output has the id of a check
_NO_LEADER_SECONDS = 60  # more than a new leader needs, and than most clocks are off


@dataclass
class Unfinished:
    blocked: list[UnderWay] = field(default_factory=list)  # those that will not go on by themselves
    going_on: int = 0
    gaps: list[Gap] = field(default_factory=list)


async def find(kube: Kube, installation: Installation, cache: Cache, namespace: str, config: Config) -> Unfinished:
    view = View(cache, WHOLE_CLUSTER)
    pending = {
        (name, one.namespace, one.name) for name, kind in KINDS.items() for one in view[kind.watched] if one.pending
    }
    workloads = await overview.workloads_of(kube, {key for key in pending if namespace in ("", key[1])})
    recorded = await overview.open_records(kube, namespace)
    is_hidden = recorded is None and await kube.serves(CHANGE)
    under_way, _ = await overview.changes_given(kube, installation.namespace, namespace, workloads, recorded)
    if under_way and await _has_lost_its_leader(kube, installation):
        under_way = list(map(_without_auditor, under_way))
    keys = {one.key for one in under_way}
    failed = [
        UnderWay(*one.key, "ended", waiting=one.why, phase=Phase.FAILED if one.failed else Phase.DROPPED)
        for one in await overview.not_made(kube, namespace)
        if one.unresolved and one.key not in keys
    ]
    changes = [one for one in (*under_way, *failed) if not config.excludes(one.namespace)]
    blocked = [one for one in changes if one.phase in (Phase.BLOCKED, Phase.PAUSED) or one.phase.has_ended]
    hidden = Gap(NAME, f"{CHANGE.full_name}: forbidden, needs permission to list them", forbidden=(CHANGE,))
    return Unfinished(blocked, len(changes) - len(blocked), [hidden] * is_hidden)


async def _has_lost_its_leader(kube: Kube, installation: Installation) -> bool:
    """Without a Lease of that name, the chart may have been given another."""
    with unless(403):
        lease, then = await kube.get(installation.lease), time.time() - _NO_LEADER_SECONDS
        return bool(lease) and not (is_held(lease, then) or is_changing_hands(lease, then))
    return False


def _without_auditor(change: UnderWay) -> UnderWay:
    if change.by is By.COMMAND or change.phase is Phase.PAUSED:
        return change
    return replace(change, phase=Phase.BLOCKED, waiting="no auditor leads. Start it again, or run: unstuck resume")
