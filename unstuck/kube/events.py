"""Events: saying what was done, there and in the log, and reading what others have said."""

import secrets
import time
from collections.abc import Callable

from unstuck import logs
from unstuck.kube.client import FIELD_MANAGER, Kube, KubeError, Query, unless
from unstuck.kube.objects import Json, format_time, last_seen
from unstuck.kube.resources import EVENT, Ref
from unstuck.text import excerpt


async def record(kube: Kube, about: Ref, reason: str, message: str, *, warning: bool = False) -> None:
    """Best effort: the work that an Event tells of never fails for want of it."""
    (logs.warning if warning else logs.info)(message, reason=reason, object=str(about))
    now = format_time(time.time())
    event = {
        "metadata": {
            "name": f"{about.name[:200].rstrip('.-')}.{time.time_ns():x}{secrets.token_hex(2)}",
            "namespace": about.namespace or "default",
        },
        "involvedObject": {
            "apiVersion": about.resource.api_version,
            "kind": about.resource.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": excerpt(message, 1000),
        "source": {"component": FIELD_MANAGER},
        "reportingComponent": FIELD_MANAGER,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await kube.create(EVENT, event)
    except KubeError as error:
        logs.warning("could not record an Event", object=str(about), error=str(error))


async def read_events(kube: Kube, namespace: str, keep: Callable[[Json], object], fields: str = "") -> list[Json]:
    """From the oldest on. They only explain, so without the right to list them there are none."""
    with unless(403):
        return sorted(await kube.select(Query(EVENT, namespace, fields=fields), keep), key=last_seen)
    return []
