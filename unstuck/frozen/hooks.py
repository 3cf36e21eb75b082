"""Hooks of Helm and Argo CD, which an upgrade creates anew or leaves out, and so does not update."""

from unstuck.frozen.previous import is_from_a_cluster
from unstuck.kube.objects import Json, annotations_of

_NOT_IN_AN_UPGRADE = {
    "test",
    "test-success",
    "test-failure",
    "pre-install",
    "post-install",
    "pre-delete",
    "post-delete",
}
_POLICY = "helm.sh/hook-delete-policy"


def is_never_updated(old: Json, new: Json) -> bool:
    if _words(new, "argocd.argoproj.io/hook"):
        return True
    if not (events := _words(new, "helm.sh/hook")):
        return False
    policies = _words(new, _POLICY) or {"before-hook-creation"}
    # Such a hook was deleted when it succeeded. If a cluster still has it, it failed and is in the way.
    gone = "hook-succeeded" in _words(old, _POLICY) and not is_from_a_cluster(old)
    return gone or "before-hook-creation" in policies or events <= _NOT_IN_AN_UPGRADE


def _words(obj: Json, annotation: str) -> set[str]:
    return {word.strip().lower() for word in (annotations_of(obj).get(annotation) or "").split(",")} - {""}
