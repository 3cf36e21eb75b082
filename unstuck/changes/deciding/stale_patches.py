"""Noticing a `kubectl apply` that read the workload before a write of the auditor, and patches it afterwards.

Its patch has no precondition, and leaves out whatever the old one already had. So a manifest that takes a pending
change back would be accepted and change nothing. But kubectl removes each key that the last-applied annotation has and
the manifest has not. While a change is pending, that annotation therefore lists `previous`, and a patch that removes
`previous` from a new one must have been made for the old one. kubectl answers a 409 by reading it again.

Argo CD's client-side apply goes by the same annotation. It sends nothing if the live object looks like the manifest,
as it does when a pending change is reverted in git. So there the annotation lists `pending`, as something to remove.
"""

import re

from unstuck.formats import annotations
from unstuck.kube.managed_fields import LAST_APPLIED, Writer, is_argo_cd
from unstuck.kube.objects import REQUEST_SECONDS, Json, annotations_of, created_at, with_annotation

KUBECTL = "kubectl-client-side-apply"
_MARK, _ARGO_MARK = (f'"{key}":""' for key in (annotations.PREVIOUS, annotations.PENDING))
# As text, so that taking the mark out again leaves exactly what kubectl wrote.
_OPENING = re.compile(r'"metadata":\{"annotations":\{(?=(.))')
_EITHER_MARK = re.compile(f"({re.escape(_MARK)}|{re.escape(_ARGO_MARK)}),?")


def marked(workload: Json, writer: Writer) -> Json:
    text, by_argo = annotations_of(workload).get(LAST_APPLIED), is_argo_cd(writer.manager) and not writer.applies
    mark, key = (_ARGO_MARK, annotations.PENDING) if by_argo else (_MARK, annotations.PREVIOUS)
    if not (by_argo or writer.manager == KUBECTL) or not text or key in text:
        return workload
    text = _OPENING.sub(lambda found: found[0] + mark + ("" if found[1] == "}" else ","), text, count=1)
    return with_annotation(workload, LAST_APPLIED, text)


def unmarked(workload: Json) -> Json:
    text = annotations_of(workload).get(LAST_APPLIED)
    return with_annotation(workload, LAST_APPLIED, text and _EITHER_MARK.sub("", text, count=1))


def lists_pending(workload: Json) -> bool:
    """Whether the next patch of its applier removes `pending`, whatever the manifest says."""
    return _ARGO_MARK in annotations_of(workload).get(LAST_APPLIED, "")


def is_stale(old: Json, new: Json, manager: str, now: float) -> bool:
    if manager != KUBECTL or annotations.PREVIOUS not in annotations_of(old).keys() - annotations_of(new).keys():
        return False
    asked_for = any(annotations.PREVIOUS in annotations_of(one).get(LAST_APPLIED, "") for one in (old, new))
    return not asked_for and now - created_at(old) < REQUEST_SECONDS
