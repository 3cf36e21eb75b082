"""Namespaces that stay in Terminating. The namespace controller says what it waits for only in their conditions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, View, identity
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding, NameObjects
from unstuck.audit.inputs.cluster import Namespace
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.objects import Json, dig, finalizers_of, is_deleting, maps_at, text_at
from unstuck.kube.resources import NAMESPACE
from unstuck.text import excerpt, kubectl, some_of

# The parts of the controller's messages.
_FAILING_API = re.compile(r"([a-z0-9][a-z0-9.-]*)/(v[a-z0-9]+): ")
_REMAINING = re.compile(r"([a-z0-9][a-z0-9.-]*) has ([0-9]+) resource instances")
_FINALIZER = re.compile(r"(\S+) in [0-9]+ resource instances")
_COLUMNS = "custom-columns=KIND:.kind,NAME:.metadata.name,FINALIZERS:.metadata.finalizers"


class TerminatingNamespaceSettings(CheckSettings):
    after: Duration = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class DeletedNamespace(Namespace):
    messages: tuple[tuple[str, str], ...]  # of each condition that is True, by its type
    finalizers: tuple[str, ...]  # its own, but for that of the namespace controller


def _deleted_namespace(raw: Json) -> DeletedNamespace | None:
    if not is_deleting(raw):
        return None
    true = (one for one in maps_at(raw, "status", "conditions") if one.get("status") == "True")
    finalizers = (one for one in (*finalizers_of(raw), *(dig(raw, "spec", "finalizers") or ())) if one != "kubernetes")
    return DeletedNamespace(
        *identity(raw), tuple((one["type"], text_at(one, "message")) for one in true), (*finalizers,)
    )


DELETED_NAMESPACES = Input(NAMESPACE, _deleted_namespace, Reach.THE_NAMESPACE_ITSELF)


def _causes(namespace: DeletedNamespace, left: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each with its reason and its remedy. The first is the one to cure first."""
    said, look = dict(namespace.messages), kubectl("", "get", "namespace", namespace.name, "-o", "yaml")
    if discovery := said.get("NamespaceDeletionDiscoveryFailure"):
        names = sorted({f"{version}.{group}" for group, version in _FAILING_API.findall(discovery)})
        cause = f"the APIService {some_of(names)} does not answer" if names else excerpt(discovery)
        yield "api-service", cause, f"bring it back, or delete it: {kubectl('', 'get', 'apiservices', *names)}"
    for kind in ("NamespaceDeletionContentFailure", "NamespaceDeletionGroupVersionParsingFailure"):
        if kind in said:
            yield "deletion-fails", excerpt(said[kind], 500), f"cure that error: {look}"
    if left:
        counts = some_of([f"{number} of {name}" for name, number in left.items()])
        finalizers = _FINALIZER.findall(said.get("NamespaceFinalizersRemaining", ""))
        waits = f", waiting for the finalizer {some_of(finalizers)}" if finalizers else ""
        get = kubectl(namespace.name, "get", ",".join(left), "-o", _COLUMNS)
        remedy = f"bring back the controller of that finalizer; the objects: {get}" if finalizers else f"see: {get}"
        yield "finalizers" if finalizers else "objects-remain", f"it still has {counts}{waits}", remedy
    if namespace.finalizers:
        cause = f"it has the finalizer {some_of(namespace.finalizers)} itself"
        yield "own-finalizer", cause, f"bring back the controller of that finalizer; the namespace: {look}"


def find(view: View, settings: TerminatingNamespaceSettings, now: float) -> Iterator[Finding]:
    for namespace in view[DELETED_NAMESPACES]:
        remaining = dict(namespace.messages).get("NamespaceContentRemaining", "")
        left = {name.rstrip("."): number for name, number in _REMAINING.findall(remaining)}
        look = kubectl("", "get", "namespace", namespace.name, "-o", "yaml")
        causes = list(_causes(namespace, left)) or [
            ("no-cause", "no condition says why it stays", f"see that kube-controller-manager runs: {look}")
        ]
        evidence = f"it was deleted; {'; '.join(cause for _, cause, _ in causes)}"
        (reason, _, remedy), names = causes[0], NameObjects(tuple(left))
        yield Finding(
            namespace.ref(NAMESPACE), namespace.mode, reason, evidence, namespace.deleted, remedy, follow_up=names
        )


CHECK = Check(
    id="terminating-namespace",
    settings=TerminatingNamespaceSettings,
    examines=(DELETED_NAMESPACES,),
    find=find,
    finds="a deleted namespace that is still there",
    after_counts_from="the deletion",
    position=130,
)
