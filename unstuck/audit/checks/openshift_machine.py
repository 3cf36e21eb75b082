"""OpenShift Machines that are stuck while they are provisioned or deleted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from unstuck.audit import drains
from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, Right
from unstuck.audit.findings import Finding, Fix, Patch
from unstuck.audit.inputs.cluster import NODES
from unstuck.audit.machine_errors import MachineSettings, failure_text, hands_off, incurable
from unstuck.audit.moments import last_write_to
from unstuck.config.settings import MINUTE, Duration, ModeWord
from unstuck.formats.annotations import Mode
from unstuck.kube.objects import Json, condition_of, dig, is_deleting, labels_of, map_at, maps_at, text_at
from unstuck.kube.resources import OPENSHIFT_MACHINE
from unstuck.text import excerpt, kubectl

_ROLE_LABELS = ("machine.openshift.io/cluster-api-machine-role", "machine.openshift.io/cluster-api-machine-type")
_INSTANCE_SIGNS = (
    ("spec", "providerID"),
    ("status", "nodeRef"),
    ("status", "addresses"),
    *(("status", "providerStatus", key) for key in ("instanceId", "vmId", "taskRef")),
)


class OpenshiftMachineSettings(MachineSettings):
    mode: ModeWord = Mode.FIX
    after: Duration = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class OpenshiftMachineState(Record):
    phase: str
    node: str
    errors: tuple[str, ...]
    spec_written: float
    deletion_waits_for: str
    draining: str  # the provider's id of its instance, while its Node is being drained
    never_fix: str  # why it must not be fixed, if there is a reason


def _machine(raw: Json) -> OpenshiftMachineState:
    conditions = maps_at(raw, "status", "providerStatus", "conditions")
    # Older providers report a failure with status True, and say so only in the reason.
    failures = [one for one in conditions if one.get("status") != "True" or text_at(one, "reason").endswith("Failed")]
    if (exists := condition_of(raw, "InstanceExists")).get("status") == "Unknown":
        failures.append(exists)
    errors = (
        text_at(raw, "status", "errorMessage"),
        *(text_at(one, "message") or failure_text(one) for one in failures),
    )
    return OpenshiftMachineState(
        *identity(raw),
        phase=text_at(raw, "status", "phase"),
        node=text_at(raw, "status", "nodeRef", "name"),
        errors=tuple(filter(None, errors)),
        spec_written=last_write_to(raw, "spec"),
        deletion_waits_for=_deletion_waits_for(raw),
        draining=text_at(raw, "spec", "providerID") if _is_draining(raw) else "",
        never_fix=_never_fix(raw),
    )


def _is_draining(raw: Json) -> bool:
    is_drained = condition_of(raw, "Drained").get("status") == "True"
    return is_deleting(raw) and not is_drained and not dig(raw, "spec", "lifecycleHooks", "preDrain")


def _deletion_waits_for(raw: Json) -> str:
    def hooks(stage: str) -> str:
        names = [
            f"{text_at(hook, 'name')} (owner {text_at(hook, 'owner')})"
            for hook in maps_at(raw, "spec", "lifecycleHooks", stage)
        ]
        return f"the {stage} hook {', '.join(names)}" if names else ""

    drained = condition_of(raw, "Drained")
    drain = f"the drain: {failure_text(drained)}" if drained.get("status") == "False" else ""
    return hooks("preDrain") or drain or hooks("preTerminate") or "the drain or the provider"


def _never_fix(raw: Json) -> str:
    labels = labels_of(raw)
    if (
        any(labels.get(key) in ("master", "control-plane") for key in _ROLE_LABELS)
        or "cluster.x-k8s.io/control-plane" in labels
    ):
        return "it is a control-plane Machine"
    if any(map_at(raw, side).get("authoritativeAPI") in ("ClusterAPI", "Migrating") for side in ("spec", "status")):
        return "Cluster API is in charge of it"
    if any(dig(raw, *sign) for sign in _INSTANCE_SIGNS):
        return "an instance may exist"
    return hands_off(raw, maps_at(raw, "status", "conditions"))


MACHINES = Input(OPENSHIFT_MACHINE, _machine, custom=True)


def find(view: View, settings: OpenshiftMachineSettings, now: float) -> Iterator[Finding]:
    for machine in view[MACHINES]:
        remedy = f"look at it: {kubectl(machine.namespace, 'describe', OPENSHIFT_MACHINE.full_name, machine.name)}"
        found = partial(Finding, machine.ref(OPENSHIFT_MACHINE), machine.mode, remedy=remedy)
        if machine.phase == "Deleting" or machine.deleted:
            waits = found("deleting", f"its deletion waits for {excerpt(machine.deletion_waits_for)}", machine.deleted)
            yield drains.with_cause(waits, machine.node, machine.draining)
        elif machine.phase in ("Provisioning", ""):
            yield _provisioning(machine, settings, found)
        elif machine.phase == "Provisioned" and not machine.node:
            yield found("no-node", "its instance exists, but no Node has joined", machine.created)
        elif machine.phase == "Running" and machine.node and not view.named(NODES, machine.node):
            yield found("node-gone", f"it is Running, but its Node {machine.node} no longer exists", None)


def _provisioning(
    machine: OpenshiftMachineState, settings: OpenshiftMachineSettings, found: "partial[Finding]"
) -> Finding:
    error = incurable(machine.errors, settings.incurable)
    state = "it is still Provisioning" if machine.phase else "it has no phase"
    said = f": {excerpt(error or machine.errors[0])}" if machine.errors else ", and reports no error"
    if not (error and machine.phase):
        return found("provisioning" if machine.phase else "no-phase", state + said, machine.created)
    if machine.never_fix:
        return found("incurable", f"{state}{said}; it is left alone because {machine.never_fix}", machine.created)
    target = machine.ref(OPENSHIFT_MACHINE)
    # The annotation comes first, because a later write to the object could put back the status that was read with it.
    writes = (
        Patch(target, {"metadata": {"annotations": {"machine.openshift.io/instance-state": "Unknown"}}}),
        Patch(
            target,
            {"status": {"phase": "Failed", "errorReason": "InvalidConfiguration", "errorMessage": error}},
            "status",
        ),
    )
    evidence = f"it is still Provisioning with no instance, and its spec is malformed{said}"
    return found("incurable", evidence, machine.spec_written, remedy="", fix=Fix("set its phase to Failed", writes))


CHECK = Check(
    id="openshift-machine",
    settings=OpenshiftMachineSettings,
    examines=(MACHINES,),
    also_reads=(NODES,),
    find=find,
    rights_to_follow_up=drains.RIGHTS,
    rights_to_fix=(Right(OPENSHIFT_MACHINE, ("get", "patch")), Right(OPENSHIFT_MACHINE, ("patch",), "status")),
    finds="an OpenShift Machine that does not come up or go away",
    after_counts_from="the creation or the deletion; for the fix, the last write to its spec",
    fix="set its phase to `Failed`",
    position=90,
)
