"""Whose manifest must be edited to change an object, by the marks that its deployer has left on it."""

from dataclasses import dataclass

from unstuck.kube.managed_fields import is_argo_cd
from unstuck.moves.inventory.listed import Metadata

_FLUX = {"helm.toolkit.fluxcd.io": "HelmRelease", "kustomize.toolkit.fluxcd.io": "Kustomization"}


@dataclass(frozen=True, slots=True)
class ManifestSource:
    tool: str  # "Helm", "Argo CD", "Flux", or "operator" for the custom resource that owns the object
    kind: str
    namespace: str  # empty if the marks do not say
    name: str


def source_of(meta: Metadata) -> ManifestSource | None:
    """An operator copies the marks of its custom resource."""
    owner = meta.controller
    return ManifestSource("operator", owner.kind, meta.namespace, owner.name) if owner else deployer_of(meta)


def deployer_of(meta: Metadata) -> ManifestSource | None:
    """The outermost, since that would undo an edit of any other. Flux, for one, installs with Helm."""
    labels, notes = meta.labels, meta.annotations
    if application := _application(meta):
        namespace, _, name = application.rpartition("_")
        return ManifestSource("Argo CD", "Application", namespace, name)
    for domain, kind in _FLUX.items():
        if name := labels.get(f"{domain}/name", ""):
            return ManifestSource("Flux", kind, labels.get(f"{domain}/namespace", ""), name)
    if name := notes.get("meta.helm.sh/release-name", ""):
        return ManifestSource("Helm", "release", notes.get("meta.helm.sh/release-namespace", meta.namespace), name)
    return None


def _application(meta: Metadata) -> str:
    if tracked := meta.annotations.get("argocd.argoproj.io/tracking-id"):
        return tracked.partition(":")[0]
    if named := meta.labels.get("argocd.argoproj.io/instance"):
        return named
    # Nearly every chart sets the label by which Argo CD tracks otherwise.
    is_its = any(is_argo_cd(one.manager) for one in meta.managed_fields)
    return meta.labels.get("app.kubernetes.io/instance", "") if is_its else ""
