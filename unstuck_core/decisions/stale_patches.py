"""Noticing a `kubectl apply` that read the workload before a write of the auditor, and patches it afterwards.

Its patch has no precondition, and leaves out whatever the old one already had. So a manifest that takes a pending
change back would be accepted and change nothing. But kubectl removes each key that the last-applied annotation has and
the manifest has not. While a change is pending, that annotation therefore lists `previous`, and a patch that removes
`previous` from a new one must have been made for the old one. kubectl answers a 409 by reading it again.
"""

import re

from unstuck_core import annotations
from unstuck_core.managed_fields import LAST_APPLIED
from unstuck_core.objects import Json, annotations_of, dig, parse_time, with_annotation

KUBECTL = "kubectl-client-side-apply"
_MARK = f'"{annotations.PREVIOUS}":""'
# As text, so that taking the mark out again leaves exactly what kubectl wrote.
_OPENING = re.compile(r'"metadata":\{"annotations":\{(?=(.))')
_REQUEST_SECONDS = 60  # the API server's own limit


def marked(workload: Json, manager: str) -> Json:
    text = annotations_of(workload).get(LAST_APPLIED)
    if manager != KUBECTL or not text or annotations.PREVIOUS in text:
        return workload
    text = _OPENING.sub(lambda found: found[0] + _MARK + ("" if found[1] == "}" else ","), text, count=1)
    return with_annotation(workload, LAST_APPLIED, text)


def unmarked(workload: Json) -> Json:
    text = annotations_of(workload).get(LAST_APPLIED)
    return with_annotation(workload, LAST_APPLIED, text and re.sub(f"{re.escape(_MARK)},?", "", text, count=1))


def is_stale(old: Json, new: Json, manager: str, now: float) -> bool:
    if manager != KUBECTL or annotations.PREVIOUS not in annotations_of(old).keys() - annotations_of(new).keys():
        return False
    asked_for = any(annotations.PREVIOUS in annotations_of(one).get(LAST_APPLIED, "") for one in (old, new))
    return not asked_for and now - (parse_time(dig(old, "metadata", "creationTimestamp")) or 0) < _REQUEST_SECONDS
