"""StatefulSets whose PVCs are not what their claim templates ask for.

A template counts only when a PVC is created. So after a set has been recreated with another class or size, its manifest
promises what its replicas do not have, and nothing in Kubernetes says so.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.changes_under_way import SIGNS_OF_A_CHANGE, is_being_changed
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.inputs.storage import CLAIMS, PersistentVolumeClaim
from unstuck.config.settings import HOUR, Duration
from unstuck.formats.annotations import Mode
from unstuck.kube.claims import class_of, requested_size
from unstuck.kube.objects import Json, byte_count
from unstuck.kube.resources import STATEFUL_SET
from unstuck.kube.statefulset import split_ordinal, templates_by_name
from unstuck.text import command, quoted, size, some_of


class ClaimDriftSettings(CheckSettings):
    after: Duration = HOUR


@dataclass(frozen=True, slots=True)
class AskedClaim:
    name: str
    storage_class: str | None
    size: int


@dataclass(frozen=True, slots=True)
class TemplatedSet(Record):
    templates: tuple[AskedClaim, ...]


def _templated_set(raw: Json) -> TemplatedSet | None:
    asked = templates_by_name(raw).items()
    templates = tuple(AskedClaim(name, class_of(one), byte_count(requested_size(one))) for name, one in asked)
    return TemplatedSet(*identity(raw), templates) if templates else None


TEMPLATED_SETS = Input(STATEFUL_SET, _templated_set)


def _drift(claim: PersistentVolumeClaim, asked: AskedClaim) -> tuple[str, str] | None:
    wanted_class = asked.storage_class
    # A template with no class takes whichever is the default at the time, so any class fits it.
    if wanted_class is not None and (claim.storage_class or "") != wanted_class:
        return "class", f"{claim.name} is of the class {quoted(claim.storage_class or '')}, not {quoted(wanted_class)}"
    # A PVC that asks for enough is growing.
    if (has := max(claim.size, claim.requested)) < asked.size:
        return "size", f"{claim.name} has {size(has)}, not {size(asked.size)}"
    return None


def find(view: View, settings: ClaimDriftSettings, now: float) -> Iterator[Finding]:
    by_stem: defaultdict[str, list[PersistentVolumeClaim]] = defaultdict(list)
    for claim in view[CLAIMS] if view[TEMPLATED_SETS] else ():
        counts = claim.phase == "Bound" and claim.namespace == view.namespace and claim.mode is not Mode.OFF
        if counts and not claim.deleted and (parts := split_ordinal(claim.name)):
            by_stem[parts[0]].append(claim)
    for one in view[TEMPLATED_SETS]:
        pairs = [(claim, asked) for asked in one.templates for claim in by_stem[f"{asked.name}-{one.name}"]]
        drifts = sorted(drift for claim, asked in pairs if (drift := _drift(claim, asked)))
        if drifts and not one.deleted and not is_being_changed(view, one.name):
            evidence = f"its claims differ from their template: {some_of([said for _, said in drifts])}"
            if larger := sorted(claim.name for claim, asked in pairs if claim.requested > asked.size):
                evidence += f". A move would also shrink those that are larger: {some_of(larger)}"
            move = command("unstuck", "move", "-n", one.namespace, one.name)
            since = max(one.created, min(claim.created for claim, asked in pairs if _drift(claim, asked)))
            yield Finding(one.ref(STATEFUL_SET), one.mode, drifts[0][0], evidence, since, move)


CHECK = Check(
    id="claim-drift",
    settings=ClaimDriftSettings,
    examines=(TEMPLATED_SETS,),
    also_reads=SIGNS_OF_A_CHANGE,
    can_lack=(JOURNALS.resource,),
    find=find,
    finds="a StatefulSet whose claims are smaller than their template, or of another class",
    after_counts_from="the StatefulSet's or the claim's creation",
    position=76,
)
