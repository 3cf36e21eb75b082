"""Which PVCs are in use, and which of the others have lost their StatefulSet.

Kubernetes records neither. A PVC that no pod mounts may still be wanted by a workload that is scaled to zero or by a
CronJob. By default a StatefulSet puts no ownerReference on its PVCs either, so only the name
`<template>-<set>-<ordinal>` ties a PVC to its set.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from unstuck.audit.cache import Input, View
from unstuck.audit.check import CheckSettings
from unstuck.audit.inputs.cluster import NAMESPACES
from unstuck.audit.inputs.custom_users import KRUISE_SETS, MONITORS, VIRTUAL_MACHINES
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.inputs.storage import CLAIMS, PersistentVolumeClaim
from unstuck.audit.inputs.workloads import JOBS, OTHER_WORKLOADS, PODS, STATEFUL_SETS
from unstuck.kube import selectors
from unstuck.kube.statefulset import split_ordinal

# Somebody with rights in one namespace can seldom read these. A PVC is then reported, with that caveat, and not fixed.
RARELY_READABLE: tuple[Input[Any], ...] = (JOURNALS, KRUISE_SETS, VIRTUAL_MACHINES, *MONITORS.values())
CLAIM_USERS: tuple[Input[Any], ...] = (PODS, STATEFUL_SETS, JOBS, *OTHER_WORKLOADS, *RARELY_READABLE)
_NAMING_CLAIMS: tuple[Input[Any], ...] = (STATEFUL_SETS, JOBS, *OTHER_WORKLOADS, KRUISE_SETS, VIRTUAL_MACHINES)
# The values of `app.kubernetes.io/managed-by` whose tools do not look after a PVC once its StatefulSet is gone.
_LEAVE_CLAIMS_BEHIND = ("", "helm", "juju")
# A development environment that is stopped keeps only its PVC, and the record of it lies outside the cluster.
_WORKSPACE_LABEL = re.compile(r"coder\.|devfile\.io/|che\.eclipse|devpod|gitpod|okteto|kubeflow|workspace|notebook")


def _selector(text: str) -> str:
    selectors.parse(text)
    return text


class ClaimSettings(CheckSettings):
    keep_labels: tuple[Annotated[str, AfterValidator(_selector)], ...] = Field(
        (),
        description="label selectors of claims to keep, such as `team in (data,ml)`; both checks use both lists",
    )

    # Otherwise a PVC that one check is told to leave alone would be reported, or even set aside, by the other.
    shared_lists = ("keep_labels",)


class Use(Enum):
    ORPHANED = auto()
    UNUSED = auto()


@dataclass(frozen=True, slots=True)
class Demand:
    """The PVC names that something in a namespace asks for, whether or not such a PVC exists."""

    named: set[str]
    sets: list[tuple[str, tuple[str, ...]]]  # each StatefulSet's name and claim templates
    stems: set[str]  # `<template>-<set>`, which is the name of such a PVC without its ordinal

    @classmethod
    def of(cls, view: View) -> "Demand":
        named = {name for pod in view[PODS] if not pod.finished for name in pod.claims}
        named.update(name for source in _NAMING_CLAIMS for one in view[source] for name in one.claims)
        named.update(claim.clones[1] for claim in view[CLAIMS] if claim.clones and claim.clones[0] == view.namespace)
        sets = [(one.name, one.templates) for one in (*view[STATEFUL_SETS], *view[KRUISE_SETS])]
        sets += [(journal.workload_name, journal.templates) for journal in view[JOURNALS]]
        return cls(named, sets, {f"{template}-{name}" for name, templates in sets for template in templates})

    def __contains__(self, claim: str) -> bool:
        return claim in self.named or _stem(claim) in self.stems


def _stem(claim: str) -> str:
    return (split_ordinal(claim) or ("", 0))[0]


def not_in_use(view: View, settings: ClaimSettings, demand: Demand) -> Iterator[tuple[PersistentVolumeClaim, Use]]:
    # A namespace that is deleted may lose its StatefulSets a moment before their PVCs.
    if (namespace := view.named(NAMESPACES, view.namespace)) and namespace.deleted:
        return
    set_names = {name for name, _ in demand.sets}
    keep = [selectors.parse(text) for text in settings.keep_labels]

    # A pod mounts nearly every PVC, so that is looked at first.
    for claim in (claim for claim in view[CLAIMS] if claim.name not in demand.named):
        if claim.namespace != view.namespace or claim.deleted or claim.kept or claim.name in demand:
            continue
        stem, labels = _stem(claim.name), dict(claim.labels)
        if any(selectors.matches(selector, labels) for selector in keep):
            continue
        manager = labels.get("app.kubernetes.io/managed-by", "").lower()
        monitors = MONITORS.get(labels.get("app.kubernetes.io/name", "")) if manager == "prometheus-operator" else None
        if monitors and (instance := labels.get("app.kubernetes.io/instance")):
            if view.named(monitors, instance):
                continue  # its operator makes the StatefulSet again
            manager = ""
        looked_after = manager not in _LEAVE_CLAIMS_BEHIND or any(map(_WORKSPACE_LABEL.search, labels))
        # Any dash could be the one between the template's name and the set's. If a set of such a name exists, it has
        # only dropped this template, and the PVC is no orphan.
        creators = {stem[index + 1 :] for index, char in enumerate(stem) if char == "-"}
        yield claim, Use.ORPHANED if creators and not creators & set_names and not looked_after else Use.UNUSED


def unseen_users(view: View) -> list[str]:
    """The resources that could want a PVC here, and that may not be read."""
    return [
        "kube-unstuck's journals" if source is JOURNALS else source.resource.full_name
        for source in RARELY_READABLE
        if view.lacks(source)
    ]
