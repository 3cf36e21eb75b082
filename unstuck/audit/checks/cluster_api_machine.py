"""Cluster API Machines that stay too long in a phase that should pass.

Cluster API works out a Machine's phase from its other fields, so writing the phase would change nothing. The fix
instead asks for remediation through an annotation, on which a MachineHealthCheck acts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from unstuck.audit import drains
from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, Right
from unstuck.audit.findings import Finding, Fix, Patch
from unstuck.audit.machine_errors import MachineSettings, failure_text, hands_off, incurable
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.objects import Json, annotations_of, dig, labels_of, map_at, maps_at, parse_time, text_at
from unstuck.kube.resources import CLUSTER_API_MACHINE, OLD_CLUSTER_API_MACHINE, Resource
from unstuck.text import excerpt, kubectl

_REMEDIATE = "cluster.x-k8s.io/remediate-machine"
_COMING_UP = ("Pending", "Provisioning", "Provisioned")
_STUCK_PHASES = (*_COMING_UP, "Updating", "Deleting", "Failed")
# These conditions block a Machine when they are True. All the others do so when they are not.
_BLOCKING_IF_TRUE = ("Deleting", "Updating", "Paused")
_SUMMARIES = ("Ready", "Available")
_FIRST_CAUSES = (*_BLOCKING_IF_TRUE, "BootstrapConfigReady", "BootstrapReady", "InfrastructureReady")
_NEEDS_HEALTH_CHECK = "a MachineHealthCheck must cover it for it to be replaced"


class ClusterApiMachineSettings(MachineSettings):
    after: Duration = 30 * MINUTE


@dataclass(frozen=True, slots=True)
class ClusterApiMachineState(Record):
    resource: Resource
    phase: str
    phase_since: float | None
    errors: tuple[str, ...]
    never_fix: str  # why it must not be fixed, if there is a reason
    draining: tuple[str, str]  # its Node and the provider's id of that, while it is being drained


def _machine(raw: Json) -> ClusterApiMachineState | None:
    status = map_at(raw, "status")
    phase = "Deleting" if dig(raw, "metadata", "deletionTimestamp") else text_at(status, "phase") or "Pending"
    if phase not in _STUCK_PHASES:
        return None
    # Each API version also carries the conditions of the other one, in a field of its status.
    parts = (status, map_at(status, "v1beta2"), map_at(status, "deprecated", "v1beta1"))
    conditions = [condition for part in parts for condition in maps_at(part, "conditions")]
    blocking = [one for one in conditions if (one.get("status") == "True") == (one.get("type") in _BLOCKING_IF_TRUE)]
    blocking.sort(key=lambda one: (one.get("type") not in _FIRST_CAUSES, one.get("type") in _SUMMARIES))
    errors = [text_at(part, "failureMessage") for part in parts]
    errors += [f"{one.get('type')} is {one.get('status')} ({failure_text(one)})" for one in blocking]
    resource = (
        OLD_CLUSTER_API_MACHINE if raw["apiVersion"] == OLD_CLUSTER_API_MACHINE.api_version else CLUSTER_API_MACHINE
    )
    since = parse_time(status.get("lastUpdated"))
    is_draining = any(one.get("reason") == "DrainingNode" or one.get("type") == "DrainingSucceeded" for one in blocking)
    node = text_at(status, "nodeRef", "name") if is_draining else "", text_at(raw, "spec", "providerID")
    return ClusterApiMachineState(
        *identity(raw), resource, phase, since, tuple(filter(None, errors)), _never_fix(raw, conditions), node
    )


def _never_fix(raw: Json, conditions: list[Json]) -> str:
    if "cluster.x-k8s.io/control-plane" in labels_of(raw):
        return "it is a control-plane Machine"
    if dig(raw, "status", "nodeRef"):
        return "it has a Node"
    if _REMEDIATE in annotations_of(raw):
        return f"it is already marked for remediation; {_NEEDS_HEALTH_CHECK}"
    return hands_off(raw, conditions)


MACHINES = Input(CLUSTER_API_MACHINE, _machine, custom=True, older=OLD_CLUSTER_API_MACHINE)


def find(view: View, settings: ClusterApiMachineSettings, now: float) -> Iterator[Finding]:
    for machine in view[MACHINES]:
        target = machine.ref(machine.resource)
        since = machine.deleted or machine.phase_since or (machine.created if machine.phase in _COMING_UP else None)
        error = incurable(machine.errors, settings.incurable)
        evidence = f"it is {machine.phase}: {excerpt(error or next(iter(machine.errors), 'no condition says why'))}"
        remedy = f"look at it: {kubectl(machine.namespace, 'describe', machine.resource.full_name, machine.name)}"
        found = partial(Finding, target, machine.mode, since=since)
        if not error or machine.phase == "Deleting":
            yield drains.with_cause(found(machine.phase.lower(), evidence, remedy=remedy), *machine.draining)
        elif machine.never_fix:
            yield found("incurable", f"{evidence}; it is left alone because {machine.never_fix}", remedy=remedy)
        else:
            patch = Patch(target, {"metadata": {"annotations": {_REMEDIATE: ""}}})
            yield found(
                "incurable", f"{evidence}; {_NEEDS_HEALTH_CHECK}", fix=Fix("marked it for remediation", (patch,))
            )


CHECK = Check(
    id="cluster-api-machine",
    settings=ClusterApiMachineSettings,
    examines=(MACHINES,),
    find=find,
    rights_to_follow_up=drains.RIGHTS,
    rights_to_fix=(Right(CLUSTER_API_MACHINE, ("get", "patch")),),
    finds="a Cluster API Machine that does not come up or go away",
    after_counts_from="the change of phase",
    fix="mark it for remediation",
    position=100,
)
