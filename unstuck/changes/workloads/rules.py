"""The rules for an update of a Deployment or a DaemonSet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from unstuck.changes.deciding import decide as any_kind
from unstuck.changes.deciding import messages, rewrite
from unstuck.changes.deciding.decision import Cause, Change, Decision, Difference, Effect, Request, Ruling
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.rules import Rules
from unstuck.changes.workloads import shape
from unstuck.config.model import Config
from unstuck.formats import annotations
from unstuck.formats.annotations import Accept, lowest
from unstuck.kube import selectors
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    annotations_of,
    canonical,
    dig,
    digest,
    map_at,
    pruned,
    text_at,
    with_annotation,
)
from unstuck.kube.resources import DAEMON_SET, DEPLOYMENT, Resource
from unstuck.text import excerpt, quoted

_STRATEGIES = {
    DEPLOYMENT: ("strategy", ("RollingUpdate", "Recreate")),
    DAEMON_SET: ("updateStrategy", ("RollingUpdate", "OnDelete")),
}


def selector_of(workload: Json) -> Json:
    """Without the empty parts, which the API server does not count as a difference."""
    selector: Json = pruned(map_at(workload, "spec", "selector"))
    return selector


def strategy_of(resource: Resource, workload: Json) -> str:
    return text_at(workload, "spec", _STRATEGIES[resource][0], "type") or "RollingUpdate"


def decide_on_deployment(old: Json, new: Json, facts: Facts, config: Config, now: float, request: Request) -> Decision:
    """`kubectl rollout undo` gives a Deployment the annotations of an old ReplicaSet, which are copies of its own.

    That must not bring back a change that was cancelled since, nor the acceptance that was given for it.
    """
    arriving = annotations_of(new).keys() - annotations_of(old).keys()
    if annotations.PENDING in arriving and dig(new, *TEMPLATE) != dig(old, *TEMPLATE):
        for key in arriving & {annotations.PENDING, annotations.ACCEPT}:
            new = with_annotation(new, key, None)
        decision = any_kind.decide(DEPLOYMENTS, old, new, facts, config, now, request)
        return replace(decision, admitted=decision.admitted or new)
    return any_kind.decide(DEPLOYMENTS, old, new, facts, config, now, request)


def _between(old: Json, new: Json) -> list[Difference]:
    before, after = selector_of(old), selector_of(new)
    if before == after:
        return []
    return [Difference(Change.SELECTOR, "selector", selectors.as_text(before), selectors.as_text(after))]


def _obstacles(resource: Resource, old: Json, wanted: Json, rulings: Sequence[Ruling], facts: Facts) -> Iterator[str]:
    key, strategies = _STRATEGIES[resource]
    if (strategy := strategy_of(resource, wanted)) not in strategies:
        yield (
            f"spec.{key} is {quoted(strategy)}, and kube-unstuck does not know how that replaces pods. "
            f"Use {' or '.join(strategies)} for this change."
        )
    if dig(wanted, "spec", "paused"):
        yield "Its rollout is paused, so no pod would get the new labels. Set spec.paused to false."
    for rival in dict.fromkeys(known(facts.rivals, "rivals", wanted)):
        yield (
            f"The selector of the {resource.kind} {quoted(rival)} matches these pods too, so it would take them "
            "over during the recreate. Change that selector first, or give this one a new name."
        )


def _kubernetes_says(wanted: Json, facts: Facts) -> Cause:
    value = excerpt(canonical(selector_of(wanted)), 1000)
    return Cause("spec.selector", f"Invalid value: {value}: field is immutable", "FieldValueInvalid")


def _rules(resource: Resource, defers_template: Callable[[Json], bool]) -> Rules:
    return Rules(
        resource=resource,
        noun=resource.kind,
        promise=partial(messages.recreating_around, resource.kind, "pods"),
        frozen=("selector",),
        mode=lambda config: lowest(config.mode, config.workloads.mode or config.statefulsets.mode),
        standing_acceptances=lambda config: config.workloads.accept,
        check_shape=shape.check,
        between=_between,
        fingerprint=lambda workload: digest({"selector": selector_of(workload)}),
        rule=lambda found, old, new, facts: [Ruling(one, Accept.RESTART_PODS, Effect.FOLLOW_STRATEGY) for one in found],
        split=lambda old, wanted, *more: rewrite.split(old, wanted, *more, defer_template=defers_template(wanted)),
        obstacles=partial(_obstacles, resource),
        kubernetes_says=_kubernetes_says,
        may_be_forced=True,
        deletes_claims=lambda workload: False,
    )


# Where an old and a new pod must not overlap, no roll may begin before the recreate: the new workload would not know
# of a pod that the old one had just started or stopped. It also spares those pods a second restart.
DEPLOYMENTS = _rules(DEPLOYMENT, lambda wanted: strategy_of(DEPLOYMENT, wanted) == "Recreate")
DAEMON_SETS = _rules(DAEMON_SET, lambda wanted: True)


def decide_on_daemon_set(
    old: Json, new: Json, facts: Facts, config: Config, now: float, request: Request = any_kind.BY_ANYONE
) -> Decision:
    return any_kind.decide(DAEMON_SETS, old, new, facts, config, now, request)
