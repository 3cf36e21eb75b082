"""The times that objects record of their own changes, from which a check works out since when one is stuck."""

from unstuck.audit.findings import latest
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json, container_statuses, created_at, dig, has_finished, parse_time

POD_END_FIELDS = ("status.phase", "status.containerStatuses", "status.initContainerStatuses")


def end_of_pod(pod: Json) -> float | None:
    """None while it runs, and if a container's end is not on record, as when its Node was lost."""
    statuses = container_statuses(pod) if has_finished(pod) else ()
    return latest(*(parse_time(dig(one, "state", "terminated", "finishedAt")) for one in statuses))


def last_write_to(raw: Json, *path: str) -> float:
    """When a client that owns something under this field last wrote, or else when the object was made."""
    return max([created_at(raw), *writes_to(raw, *path)])


def writes_to(raw: Json, *path: str) -> list[float]:
    """When each client that owns something under this field last wrote."""
    keys = [f"f:{key}" for key in path]
    return [parse_time(one.get("time")) or 0 for one in entries_of(raw) if dig(one, "fieldsV1", *keys) is not None]
