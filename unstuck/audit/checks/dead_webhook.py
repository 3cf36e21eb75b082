"""Admission webhooks that fail closed, and that nothing can answer for.

The API server then refuses every request that the webhook's rules match. This goes by the webhook's Service and its
EndpointSlices, and never calls the webhook.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding, once_older_than
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube import selectors
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import Json, annotations_of, dig, labels_of, map_at, maps_at, parse_time, text_at
from unstuck.kube.resources import ENDPOINT_SLICE, MUTATING_WEBHOOKS, SERVICE, VALIDATING_WEBHOOKS, Resource
from unstuck.text import excerpt, kubectl, kubectl_patch, some_of

_STARTING_A_POD = frozenset({"*", "*/*", "pods", "pods/*", "pods/binding"})


class DeadWebhookSettings(CheckSettings):
    after: Duration = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class Webhook:
    name: str
    namespace: str  # that of its Service
    service: str
    blocks: str
    pods_at_home: Json | None  # the selector of the pods that it keeps from starting in that namespace, if any


@dataclass(frozen=True, slots=True)
class FailClosed(Record):
    webhooks: tuple[Webhook, ...]

    @property
    def scopes(self) -> tuple[str, ...]:
        return tuple({one.namespace for one in self.webhooks})


def _blocks(webhook: Json) -> str:
    def in_words(rule: Json) -> str:
        groups = [group for group in rule["apiGroups"] if group not in ("", "*")]
        what = "every resource" if {"*", "*/*"} & set(rule["resources"]) else some_of(rule["resources"])
        how = "every write" if "*" in rule["operations"] else ", ".join(rule["operations"])
        return f"{how} of {what}" + (f" ({some_of(groups)})" if groups else "")

    namespaces, objects = (selectors.as_text(map_at(webhook, key)) for key in ("namespaceSelector", "objectSelector"))
    limits = [f"in namespaces with {namespaces}"] * bool(namespaces) + [f"for objects with {objects}"] * bool(objects)
    limits += ["if its matchConditions hold"] * bool(webhook.get("matchConditions"))
    return excerpt(", ".join((f"{webhook['name']} blocks {' and '.join(map(in_words, webhook['rules']))}", *limits)))


def _pods_at_home(webhook: Json, namespace: str) -> Json | None:
    """Of the namespace's labels only its name is known, so a webhook that namespaces opt in to is taken to spare it."""
    on_pods = any(
        {"", "*"} & set(rule["apiGroups"])
        and {"CREATE", "*"} & set(rule["operations"])
        and _STARTING_A_POD & set(rule["resources"])
        and rule.get("scope") != "Cluster"
        for rule in webhook["rules"]
    )
    at_home = selectors.selects(map_at(webhook, "namespaceSelector"), {"kubernetes.io/metadata.name": namespace})
    return map_at(webhook, "objectSelector") if on_pods and at_home else None


def _fail_closed(raw: Json) -> FailClosed | None:
    webhooks = tuple(
        Webhook(
            one["name"], service["namespace"], service["name"], _blocks(one), _pods_at_home(one, service["namespace"])
        )
        for one in maps_at(raw, "webhooks")
        if (service := map_at(one, "clientConfig", "service")) and one.get("rules")
        if one.get("failurePolicy") != "Ignore"
    )
    return FailClosed(*identity(raw), webhooks) if webhooks else None


@dataclass(frozen=True, slots=True)
class WebhookService(Record):
    external: bool  # it is only a DNS name, and has no endpoints
    selector: str


def _service(raw: Json) -> WebhookService:
    selector = sys.intern(selectors.as_text({"matchLabels": map_at(raw, "spec", "selector")}))
    return WebhookService(*identity(raw), text_at(raw, "spec", "type") == "ExternalName", selector)


@dataclass(frozen=True, slots=True)
class Slice(Record):
    service: str
    unready_since: float | None  # None if an endpoint is ready


def _slice(raw: Json) -> Slice:
    who, since = identity(raw), None
    if all(dig(one, "conditions", "ready") is False for one in maps_at(raw, "endpoints")):
        # The controller does not always set this annotation, as when a pod is deleted. It is always a manager.
        written = [one.get("time") for one in entries_of(raw)]
        triggered = annotations_of(raw).get("endpoints.kubernetes.io/last-change-trigger-time")
        since = max(parse_time(one) or who[4] for one in (*written, triggered))
    return Slice(*who, labels_of(raw).get("kubernetes.io/service-name", ""), since)


CONFIGURATIONS = tuple(Input(one, _fail_closed, Reach.CLUSTER) for one in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS))
SERVICES = Input(SERVICE, _service)
SLICES = Input(ENDPOINT_SLICE, _slice)


def find(view: View, settings: DeadWebhookSettings, now: float) -> Iterator[Finding]:
    for source in CONFIGURATIONS:
        for configuration in view[source]:
            blocked: defaultdict[str, list[Webhook]] = defaultdict(list)
            for webhook in configuration.webhooks:
                if webhook.namespace == view.namespace:
                    blocked[webhook.service].append(webhook)
            for service, webhooks in blocked.items():
                yield from _if_dead(configuration, source.resource, service, webhooks, view, settings.after)


def _on_their_own_pods(webhooks: list[Webhook], service: WebhookService) -> list[str]:
    """Those that may block the very pods that would serve them, going by the labels that the Service selects."""
    if not service.selector:
        return []
    labels = dict(term.split("=") for term in service.selector.split(","))
    return [
        one.name for one in webhooks if one.pods_at_home is not None and selectors.selects(one.pods_at_home, labels)
    ]


def _if_dead(
    configuration: FailClosed, resource: Resource, name: str, webhooks: list[Webhook], view: View, after: float
) -> Iterator[Finding]:
    target, service, title = configuration.ref(resource), view.named(SERVICES, name), f"{view.namespace}/{name}"
    found = partial(Finding, target, configuration.mode, detail=title)
    blocks = "; ".join(one.blocks for one in webhooks)
    if not service:
        delete = kubectl("", "delete", resource.kind.lower(), configuration.name)
        remedy = f"install its application again or, if that was removed for good: {delete}"
        not_before = once_older_than(after, configuration.created)
        yield found(
            "service-missing", f"the Service {title} does not exist, so {blocks}", None, remedy, not_before=not_before
        )
        return
    unready = [one.unready_since for one in view[SLICES] if one.service == name]
    if not service.external and None not in unready:
        pods = ("get", "pods", "-l", service.selector) if service.selector else ("describe", "service", name)
        since = max(configuration.created, service.created, *filter(None, unready))
        evidence = f"the Service {title} has no ready endpoint, so {blocks}"
        remedy = f"see why none is ready: {kubectl(view.namespace, *pods)}"
        if circular := _on_their_own_pods(webhooks, service):
            # No webhook is called for a write to a webhook configuration.
            patch = {"webhooks": [{"name": one, "failurePolicy": "Ignore"} for one in circular]}
            evidence += "; that may include its own pods, which then never come back"
            remedy += (
                "; if they are missing or get no Node, let requests pass unchecked, and set Fail again once one is "
                f"ready: {kubectl_patch('', resource.kind.lower(), configuration.name, patch)}"
            )
        yield found("no-endpoints", evidence, since, remedy)


CHECK = Check(
    id="dead-webhook",
    settings=DeadWebhookSettings,
    examines=CONFIGURATIONS,
    also_reads=(SERVICES, SLICES),
    find=find,
    finds="a webhook that fails closed, and whose Service is missing or has no ready endpoint",
    after_counts_from="the last change of its endpoints",
    position=140,
)
