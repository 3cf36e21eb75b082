"""Asking `decide` about manifests, with an assumption for each fact that cannot be read."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from unstuck.changes.deciding.decision import STOPPING, Decision, Request, Verdict
from unstuck.changes.deciding.facts import FactNeeded, Facts, decide_on_facts
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.kinds import KINDS
from unstuck.changes.workloads.inquiry import is_rival, selectors_of
from unstuck.config.model import Config
from unstuck.formats import annotations
from unstuck.formats.annotations import Mode
from unstuck.frozen import previous
from unstuck.frozen.leaves import differing
from unstuck.frozen.merging import merged
from unstuck.frozen.stored import pod_template
from unstuck.frozen.update import NEWEST_MINOR
from unstuck.kube import managed_fields
from unstuck.kube.claims import Claim, StorageClasses, class_of, requested_size
from unstuck.kube.client import unless
from unstuck.kube.objects import (
    TEMPLATE,
    TEMPLATE_LABELS,
    Json,
    annotations_of,
    dig,
    map_at,
    name_of,
    namespace_of,
    quantity,
    with_annotation,
    with_value,
)
from unstuck.kube.resources import SERVICE
from unstuck.kube.statefulset import is_on_delete, templates_by_name
from unstuck.plan import accepting
from unstuck.plan.label_index import LabelIndex

_DEFAULT_CLASS = "(the default)"
_SET_BY_OTHERS = (
    ("metadata", "annotations", annotations.ACCEPT),
    ("spec", "paused"),
    ("spec", "updateStrategy", "type"),
    ("spec", "updateStrategy", "rollingUpdate", "partition"),
)
ReadFact = Callable[[str, FactNeeded, Json], Awaitable[Any]]  # given the kind and the old object


@dataclass(frozen=True)
class Terms:
    """What the objects are judged under."""

    config: Config
    accepted: frozenset[str]  # on every one of them


@dataclass(frozen=True)
class Plan:
    workload: Json
    decision: Decision
    is_new: bool = False
    template_changes: bool = False
    assumed: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return KINDS[self.workload["kind"]].rules.title(self.workload)

    @property
    def replaces_pods(self) -> bool:
        """For an immutable field's sake."""
        return any(ruling.effect in STOPPING for ruling in self.decision.rulings)


class Neighbours:
    """The old and the new versions of all objects in the same upgrade."""

    def __init__(self, objects: Iterable[Json]) -> None:
        self._alike: dict[tuple[str, str], list[Json]] = defaultdict(list)
        self._indexes: dict[tuple[str, str], LabelIndex] = {}
        for one in objects:
            self._alike[one["kind"], namespace_of(one)].append(one)

    def rivals(self, old: Json, new: Json) -> tuple[str, ...]:
        if (key := (new["kind"], namespace_of(new))) not in self._indexes:
            self._indexes[key] = LabelIndex(
                self._alike[key], lambda one: [map_at(selector, "matchLabels") for selector in selectors_of(one)]
            )
        candidates = self._indexes[key].candidates(map_at(old, *TEMPLATE_LABELS), map_at(new, *TEMPLATE_LABELS))
        return tuple(name_of(one) for one in candidates if is_rival(one, old, new))


async def plan(old: Json | None, new: Json, terms: Terms, read: ReadFact | None, beside: Neighbours) -> Plan:
    if old is None:
        return Plan(new, Decision(Verdict.ALLOW), is_new=True)
    new = as_applied(old, new)
    found = await ask(old, new, terms, read, Facts(), beside)
    return replace(found, template_changes=not is_on_delete(new) and _template_changes(old, new))


async def ask(
    old: Json, new: Json, terms: Terms, read: ReadFact | None, facts: Facts, beside: Neighbours | None = None
) -> Plan:
    old, new = (with_annotation(one, annotations.PENDING, None) for one in (old, new))
    kind, assumed, request = KINDS[new["kind"]], [], Request(_deployer(old))
    if terms.accepted:
        old, new = accepting.by_hand(old, new, terms.accepted, request.field_manager)

    async def learn(needed: FactNeeded, facts: Facts) -> Facts:
        value = await read(new["kind"], needed, old) if read else None
        if value is None:
            value, assumption = _assume(needed.name, old, kind.rules.noun)
            assumed.append(assumption)
        if needed.name == "rivals" and beside:
            value += beside.rivals(old, new)
        return facts.including(needed, value)

    decision = await decide_on_facts(
        lambda facts: kind.decide(old, new, facts, terms.config, time.time(), request), facts, learn
    )
    return Plan(new, decision, assumed=assumed)


def _deployer(old: Json) -> str:
    """Who will most likely apply this. An acceptance that came in their own manifest counts less than one by hand."""
    paths = (("spec", key) for key in ("selector", "accessModes", "template", "ports"))
    owners = next(filter(None, (managed_fields.owners(managed_fields.entries_of(old), path) for path in paths)), None)
    return owners[-1].manager if owners else ""


def as_applied(old: Json, new: Json) -> Json:
    """An apply merges: what others have put on the live object stays, and can stand in the way."""
    record = previous.recorded(old, new)
    applied = with_value(new, ("metadata", "annotations"), {**annotations_of(old), **annotations_of(new)})
    for path in _SET_BY_OTHERS:
        before = dig(record.stated if record else old, *path)
        applied = with_value(applied, path, merged(dig(old, *path), before, dig(new, *path)))
    finalizers = dig(new, "metadata", "finalizers") or dig(old, "metadata", "finalizers")
    return with_value(applied, ("metadata", "finalizers"), finalizers)


def reading_from(inquiry: Inquiry) -> ReadFact:
    """A fact that this user may not read is assumed: CI often has no more than read access to its own namespace."""

    async def read(kind: str, needed: FactNeeded, old: Json) -> Any:
        with unless(403):
            value = await KINDS[kind].read_fact(inquiry, needed, old)
            return None if needed.name == "create_error" and "cannot create resource" in value else value
        return None

    return read


def _assume(fact: str, old: Json, noun: str) -> tuple[Any, str]:
    templates = templates_by_name(old)
    match fact:
        case "namespace_mode":
            return Mode.FIX, "the namespace does not lower the mode"
        case "minor":
            return NEWEST_MINOR, "Kubernetes is 1.32 or newer, where revisionHistoryLimit may change"
        case "claims":
            claims = tuple(
                Claim(
                    f"{name}-{name_of(old)}-0",
                    quantity(requested_size(one)),
                    _class(one),
                    bound=True,
                    may_hold_data=True,
                )
                for name, one in templates.items()
            )
            return claims, "every claim exists and is bound, with the old template's size and class"
        case "classes":
            return ASSUMED_CLASSES, "every storage class allows volume expansion, and none that is named is the default"
        case "auditor_leads":
            return True, "an auditor is running"
        case "lowering_error":
            return "", "Kubernetes is 1.32 or newer, where a claim may ask for less than it did"
        case "move_obstacles":
            return (), "the claims to be moved exist, no other pod mounts them, and no claim has one of the new names"
        case "hindrances" if old["kind"] == SERVICE.kind:
            return (), "no other Service has its new address, and it has no Endpoints that were made by hand"
        case "hindrances":
            return (), "the claim is from no StatefulSet's claim template"
        case "rivals":
            return (), f"no {noun} outside these manifests has a selector that matches its pods"
        case _:
            return "", f"the new {noun} is valid in every other way"


class _Everything(frozenset[str]):
    def __contains__(self, _: object) -> bool:
        return True


ASSUMED_CLASSES = StorageClasses(_Everything(), _DEFAULT_CLASS)


def _class(template: Json) -> str:
    named = class_of(template)
    return _DEFAULT_CLASS if named is None else named


def _template_changes(old: Json, new: Json) -> bool:
    """In an export without a record, whatever is not a default is taken to have come from the old manifest."""
    live, asked = map_at(old, *TEMPLATE), map_at(new, *TEMPLATE)
    if live == asked and not previous.is_from_a_cluster(old):
        return False
    record = previous.recorded(old, new) or previous.PreviousManifest(old)
    before = pod_template(live)
    after = merged(before, dig(record.stated, *TEMPLATE), asked, server_side=record.server_side)
    return any(differing("", before, pod_template(after)))
