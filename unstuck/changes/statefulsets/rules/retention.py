"""Noticing that somebody asks for `whenDeleted: Retain` while the auditor has the set on `Retain` for a recreate.

The request then changes nothing in that field, and the auditor would put `Delete` back. It does so only while the set
has the annotation `retained`, and unless the manifest of an apply or of a Helm release says otherwise. A patch shows no
manifest. One that changes nothing else can only have meant this, and any other is repeated once `Delete` is back.
"""

from unstuck.changes.deciding.decision import Decision, Verdict
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.stale_patches import KUBECTL
from unstuck.formats import annotations
from unstuck.kube import managed_fields
from unstuck.kube.managed_fields import is_argo_cd, is_helm, last_applied
from unstuck.kube.objects import (
    Json,
    annotations_of,
    canonical,
    finalizers_of,
    labels_of,
    text_at,
    with_annotation,
    with_value,
)
from unstuck.kube.statefulset import WHEN_DELETED, deletes_claims

# What these send is known, or cannot say anything of the policy.
_NOT_A_PATCH = frozenset(
    {KUBECTL, "kube-unstuck", *(f"kubectl-{verb}" for verb in ("annotate", "label", "set", "rollout", "edit"))}
)
_STAYS = "whenDeleted stays Retain. It was Delete before kube-unstuck began to recreate the set."


def has_missed_retain(old: Json, new: Json, manager: str) -> bool:
    """Whether kubectl read the set while the auditor had it on `Retain`, and so sent no patch for that field."""
    if manager != KUBECTL or not deletes_claims(new) or text_at(last_applied(new), *WHEN_DELETED) != "Retain":
        return False
    # As an annotation or as the mark: only a set that has had a change can have read `Retain` for our sake.
    had_a_change = annotations.PREVIOUS in canonical(annotations_of(old))
    return had_a_change and deletes_claims(last_applied(old) or {})


def _is_retained(old: Json, new: Json) -> bool:
    """An operator that repeats a write after a conflict can bring the annotation back to a set that has `Delete`."""
    return annotations.RETAINED in annotations_of(old).keys() & annotations_of(new).keys() and not deletes_claims(old)


def undoes_retain(old: Json, new: Json, manager: str) -> bool:
    """Whether it brings `Delete` back before the auditor does. An operator would do so after each of our writes."""
    return _is_retained(old, new) and manager not in _NOT_A_PATCH and deletes_claims(new)


def still_retained(new: Json) -> Json:
    """A field manager of `Retain` would be taken for somebody who wants it."""
    entries = managed_fields.disown(managed_fields.entries_of(new), WHEN_DELETED)
    return with_value(with_value(new, WHEN_DELETED, "Retain"), ("metadata", "managedFields"), entries or None)


def on_patch(title: str, old: Json, new: Json, facts: Facts, manager: str) -> Decision | None:
    """None for any other update."""
    if not _is_retained(old, new) or deletes_claims(new):
        return None
    if manager in _NOT_A_PATCH or is_helm(manager) or is_argo_cd(manager) or finalizers_of(old) != finalizers_of(new):
        return None
    if managed_fields.find_writer(old, new, manager).applies:
        return None
    # With no auditor, `Delete` may not be back for a long time, and the set must not be frozen until then.
    if _apart_from_policy(old) != _apart_from_policy(new) and known(facts.auditor_leads, "auditor_leads"):
        return Decision(Verdict.REFUSE, message=f"{title}: it is being recreated. Try again in a moment.", status=429)
    admitted = with_annotation(new, annotations.RETAINED, None)
    return Decision(Verdict.ALLOW, warnings=[f"{title}: {_STAYS}"], admitted=admitted)


def _apart_from_policy(statefulset: Json) -> tuple[Json, ...]:
    labels = with_value(labels_of(statefulset), (annotations.DECIDING,), None)
    return with_value(statefulset, WHEN_DELETED[:-1], None)["spec"], labels, annotations_of(statefulset)
