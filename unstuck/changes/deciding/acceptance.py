"""An acceptance is used once. It goes with the change that it was given for, even if that change is cancelled.

One that is in git lasts as long as it is there. A GitOps tool would put it back, and would then no longer know that it
is its own to remove. That does no harm for most words, but `leave-data` would let any later commit drop any claim. So
the annotation `previous` records that it has been used, and it then counts only with the name of a claim template.
"""

from contextlib import suppress

from msgspec.structs import replace

from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Accept
from unstuck.formats.stored import Pending
from unstuck.kube import managed_fields
from unstuck.kube.objects import Json, annotations_of, labels_of, union, with_annotation, with_value

_PATH = ("metadata", "annotations", annotations.ACCEPT)
_KUSTOMIZE, _KUSTOMIZATION = "kustomize-controller", "kustomize.toolkit.fluxcd.io/name"


def _is_written_by(manager: str, workload: Json) -> bool:
    return manager in {owner.manager for owner in managed_fields.owners(managed_fields.entries_of(workload), _PATH)}


def _is_git_ops(manager: str) -> bool:
    return managed_fields.is_argo_cd(manager) or manager in ("helm-controller", _KUSTOMIZE)


def is_in_git(workload: Json, manager: str) -> bool:
    return _is_git_ops(manager) and _is_written_by(manager, workload)


def is_spent(old: Json) -> bool:
    """Whether the workload's `leave-data` is one that has stayed on it from an earlier change."""
    owners = managed_fields.owners(managed_fields.entries_of(old), _PATH)
    if Accept.LEAVE_DATA not in annotations.accept_words(old) or not any(_is_git_ops(one.manager) for one in owners):
        return False
    with suppress(stored.NewerFormat):
        previous, pending = stored.previous_of(old), stored.pending_of(old)
        in_use = pending is not None and Accept.LEAVE_DATA in pending.accepted
        return in_use or (previous is not None and previous.spent is not False)
    return True


def renewed(old: Json, new: Json) -> Json:
    """An update that brings `leave-data` to a workload without it is a new acceptance."""
    if Accept.LEAVE_DATA in annotations.accept_words(new) - annotations.accept_words(old):
        with suppress(stored.NewerFormat):
            if (previous := stored.previous_of(new)) and previous.spent is not False:
                return with_annotation(new, annotations.PREVIOUS, stored.encode(replace(previous, spent=False)))
    return new


def on_live(old: Json, new: Json, manager: str) -> set[str]:
    """The acceptances of the live workload, unless this very update shows that they have been taken out of git."""
    words = annotations.accept_words(old)
    # Flux's kustomize-controller makes whatever kubectl wrote its own, and then removes it.
    if words and not annotations.accept_words(new) and _is_git_ops(manager) and manager != _KUSTOMIZE:
        return set() if is_in_git(old, manager) else words
    return words


def by_hand(old: Json, manager: str) -> set[str]:
    """Those that were put on the live workload for this update, as opposed to those that a manifest brings along."""
    return set() if _is_written_by(manager, old) else annotations.accept_words(old)


def flags_to_last(workload: Json) -> list[str]:
    """For `kubectl annotate`. A Kustomization leaves alone only what this field manager wrote."""
    return ["--field-manager=flux-client-side-apply"] if _KUSTOMIZATION in labels_of(workload) else []


def goes_with(workload: Json, pending: Pending) -> bool:
    """Whether the annotation is removed when this change is cancelled. One that is in the manifest stays."""
    in_manifest = _is_written_by(pending.manager, workload)
    return bool(pending.accepted and annotations.accept_words(workload)) and not in_manifest


def taking_back(workload: Json, pending: Pending) -> Json:
    """The patch that cancels a pending change."""
    used_up = {annotations.ACCEPT: None} if goes_with(workload, pending) else {}
    patch: Json = union(stored.NOT_PENDING, {"metadata": {"annotations": used_up}})
    return patch


def removed_from(workload: Json) -> Json:
    """Its entry in managedFields goes too, or it would conflict with an apply that adds the annotation again."""
    bare = with_value(workload, _PATH, None)
    gone = _PATH if annotations_of(bare) else _PATH[:-1]
    return with_value(bare, ("metadata", "managedFields"), managed_fields.disown(managed_fields.entries_of(bare), gone))
