"""The rules for an update of a plain claim."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from unstuck.changes.claims import completing
from unstuck.changes.deciding import by_table, consent, rewrite
from unstuck.changes.deciding.decision import Change, Decision, Difference, Effect, Request, Ruling, Verdict
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.rules import Operator, Rules
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Accept, accept_words
from unstuck.frozen.update import CHOSEN
from unstuck.kube import managed_fields
from unstuck.kube.claims import (
    DATA_SOURCES,
    ONE_POD,
    PROTECTION,
    access_modes,
    class_of,
    has_never_bound,
    is_block,
    is_scaled_away,
    requested_size,
    volume_of,
)
from unstuck.kube.managed_fields import manifest_names
from unstuck.kube.objects import (
    REQUEST_SECONDS,
    Json,
    annotations_of,
    created_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM
from unstuck.text import kubectl

_SPEC = (
    *("accessModes", "resources", "storageClassName", "volumeAttributesClassName", "selector"),
    *("volumeMode", "volumeName", *DATA_SOURCES),
)
_NOT_BY_A_COPY = (Change.VOLUME_MODE, Change.VOLUME_NAME, Change.DATA_SOURCE)
_NEW_NAME = "Keep the old value, or give the claim a new name."
# Those of a snapshot and of a clone stay only while that is being made.
_PASSING_FINALIZERS = (
    PROTECTION,
    annotations.MOVE,
    "snapshot.storage.kubernetes.io/",
    "provisioner.storage.kubernetes.io/",
)


def decide(old: Json, new: Json, facts: Facts, config: Config, now: float, request: Request) -> Decision:
    if request.granted is not None:  # it is the auditor that asks, about a change that has been admitted
        return by_table.decide(RULES, old, new, [], facts, config, now, request)
    if _awaited_author(old, now) == managed_fields.find_writer(old, new, request.field_manager).manager:
        return Decision(
            Verdict.REFUSE, message=f"{RULES.title(old)}: it is being moved. Try again in a moment.", status=429
        )
    grown = completing.with_grown_size(old, new)
    decision = _decide_on(old, new, grown, facts, config, now, request)
    if grown is new or decision.verdict is not Verdict.REWRITE:
        return decision
    said = _why_not_shrunk(old)
    return replace(decision, message=f"{decision.message}\n{said}", warnings=[*decision.warnings, said])


def _why_not_shrunk(claim: Json) -> str:
    unmark = kubectl(namespace_of(claim), "annotate", "pvc", name_of(claim), f"{annotations.GROWN_FROM}-")
    return (
        f"It was grown by hand, so put {requested_size(claim)} into its manifest. "
        f"If it is meant to shrink, run this and apply again: {unmark}"
    )


def _decide_on(
    old: Json, sent: Json, new: Json, facts: Facts, config: Config, now: float, request: Request
) -> Decision:
    """`new` is what was `sent`, with the size that the claim is to have."""
    previous = None
    with suppress(stored.NewerFormat):
        previous = stored.previous_of(old) if consent.is_recent(stored.previous_of(old), config, now) else None
    unnamed = _unnamed_class(old, new) if previous else class_of(old)
    if has_never_bound(old) and class_of(new) is None and class_of(old) is not None:
        unnamed = known(facts.classes, "classes").default
    wanted = completing.completed(old, new, unnamed)
    if previous and _would_move_unasked(previous, old, wanted, facts):
        wanted = wanted | {"spec": old["spec"]}
    left = {one.field for one in by_table.refused_anywhere(CLAIM, old, wanted)}
    kept = [one for one in by_table.refused_anywhere(CLAIM, old, sent) if one.field not in left]
    return by_table.decide(RULES, old, wanted, kept, facts, config, now, request)


def _awaited_author(claim: Json, now: float) -> str | None:
    """Of a `pending` that names the last claim of this name, until the auditor's next write. If they took it back just
    now, that would go unnoticed.
    """
    is_new = now - created_at(claim) < REQUEST_SECONDS
    with suppress(stored.NewerFormat):
        copy = stored.decode(stored.Pending, annotations_of(claim).get(annotations.PENDING), annotations.PENDING)
        return copy.manager if is_new and copy and copy.uid != uid_of(claim) else None
    return None


def _unnamed_class(old: Json, new: Json) -> str | None:
    earlier = completing.earlier_class(old, new)
    return class_of(old) if earlier is None else earlier


def _would_move_unasked(previous: stored.Previous, old: Json, wanted: Json, facts: Facts) -> bool:
    """A claim that was made again has bound since. Its rollback goes through, and leaves it as it is."""
    if previous.moved or has_never_bound(old) or Accept.MOVE_DATA in accept_words(old) | accept_words(wanted):
        return False
    return RULES.is_way_back(previous, wanted) and bool(_refused(_between(old, wanted), old, wanted, facts))


def _between(old: Json, new: Json) -> list[Difference]:
    new = completing.completed(old, new, None if has_never_bound(old) else _unnamed_class(old, new))
    return [replace(one, template=name_of(old)) for one in by_table.refused_anywhere(CLAIM, old, new)]


def _refused(found: list[Difference], old: Json, new: Json, facts: Facts) -> list[Difference]:
    expands = any(one.change is Change.GROW for one in found) and known(facts.expands, "expands")
    refused = {one.field for one in by_table.refused_here(CLAIM, old, new, facts, expands=expands)} if found else ()
    return [one for one in found if one.field in refused]


def why_immovable(claim: Json) -> Iterator[str]:
    """As far as the claim itself shows."""
    if is_block(claim):
        yield f"The claim {name_of(claim)} is a block volume, and has no files for kube-unstuck to move."
    if is_scaled_away(claim):
        yield f"The claim {name_of(claim)} belongs to a pod, and goes with it."
    is_a_manifest = "status" not in claim and volume_of(claim) not in ("", CHOSEN)  # as `plan` has it offline
    if is_a_manifest or manifest_names(claim, "volumeName"):
        yield (
            f"The manifest of the claim {name_of(claim)} names its volume, and a move would give it another. "
            "Take spec.volumeName out of the manifest."
        )


def _obstacles(old: Json, wanted: Json, found: Sequence[Difference], facts: Facts) -> list[str]:
    if has_never_bound(old):
        return [*known(facts.hindrances, "hindrances", wanted)] if volume_of(old) else []
    if unmovable := next((one for one in found if one.change in _NOT_BY_A_COPY), None):
        return [f"The claim may hold data, and no copy of that changes {unmovable.field}. {_NEW_NAME}"]
    if text_at(old, "status", "phase") not in ("", "Bound"):
        return [f"The claim is not bound, but its data source or its volume may hold data. {_NEW_NAME}"]
    return [*why_immovable(wanted)] or [*known(facts.hindrances, "hindrances", wanted)]


def _rule(found: list[Difference], old: Json, wanted: Json, facts: Facts) -> list[Ruling]:
    if _obstacles(old, wanted, found, facts):
        return [Ruling(one, None, Effect.NOT_MADE) for one in found]
    if has_never_bound(old):
        return [Ruling(one, None, Effect.REMAKE_CLAIM) for one in found]
    effect = Effect.MOVE_CLAIM_STOPPED if ONE_POD in access_modes(old) else Effect.MOVE_CLAIM
    return [Ruling(one, Accept.MOVE_DATA, effect) for one in found]


def _promise(rulings: Sequence[Ruling]) -> str:
    if rulings[0].effect is Effect.REMAKE_CLAIM:
        return "No pod restarts for this."
    return "The claim keeps its name, and its old volume is set aside."


def _operator_of(claim: Json, config: Config) -> Operator | None:
    """Somebody who accepts a move on an operator's claim has asked for it."""
    return None if Accept.MOVE_DATA in accept_words(claim) else Operator.owning(claim)


RULES = Rules(
    resource=CLAIM,
    noun="claim",
    frozen=_SPEC,
    promise=_promise,
    mode=lambda config: config.objects_mode("claims"),
    check_shape=partial(by_table.check_shape, CLAIM),
    between=_between,
    refused=_refused,
    fingerprint=completing.fingerprint,
    rule=_rule,
    split=partial(rewrite.split, along=_SPEC),
    lets_go=lambda finalizer, claim: finalizer.startswith(_PASSING_FINALIZERS),
    operator_of=_operator_of,
    obstacles=lambda old, wanted, rulings, facts: _obstacles(old, wanted, [one.difference for one in rulings], facts),
    kubernetes_says=by_table.kubernetes_says,
    may_be_forced=False,
    deletes_claims=lambda claim: not has_never_bound(claim),
)
