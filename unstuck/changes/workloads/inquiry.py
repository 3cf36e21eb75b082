"""Reading from the cluster the fact that a decision on a Deployment or a DaemonSet asks for."""

from contextlib import suppress
from typing import Any

from unstuck.changes.deciding.facts import FactNeeded
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.formats import stored
from unstuck.kube import selectors
from unstuck.kube.client import Query
from unstuck.kube.objects import TEMPLATE_LABELS, Json, map_at, name_of, namespace_of
from unstuck.kube.resources import Resource


async def read_fact(resource: Resource, inquiry: Inquiry, needed: FactNeeded, old: Json) -> Any:
    if needed.name != "rivals":
        return await inquiry.read(resource, needed, old)
    wanted = needed.wanted or old
    others = await inquiry.kube.select(Query(resource, namespace_of(old)), lambda one: is_rival(one, old, wanted))
    return tuple(map(name_of, others))


def selectors_of(workload: Json) -> list[Json]:
    """The one that it has, and the one that a pending change will give it."""
    found = [map_at(workload, "spec", "selector")]
    with suppress(stored.NewerFormat):
        if pending := stored.pending_of(workload):
            found.append(map_at(pending.fields, "selector"))
    return list(filter(None, found))


def is_rival(other: Json, old: Json, wanted: Json) -> bool:
    """Whether it would adopt what the old workload leaves behind, before or after that is relabelled."""
    before = map_at(old, *TEMPLATE_LABELS)
    needed = selectors.needed_by(wanted, before)
    relabelled = {key: value for key, value in (before | needed).items() if value is not None}
    ours = before, relabelled, before | map_at(wanted, *TEMPLATE_LABELS)
    return name_of(other) != name_of(old) and any(
        selectors.selects(selector, labels) for selector in selectors_of(other) for labels in ours
    )
