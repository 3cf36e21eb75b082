"""StatefulSets whose PVCs are not what their claim templates ask for.

A template counts only when a PVC is created. So after a set has been recreated with another class or size, its manifest
promises what its replicas do not have, and nothing in Kubernetes says so.

The PVCs that the fix can grow make one finding, and those that it cannot another. A finding that is fixed is thus
wholly cured, and what is left stays reported.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.changes_under_way import SIGNS_OF_A_CHANGE, is_being_changed
from unstuck.audit.check import Check, CheckSettings, Right
from unstuck.audit.findings import Finding, Fix, Patch
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.inputs.storage import CLAIMS, PersistentVolumeClaim
from unstuck.config.settings import HOUR, Duration
from unstuck.formats.annotations import Mode
from unstuck.kube.claims import class_of, requested_size
from unstuck.kube.objects import Json, byte_count
from unstuck.kube.resources import CLAIM, STATEFUL_SET, STORAGE_CLASS
from unstuck.kube.statefulset import split_ordinal, templates_by_name
from unstuck.text import command, quoted, size, some_of


class ClaimDriftSettings(CheckSettings):
    after: Duration = HOUR


@dataclass(frozen=True, slots=True)
class AskedClaim:
    name: str
    storage_class: str | None
    size: int
    quantity: str  # the size as the API server spells it, so that a patch reads back the same


@dataclass(frozen=True, slots=True)
class TemplatedSet(Record):
    templates: tuple[AskedClaim, ...]


def _templated_set(raw: Json) -> TemplatedSet | None:
    templates = tuple(
        AskedClaim(name, class_of(one), byte_count(requested_size(one)), str(requested_size(one)))
        for name, one in templates_by_name(raw).items()
    )
    return TemplatedSet(*identity(raw), templates) if templates else None


def _expanding_class(raw: Json) -> Record | None:
    return Record(*identity(raw)) if raw.get("allowVolumeExpansion") else None


TEMPLATED_SETS = Input(STATEFUL_SET, _templated_set)
EXPANDING_CLASSES = Input(STORAGE_CLASS, _expanding_class, Reach.CLUSTER)


@dataclass(frozen=True, slots=True)
class Drift:
    claim: PersistentVolumeClaim
    asked: AskedClaim
    reason: str
    evidence: str
    can_grow: bool = False


def _drift(claim: PersistentVolumeClaim, asked: AskedClaim, view: View) -> Drift | None:
    its_class, wanted_class = claim.storage_class or "", asked.storage_class
    drift = partial(Drift, claim, asked)
    # A template with no class takes whichever is the default at the time, so any class fits it.
    if wanted_class is not None and its_class != wanted_class:
        return drift("class", f"{claim.name} is of the class {quoted(its_class)}, not {quoted(wanted_class)}")
    # A PVC that asks for enough is growing.
    if (has := max(claim.size, claim.requested)) >= asked.size:
        return None
    smaller = f"{claim.name} has {size(has)}, not {size(asked.size)}"
    # Without the journals, a change of the set could be under way unseen.
    if view.lacks(EXPANDING_CLASSES) or view.lacks(JOURNALS):
        return drift("size", smaller)
    if not view.named(EXPANDING_CLASSES, its_class):
        return drift("size", f"{smaller} (its class {quoted(its_class)} does not allow expansion)")
    if claim.mode is not Mode.FIX:
        return drift("size", f"{smaller} (its annotation holds it to mode {claim.mode})")
    return drift("size", smaller, can_grow=True)


def _finding(one: TemplatedSet, drifts: list[Drift]) -> Finding:
    evidence = f"its claims differ from their template: {some_of([drift.evidence for drift in drifts])}"
    since = max(one.created, min(drift.claim.created for drift in drifts))
    return Finding(one.ref(STATEFUL_SET), one.mode, drifts[0].reason, evidence, since)


def _cured_by_growing(one: TemplatedSet, drifts: list[Drift]) -> Finding:
    grown = some_of([f"{drift.claim.name} to {drift.asked.quantity}" for drift in drifts])
    writes = tuple(
        Patch(drift.claim.ref(CLAIM), {"spec": {"resources": {"requests": {"storage": drift.asked.quantity}}}})
        for drift in drifts
    )
    return replace(_finding(one, drifts), fix=Fix(f"raised the request of {grown}", writes), detail="grow")


def _cured_by_moving(one: TemplatedSet, drifts: list[Drift], larger: list[str]) -> Finding:
    found, move = _finding(one, drifts), command("unstuck", "move", "-n", one.namespace, one.name)
    shrinks = f". A move would also shrink those that are larger: {some_of(larger)}" if larger else ""
    return replace(found, evidence=found.evidence + shrinks, remedy=move)


def find(view: View, settings: ClaimDriftSettings, now: float) -> Iterator[Finding]:
    by_stem: defaultdict[str, list[PersistentVolumeClaim]] = defaultdict(list)
    for claim in view[CLAIMS] if view[TEMPLATED_SETS] else ():
        counts = claim.phase == "Bound" and claim.namespace == view.namespace and claim.mode is not Mode.OFF
        if counts and not claim.deleted and (parts := split_ordinal(claim.name)):
            by_stem[parts[0]].append(claim)
    for one in view[TEMPLATED_SETS]:
        pairs = [(claim, asked) for asked in one.templates for claim in by_stem[f"{asked.name}-{one.name}"]]
        drifts = [drift for claim, asked in pairs if (drift := _drift(claim, asked, view))]
        if not drifts or one.deleted or is_being_changed(view, one.name):
            continue
        drifts.sort(key=lambda drift: (drift.reason, drift.claim.name))
        if to_grow := [drift for drift in drifts if drift.can_grow]:
            yield _cured_by_growing(one, to_grow)
        if to_move := [drift for drift in drifts if not drift.can_grow]:
            larger = sorted(claim.name for claim, asked in pairs if claim.requested > asked.size)
            yield _cured_by_moving(one, to_move, larger)


CHECK = Check(
    id="claim-drift",
    settings=ClaimDriftSettings,
    examines=(TEMPLATED_SETS,),
    also_reads=(*SIGNS_OF_A_CHANGE, EXPANDING_CLASSES),
    can_lack=(JOURNALS.resource, STORAGE_CLASS),
    minds_clones=False,
    find=find,
    rights_to_fix=(Right(STATEFUL_SET, ("get",)), Right(CLAIM, ("get", "patch"))),
    finds="a StatefulSet whose claims are smaller than their template, or of another class",
    after_counts_from="the StatefulSet's or the claim's creation",
    fix="grow the claims that are too small",
    position=76,
)
