"""What a change does to the Services and the disruption budgets around a workload. It is a warning, never a refusal."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from unstuck.kube import selectors
from unstuck.kube.objects import TEMPLATE_LABELS, Json, dig, map_at, name_of, text_at
from unstuck.text import excerpt, quoted

_ALL_THE_SAME = "It limits only evictions, so the pods are replaced all the same."


@dataclass(frozen=True)
class Surroundings:
    """Those of one namespace."""

    services: Sequence[Json] = ()
    budgets: Sequence[Json] = ()
    earlier_services: dict[str, Json] = field(default_factory=dict)  # by name, if the same upgrade changes them
    forbidden: Sequence[str] = ()  # the resources that could not be listed


def warnings(
    title: str, old: Json, wanted: Json, around: Surroundings, *, replaces_pods: bool, evicts: bool = False
) -> list[str]:
    """`evicts` if the pods are stopped for a move."""
    then = "A move evicts the pods, so it waits until the budget allows that." if evicts else _ALL_THE_SAME
    budgets = _of_budgets(old, wanted, around) if replaces_pods else ()
    found = [*_of_services(old, wanted, around), *(f"{text} {then}" for text in budgets)]
    return [f"{title}: {text}" for text in found]


def required_labels(service: Json) -> Json | None:
    """What a pod template must have for the Service to select its pods. None if it selects no pods at all."""
    selector = map_at(service, "spec", "selector")
    if not selector or text_at(service, "spec", "type") == "ExternalName":
        return None
    # The StatefulSet controller adds labels of its own to each pod.
    return {key: value for key, value in selector.items() if not key.endswith(("/pod-name", "/pod-index"))}


def _unmet(service: Json, workload: Json) -> str | None:
    """The labels that the Service selects on and the pods lack. None if it selects no pods at all."""
    if (stated := required_labels(service)) is None:
        return None
    labels = map_at(workload, *TEMPLATE_LABELS)
    return excerpt(",".join(f"{key}={value}" for key, value in sorted(stated.items()) if labels.get(key) != value))


def _when(service: Json, old: Json, wanted: Json) -> str:
    """An old pod gains only what the new selector needs. A Deployment's pod also keeps every value that it has."""
    has = map_at(old, *TEMPLATE_LABELS)
    needed = selectors.needed_by(wanted, has)
    labels = needed | has if old.get("kind") == "Deployment" else has | needed
    if all(labels.get(key) == value for key, value in (required_labels(service) or {}).items()):
        return "the recreate. It then reaches the old pods too, since they get the new selector's labels"
    return "a new pod is ready"


def _of_services(old: Json, wanted: Json, around: Surroundings) -> Iterator[str]:
    for service in around.services:
        name, now, then = quoted(name_of(service)), _unmet(service, old), _unmet(service, wanted)
        served = now == "" or _unmet(around.earlier_services.get(name_of(service), {}), old) == ""
        if now and then == "":
            until = _when(service, old, wanted)
            yield f"the Service {name} selects on {now}, so it has no endpoints here until {until}."
        elif then and served:
            yield (
                f"the Service {name} selects on {then}, which the new pod template lacks, so it loses these endpoints "
                "unless its selector changes too."
            )


def _of_budgets(old: Json, wanted: Json, around: Surroundings) -> Iterator[str]:
    labels = [map_at(one, *TEMPLATE_LABELS) for one in (old, wanted)]
    for budget in around.budgets:
        selector = dig(budget, "spec", "selector")
        covers = selector is not None and any(selectors.selects(selector, one) for one in labels)
        if covers and _allows_none(budget, dig(wanted, "spec", "replicas")):
            yield f"the PodDisruptionBudget {quoted(name_of(budget))} allows no disruption."


def _allows_none(budget: Json, replicas: object) -> bool:
    """By its status if that counts any pod, or else by what its spec leaves of so many replicas."""
    if dig(budget, "status", "expectedPods"):
        return not dig(budget, "status", "disruptionsAllowed")
    if (most := dig(budget, "spec", "maxUnavailable")) is not None:
        return most in (0, "0%")
    least = str(dig(budget, "spec", "minAvailable"))
    if not (isinstance(replicas, int) and replicas and least.removesuffix("%").isdecimal()):
        return least == "100%"
    return (math.ceil(int(least[:-1]) * replicas / 100) if least.endswith("%") else int(least)) >= replicas
