"""The changes of immutable fields that are blocked, which an audit lists beside its findings."""

from unstuck.audit.cache import Cache, View
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.one_pass import Gap
from unstuck.audit.scopes import WHOLE_CLUSTER
from unstuck.changes import overview
from unstuck.changes.kinds import KINDS
from unstuck.changes.overview import UnderWay
from unstuck.config.model import Config
from unstuck.history.record import CHANGE
from unstuck.kube.client import Kube

INPUTS = (JOURNALS, *(kind.watched for kind in KINDS.values()))
NAME = "blocked-changes"  # where the output has the id of a check


async def find(kube: Kube, cache: Cache, namespace: str, config: Config) -> tuple[list[UnderWay], list[Gap]]:
    """Records say whether a change is blocked. They are listed only if a change is, or may be, under way."""
    view = View(cache, WHOLE_CLUSTER)
    under_way = {(one.kind, one.workload_namespace, one.workload_name) for one in view[JOURNALS]}
    for name, kind in KINDS.items():
        under_way |= {(name, one.namespace, one.name) for one in view[kind.watched] if one.pending}
    under_way = {key for key in under_way if namespace in ("", key[1])}
    seen_all = not any(cache[source].problem for source in INPUTS)
    if seen_all and not under_way:
        return [], []
    if (blocked := await overview.blocked(kube, namespace, under_way if seen_all else None)) is None:
        return [], [Gap(NAME, f"{CHANGE.full_name}: forbidden, needs permission to list them", forbidden=(CHANGE,))]
    return [one for one in blocked if not config.excludes(one.namespace)], []
