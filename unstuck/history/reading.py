"""Listing records."""

from collections.abc import Callable

from unstuck.history.record import CHANGE, OPEN_LABEL, ChangeRecord
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import parse_time


async def select(
    kube: Kube, namespace: str, keep: Callable[[ChangeRecord], object] = bool, *, only_open: bool = False
) -> list[ChangeRecord]:
    """From the oldest request on. It raises a 404 if the CRD is not installed."""
    found: list[ChangeRecord] = []
    async for page in kube.pages(Query(CHANGE, namespace, OPEN_LABEL if only_open else "")):
        if page.is_first:
            found.clear()
        found += (one for one in map(ChangeRecord.of, page.objects()) if one and keep(one))
    return sorted(found, key=lambda one: parse_time(one.spec.requested_at) or 0)
