"""The rules for an update of a StatefulSet."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from unstuck.changes.deciding import decide as any_kind
from unstuck.changes.deciding import messages, rewrite
from unstuck.changes.deciding.decision import (
    ADDING_OR_DROPPING,
    RESTARTING,
    Cause,
    Change,
    Decision,
    Difference,
    Request,
    Ruling,
)
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.rules import Rules
from unstuck.changes.statefulsets.rules import differences, moves, operators, retention, shape, table
from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import lowest
from unstuck.kube import statefulset
from unstuck.kube.objects import Json, annotations_of, name_of, namespace_of, with_value
from unstuck.kube.resources import STATEFUL_SET
from unstuck.kube.statefulset import WHEN_DELETED, deletes_claims
from unstuck.text import command, quoted

_LAST_MINOR_WITH_FROZEN_HISTORY_LIMIT = 31


def decide(
    old: Json, new: Json, facts: Facts, config: Config, now: float, request: Request = any_kind.BY_ANYONE
) -> Decision:
    """Raises FactNeeded if the answer depends on a fact that is missing."""
    if request.granted is not None:  # it is the auditor that asks, about a change that has been admitted
        return any_kind.decide(RULES, old, new, facts, config, now, request)
    on_patch = retention.on_patch(RULES.title(old), old, new, facts, request.field_manager)
    if on_patch and not on_patch.admitted:
        return on_patch
    meant = on_patch.admitted if on_patch else None
    if retention.undoes_retain(old, new, request.field_manager) and operators.of(old, config):
        meant = retention.still_retained(new)
    if retention.has_missed_retain(old, new, request.field_manager):
        meant = with_value(new, WHEN_DELETED, "Retain")
    decision = any_kind.decide(RULES, old, meant or new, facts, config, now, request)
    warnings = [*(on_patch.warnings if on_patch else _too_late_to_cancel(old, new, request)), *decision.warnings]
    return replace(decision, admitted=decision.admitted or meant, warnings=warnings) if meant or warnings else decision


def _too_late_to_cancel(old: Json, new: Json, request: Request) -> list[str]:
    """kubectl says `annotated` although there was no `pending` to remove, and it does not send what it was asked."""
    notes = annotations_of(old)
    if request.field_manager != "kubectl-annotate" or notes != annotations_of(new) or annotations.PENDING in notes:
        return []
    with suppress(stored.NewerFormat):
        if (previous := stored.previous_of(old)) and previous.moved:
            cancel = command("unstuck", "cancel", "-n", namespace_of(old), name_of(old))
            return [
                f"{RULES.title(old)}: nothing has changed, and no change is pending, since the set has been recreated. "
                f"If its data is still being moved, apply the old manifest, or run: {cancel}"
            ]
    return []


def _obstacles(old: Json, wanted: Json, rulings: Sequence[Ruling], facts: Facts) -> Iterator[str]:
    if (strategy := statefulset.strategy(wanted)) not in ("RollingUpdate", "OnDelete"):
        yield (
            f"spec.updateStrategy is {quoted(strategy)}, and kube-unstuck does not know what that does to the pods of "
            "a recreated set. Use RollingUpdate or OnDelete for this change."
        )
    if statefulset.partition(wanted) and any(ruling.effect in RESTARTING for ruling in rulings):
        yield "Pods must be replaced for this, but spec.updateStrategy is partitioned. Remove the partition."
    if sources := move_sources.of(rulings):
        yield from known(facts.move_obstacles, "move_obstacles", sources)


def _split(old: Json, wanted: Json, found: list[Difference], manager: str) -> tuple[Json, stored.Pending]:
    """A template that mounts a claim which the old set lacks would make pods that cannot be created."""
    defers = any(difference.change in ADDING_OR_DROPPING for difference in found)
    return rewrite.split(old, wanted, found, manager, defer_template=defers)


def _is_history_limit_frozen(facts: Facts) -> bool:
    return known(facts.minor, "minor") <= _LAST_MINOR_WITH_FROZEN_HISTORY_LIMIT


def _refused(found: list[Difference], old: Json, new: Json, facts: Facts) -> list[Difference]:
    return [one for one in found if one.change is not Change.HISTORY_LIMIT or _is_history_limit_frozen(facts)]


def _kubernetes_says(wanted: Json, facts: Facts) -> Cause:
    limit = "" if _is_history_limit_frozen(facts) else "'revisionHistoryLimit', "
    return Cause(
        "spec",
        "Forbidden: updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', "
        f"'updateStrategy', {limit}'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden",
    )


RULES = Rules(
    resource=STATEFUL_SET,
    noun="set",
    promise=partial(messages.recreating_around, "set", "pods and claims"),
    frozen=statefulset.FROZEN,
    mode=lambda config: lowest(config.mode, config.statefulsets.mode),
    standing_acceptances=lambda config: config.statefulsets.accept,
    check_shape=shape.check,
    between=differences.between,
    refused=_refused,
    fingerprint=statefulset.fingerprint,
    rule=table.rule,
    split=_split,
    operator_of=operators.of,
    obstacles=_obstacles,
    kubernetes_says=_kubernetes_says,
    may_be_forced=False,
    deletes_claims=deletes_claims,
    with_moves=moves.with_moves,
    would_strand_data=moves.would_strand_data,
)
