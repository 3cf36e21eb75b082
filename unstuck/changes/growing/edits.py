"""What to put into which manifest, so that it says what the claims now have."""

from dataclasses import dataclass

import msgspec

from unstuck.changes.growing.choosing import Origin
from unstuck.kube.objects import Json, controller_of, labels_of, name_of, namespace_of, text_at
from unstuck.kube.resources import CLAIM, DAEMON_SET, DEPLOYMENT, JOB, POD, REPLICA_SET, STATEFUL_SET
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves.inventory import manifests
from unstuck.moves.inventory.listed import Metadata

_BUILT_IN = {one.kind for one in (STATEFUL_SET, DEPLOYMENT, REPLICA_SET, DAEMON_SET, JOB, POD)} | {"CronJob"}
_OPERATORS_FIELDS = {
    "RabbitmqCluster": "spec.persistence.storage",
    "postgresql": "spec.volume.size",
} | dict.fromkeys(
    ("Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"),
    "spec.storage.volumeClaimTemplate.spec.resources.requests.storage",
)


@dataclass(frozen=True)
class ManifestEdit:
    kind: str
    namespace: str
    name: str
    field: str  # empty if it is an owner's, and we do not know where that keeps the size
    value: str
    deployer: str  # such as "the Helm release db"; empty if the object shows none
    until_then: str


def of(origin: Origin, size: str) -> ManifestEdit:
    live, kind, name, field = origin.owner, origin.resource.kind, name_of(origin.owner), origin.path
    if owner := _owner_of(live):
        kind, name = owner
        field = _OPERATORS_FIELDS.get(kind, "")
    is_an_operators = owner is not None and kind not in _BUILT_IN
    return ManifestEdit(
        kind, namespace_of(live), name, field, size, _deployer_of(live), _until_then(origin, is_an_operators)
    )


def _owner_of(live: Json) -> tuple[str, str] | None:
    if owner := controller_of(live):
        return text_at(owner, "kind"), text_at(owner, "name")
    if labels_of(live).get("application") == "spilo":  # Zalando's operator sets no owner
        return "postgresql", labels_of(live).get("cluster-name") or name_of(live)
    return None


def _deployer_of(live: Json) -> str:
    found = manifests.deployer_of(msgspec.convert(live["metadata"], Metadata))
    return f"the {found.tool} {found.kind} {found.name}" if found else ""


def _until_then(origin: Origin, is_an_operators: bool) -> str:
    if origin.resource == CLAIM and is_an_operators:
        return "Until then the operator may report that it cannot shrink the claim."
    if origin.resource == CLAIM:
        return (
            "Until then a deploy with the old size shrinks and moves nothing: kube-unstuck's webhook keeps the new "
            "size, and without it Kubernetes refuses that deploy."
        )
    if origin.name not in templates_by_name(origin.owner):
        return f"Until then each new pod gets {origin.size} again. The edit replaces the pods and these volumes."
    new_replicas = (
        f"Until then a deploy with the old size leaves the claims as they are, but a new replica "
        f"or a move gets volumes of {origin.size}."
    )
    if is_an_operators:
        return new_replicas
    return (
        f"{new_replicas}\nThe edit restarts no pod. Without kube-unstuck's webhook, Kubernetes refuses it until the "
        "StatefulSet has been deleted with --cascade=orphan."
    )
