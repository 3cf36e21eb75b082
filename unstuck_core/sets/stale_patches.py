"""Noticing a `kubectl apply` that read the set before a write of the auditor, and patches it afterwards.

Its patch has no precondition, and leaves out whatever the old set already had. So a manifest that takes a pending
change back would be accepted and change nothing. But kubectl removes each key that the last-applied annotation has and
the manifest has not. While a change is pending, that annotation therefore lists `previous`, and a patch that removes
`previous` from a new set must have been made for the old one. kubectl answers a 409 by reading the set again.
"""

import re

from unstuck_core import annotations
from unstuck_core.managed_fields import LAST_APPLIED, last_applied
from unstuck_core.objects import Json, annotations_of, canonical, dig, parse_time, text_at, with_annotation
from unstuck_core.sets.statefulset import WHEN_DELETED, deletes_claims

_KUBECTL = "kubectl-client-side-apply"
_MARK = f'"{annotations.PREVIOUS}":""'
# As text, so that taking the mark out again leaves exactly what kubectl wrote.
_OPENING = re.compile(r'"metadata":\{"annotations":\{(?=(.))')
_REQUEST_SECONDS = 60  # the API server's own limit


def marked(statefulset: Json, manager: str) -> Json:
    text = annotations_of(statefulset).get(LAST_APPLIED)
    if manager != _KUBECTL or not text or annotations.PREVIOUS in text:
        return statefulset
    text = _OPENING.sub(lambda found: found[0] + _MARK + ("" if found[1] == "}" else ","), text, count=1)
    return with_annotation(statefulset, LAST_APPLIED, text)


def unmarked(statefulset: Json) -> Json:
    text = annotations_of(statefulset).get(LAST_APPLIED)
    return with_annotation(statefulset, LAST_APPLIED, text and re.sub(f"{re.escape(_MARK)},?", "", text, count=1))


def has_missed_retain(old: Json, new: Json, manager: str) -> bool:
    """Whether kubectl read the set while the auditor had it on `Retain`, and so sent no patch for that field."""
    if manager != _KUBECTL or not deletes_claims(new) or text_at(last_applied(new), *WHEN_DELETED) != "Retain":
        return False
    # As an annotation or as the mark: only a set that has had a change can have read `Retain` for our sake.
    had_a_change = annotations.PREVIOUS in canonical(annotations_of(old))
    return had_a_change and deletes_claims(last_applied(old) or {})


def is_stale(old: Json, new: Json, manager: str, now: float) -> bool:
    if manager != _KUBECTL or annotations.PREVIOUS not in annotations_of(old).keys() - annotations_of(new).keys():
        return False
    asked_for = any(annotations.PREVIOUS in annotations_of(one).get(LAST_APPLIED, "") for one in (old, new))
    return not asked_for and now - (parse_time(dig(old, "metadata", "creationTimestamp")) or 0) < _REQUEST_SECONDS
