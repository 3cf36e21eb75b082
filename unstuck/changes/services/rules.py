"""The rules for an update of a Service."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec

from unstuck.changes.deciding import by_table, rewrite
from unstuck.changes.deciding.decision import Decision, Effect, Request, Ruling, Verdict
from unstuck.changes.deciding.facts import Facts, known
from unstuck.changes.deciding.rules import Rules
from unstuck.changes.services import addresses
from unstuck.changes.services.addresses import HEADLESS, address_of
from unstuck.config.model import Config
from unstuck.formats import annotations
from unstuck.formats.annotations import Accept
from unstuck.frozen.update import CHOSEN
from unstuck.kube.objects import Json, canonical, dig, name_of, namespace_of, with_value
from unstuck.kube.resources import SERVICE
from unstuck.text import kubectl_patch

# Most of these are valid only for some types, so all of them wait together.
_WAITING = (
    *("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "type", "ports", "externalName", "externalIPs"),
    *("externalTrafficPolicy", "healthCheckNodePort", "allocateLoadBalancerNodePorts"),
    *("loadBalancerClass", "loadBalancerIP", "loadBalancerSourceRanges"),
)
_ALLOCATED = ("clusterIP", "ipFamilies", "healthCheckNodePort")


def decide(old: Json, new: Json, facts: Facts, config: Config, now: float, request: Request) -> Decision:
    found = addresses.between(old, new)
    wanted = addresses.as_created(old, new) if found else new
    decision = by_table.decide(RULES, old, wanted, [], facts, config, now, request)
    if decision.verdict is not Verdict.REFUSE or request.granted is not None or [one.new for one in found] != [CHOSEN]:
        return decision
    # Kubernetes accepts a manifest that no longer says `None`, and leaves the Service headless. That is never blocked.
    as_it_is = with_value(new, ("spec", "clusterIP"), HEADLESS)
    allowed = by_table.decide(RULES, old, as_it_is, [], facts, config, now, request)
    return allowed if decision.silent else replace(allowed, warnings=[*allowed.warnings, _stays_headless(old)])


def _stays_headless(service: Json) -> str:
    patch = {"metadata": {"annotations": {annotations.ACCEPT: Accept.RECREATE}}, "spec": {"clusterIP": None}}
    again = kubectl_patch(namespace_of(service), "service", name_of(service), patch)
    return f"{RULES.title(service)}: it stays headless. To have it deleted and created with an address, run: {again}"


def _identity(service: Json) -> Json:
    found = {key: dig(service, "spec", key) for key in (*_ALLOCATED, "loadBalancerClass")}
    return found | {"headless": address_of(service) == HEADLESS}


def _is_like(fingerprint: str, wanted: Json) -> bool:
    """A manifest need not name what the cluster had allocated."""
    with suppress(ValueError):
        had = msgspec.json.decode(fingerprint, type=dict)
        return all(
            value == had.get(key) or (key in _ALLOCATED and not value) for key, value in _identity(wanted).items()
        )
    return False


def _obstacles(old: Json, wanted: Json, rulings: Sequence[Ruling], facts: Facts) -> Sequence[str]:
    names_an_address = address_of(wanted) not in ("", HEADLESS, address_of(old))
    return known(facts.hindrances, "hindrances", wanted) if names_an_address or not dig(old, "spec", "selector") else ()


RULES = Rules(
    resource=SERVICE,
    noun="Service",
    frozen=_WAITING,
    promise=lambda rulings: "It is missing for a moment, and keeps its node ports.",
    mode=lambda config: config.objects_mode("services"),
    check_shape=partial(by_table.check_shape, SERVICE),
    between=addresses.between,
    fingerprint=lambda service: canonical(_identity(service)),
    is_like=_is_like,
    rule=lambda found, old, new, facts: [
        Ruling(one, Accept.RECREATE, Effect.READDRESS, cost=addresses.cost(old, new)) for one in found
    ],
    split=partial(rewrite.split, along=_WAITING),
    # Whatever runs its load balancer takes that down first.
    lets_go=lambda finalizer, service: dig(service, "spec", "type") == "LoadBalancer",
    obstacles=_obstacles,
    kubernetes_says=by_table.kubernetes_says,
    may_be_forced=True,
    deletes_claims=lambda service: False,
)
