"""Aggregated APIs that are not available. One is enough to keep every deleted namespace in Terminating."""

from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, Record, View, identity
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding
from unstuck.audit.machine_errors import failure_text
from unstuck.audit.scopes import NO_NAMESPACE, Scope
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.objects import Json, condition_of, parse_time, text_at
from unstuck.kube.resources import API_SERVICE
from unstuck.text import excerpt, kubectl


class DeadApiServiceSettings(CheckSettings):
    after: Duration = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class UnavailableApi(Record):
    group: str
    service_namespace: str
    service: str
    service_missing: bool
    message: str
    since: float | None

    @property
    def scopes(self) -> tuple[Scope, ...]:
        return (self.service_namespace or NO_NAMESPACE,)


def _unavailable_api(raw: Json) -> UnavailableApi | None:
    available = condition_of(raw, "Available")
    if available.get("status") in (None, "True"):
        return None
    return UnavailableApi(
        *identity(raw),
        group=text_at(raw, "spec", "group"),
        service_namespace=text_at(raw, "spec", "service", "namespace"),
        service=text_at(raw, "spec", "service", "name"),
        service_missing=available.get("reason") == "ServiceNotFound",
        message=excerpt(failure_text(available)),
        since=parse_time(available.get("lastTransitionTime")),
    )


UNAVAILABLE_APIS = Input(API_SERVICE, _unavailable_api, Reach.CLUSTER)


def find(view: View, settings: DeadApiServiceSettings, now: float) -> Iterator[Finding]:
    for api in view[UNAVAILABLE_APIS]:
        scaling = ", autoscaling on its metrics" if api.group.endswith("metrics.k8s.io") else ""
        blocks = f"it blocks every request for {api.group}{scaling} and the deletion of any namespace"
        reason, remedy = "unavailable", f"look at it: {kubectl('', 'describe', 'apiservice', api.name)}"
        if api.service_missing:
            delete = kubectl("", "delete", "apiservice", api.name)
            reason, remedy = "service-missing", f"install its server again or, if that was removed for good: {delete}"
        elif api.service:
            remedy = f"look at its server: {kubectl(api.service_namespace, 'describe', 'service', api.service)}"
        evidence = f"it is not available ({api.message}); {blocks}"
        yield Finding(api.ref(API_SERVICE), api.mode, reason, evidence, api.since, remedy)


CHECK = Check(
    id="dead-api-service",
    settings=DeadApiServiceSettings,
    examines=(UNAVAILABLE_APIS,),
    find=find,
    finds="an APIService that is not available",
    after_counts_from="the change of its condition",
    position=150,
)
