"""The custom resources that want a PVC even while they have no pod and no StatefulSet."""

from collections.abc import Iterator
from typing import Any

from unstuck.audit.cache import Input, Record, identity
from unstuck.audit.inputs.workloads import StatefulSet, Workload
from unstuck.kube import resources
from unstuck.kube.objects import Json, dig, text_at
from unstuck.kube.statefulset import templates_by_name


def _claims_under(value: Any) -> Iterator[str]:
    """KubeVirt names PVCs in many places: as disks, in hotplug requests, for memory dumps, and as sources to clone."""
    if isinstance(value, dict):
        names = (text_at(value, "claimName"), text_at(value, "dataVolume", "name"), text_at(value, "pvc", "name"))
        yield from filter(None, names)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _claims_under(item)


def _virtual_machine(raw: Json) -> Workload:
    return Workload(*identity(raw), tuple(_claims_under([raw.get("spec"), raw.get("status")])))


def _kruise_set(raw: Json) -> StatefulSet:
    claims = tuple(_claims_under(dig(raw, "spec", "template", "spec", "volumes")))
    return StatefulSet(*identity(raw), claims, tuple(templates_by_name(raw)), pending="")


def _names_of(resource: resources.Resource) -> Input[Record]:
    return Input(resource, lambda raw: Record(*identity(raw)), metadata_only=True, custom=True)


VIRTUAL_MACHINES = Input(resources.VIRTUAL_MACHINE, _virtual_machine, custom=True)
KRUISE_SETS = Input(resources.KRUISE_STATEFUL_SET, _kruise_set, custom=True, older=resources.OLD_KRUISE_STATEFUL_SET)
# By the label `app.kubernetes.io/name` that the Prometheus Operator gives their PVCs.
MONITORS = {"prometheus": _names_of(resources.PROMETHEUS), "alertmanager": _names_of(resources.ALERTMANAGER)}
