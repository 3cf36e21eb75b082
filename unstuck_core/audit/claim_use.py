"""Which PVCs are in use, and which of the others have lost their StatefulSet.

Kubernetes records neither. A PVC that no pod mounts may still be wanted by a workload that is scaled to zero or by a
CronJob. By default a StatefulSet puts no ownerReference on its PVCs either, so only the name
`<template>-<set>-<ordinal>` ties a PVC to its set.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated

from pydantic import AfterValidator, Field

from unstuck_core import selectors
from unstuck_core.audit.check import CheckSettings
from unstuck_core.audit.inputs.journals import JOURNALS
from unstuck_core.audit.inputs.storage import CLAIMS, PersistentVolumeClaim
from unstuck_core.audit.inputs.workloads import JOBS, OTHER_WORKLOADS, PODS, STATEFUL_SETS
from unstuck_core.audit.snapshot import View
from unstuck_core.sets.statefulset import split_ordinal

CLAIM_USERS = (PODS, STATEFUL_SETS, JOBS, JOURNALS, *OTHER_WORKLOADS)
# The values of `app.kubernetes.io/managed-by` whose tools do not look after a PVC once its StatefulSet is gone.
_LEAVE_CLAIMS_BEHIND = ("", "helm", "juju")


def _selector(text: str) -> str:
    selectors.parse(text)
    return text


class ClaimSettings(CheckSettings):
    keep_labels: tuple[Annotated[str, AfterValidator(_selector)], ...] = Field(
        (),
        description="label selectors of PVCs to keep, such as `team in (data,ml)`; either list counts for both checks",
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
        named.update(name for one in (*view[STATEFUL_SETS], *view[JOBS]) for name in one.claims)
        named.update(name for source in OTHER_WORKLOADS for one in view[source] for name in one.claims)
        named.update(claim.clones[1] for claim in view[CLAIMS] if claim.clones and claim.clones[0] == view.namespace)
        sets = [(one.name, one.templates) for one in view[STATEFUL_SETS]]
        sets += [(journal.workload_name, journal.templates) for journal in view[JOURNALS]]
        return cls(named, sets, {f"{template}-{name}" for name, templates in sets for template in templates})

    def __contains__(self, claim: str) -> bool:
        return claim in self.named or _stem(claim) in self.stems


def _stem(claim: str) -> str:
    return (split_ordinal(claim) or ("", 0))[0]


def not_in_use(view: View, settings: ClaimSettings, demand: Demand) -> Iterator[tuple[PersistentVolumeClaim, Use]]:
    set_names = {name for name, _ in demand.sets}
    keep = [selectors.parse(text) for text in settings.keep_labels]

    # A pod mounts nearly every PVC, so that is looked at first.
    for claim in (claim for claim in view[CLAIMS] if claim.name not in demand.named):
        if claim.namespace != view.namespace or claim.deleted or claim.kept or claim.name in demand:
            continue
        stem, labels = _stem(claim.name), dict(claim.labels)
        if any(selectors.matches(selector, labels) for selector in keep):
            continue
        # Any dash could be the one between the template's name and the set's. If a set of such a name exists, it has
        # only dropped this template, and the PVC is no orphan.
        creators = {stem[index + 1 :] for index, char in enumerate(stem) if char == "-"}
        managed = labels.get("app.kubernetes.io/managed-by", "").lower() not in _LEAVE_CLAIMS_BEHIND
        yield claim, Use.ORPHANED if creators and not creators & set_names and not managed else Use.UNUSED
