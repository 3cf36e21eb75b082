"""The Machines of Gardener's machine-controller-manager that do not come up or go away.

Without its MachineClass a Machine is not reconciled at all, not even to be deleted, and only the controller's log says
so. The controller sets `lastUpdateTime` anew on a retry, so that does not tell how long a Machine has been stuck.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from unstuck.audit import drains
from unstuck.audit.cache import Input, Record, View, identity
from unstuck.audit.check import Check, CheckSettings
from unstuck.audit.findings import Finding
from unstuck.config.settings import MINUTE, Duration
from unstuck.kube.objects import Json, is_deleting, labels_of, map_at, text_at
from unstuck.kube.resources import GARDENER_CLASS, GARDENER_MACHINE
from unstuck.text import excerpt, kubectl, quoted

_REASONS = {"Pending": "pending", "CrashLoopBackOff": "crash-loop", "Terminating": "terminating"}


class GardenerSettings(CheckSettings):
    after: Duration = 30 * MINUTE


@dataclass(frozen=True, slots=True)
class GardenerMachineState(Record):
    phase: str
    operation: str
    machine_class: str
    draining: tuple[str, str]  # its Node and the provider's id of that, while it is being drained


def _machine(raw: Json) -> GardenerMachineState | None:
    phase = "Terminating" if is_deleting(raw) else text_at(raw, "status", "currentStatus", "phase") or "Pending"
    if phase not in _REASONS:
        return None
    last = map_at(raw, "status", "lastOperation")
    state = ", ".join(filter(None, (text_at(last, key) for key in ("type", "state", "errorCode"))))
    operation = excerpt(f"its last operation ({state}) says: {text_at(last, 'description')}", 500)
    machine_class = text_at(raw, "spec", "class", "name")
    # The description of the last operation is all that says which part of a deletion comes next.
    is_draining = is_deleting(raw) and "Initiate node drain" in text_at(last, "description")
    node = labels_of(raw).get("node", "") if is_draining else "", text_at(raw, "spec", "providerID")
    return GardenerMachineState(
        *identity(raw), phase, operation if last else "it has had no operation", machine_class, node
    )


MACHINES = Input(GARDENER_MACHINE, _machine, custom=True)
CLASSES = Input(GARDENER_CLASS, lambda raw: Record(*identity(raw)), metadata_only=True, custom=True)


def find(view: View, settings: GardenerSettings, now: float) -> Iterator[Finding]:
    for machine in view[MACHINES]:
        reason, evidence = _REASONS[machine.phase], f"it is {machine.phase}; {machine.operation}"
        remedy = f"look at it: {kubectl(machine.namespace, 'describe', GARDENER_MACHINE.full_name, machine.name)}"
        if machine.machine_class and not (view.lacks(CLASSES) or view.named(CLASSES, machine.machine_class)):
            reason = "class-missing"
            evidence += f"; its MachineClass {quoted(machine.machine_class)} does not exist, so nothing acts on it"
            remedy = (
                f"create that class again; these exist: {kubectl(machine.namespace, 'get', GARDENER_CLASS.full_name)}"
            )
        since = machine.deleted or machine.created
        found = Finding(machine.ref(GARDENER_MACHINE), machine.mode, reason, evidence, since, remedy)
        yield found if reason == "class-missing" else drains.with_cause(found, *machine.draining)


CHECK = Check(
    id="gardener-machine",
    settings=GardenerSettings,
    examines=(MACHINES,),
    also_reads=(CLASSES,),
    can_lack=(GARDENER_CLASS,),
    find=find,
    rights_to_follow_up=drains.RIGHTS,
    finds="a Gardener Machine that does not come up or go away",
    after_counts_from="the creation or the deletion",
    position=104,
)
