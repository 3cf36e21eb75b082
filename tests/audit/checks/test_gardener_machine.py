"""The check `gardener-machine`."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.objects import obj
from unstuck.kube.resources import GARDENER_CLASS, GARDENER_MACHINE

CHECK, CRDS = "gardener-machine", (GARDENER_MACHINE, GARDENER_CLASS)
CLASS = obj(GARDENER_CLASS.api_version, "MachineClass", "workers", providerSpec={})
FAILED = {"type": "Create", "state": "Failed", "errorCode": "ResourceExhausted", "description": "no capacity"}


def machine(phase, machine_class="workers"):
    status = {"status": {"currentStatus": {"phase": phase}, "lastOperation": FAILED}} if phase else {}
    spec = {"class": {"kind": "MachineClass", "name": machine_class}}
    metadata = {"finalizers": ["machine.sapcloud.io/machine-controller-manager"]}
    return obj(GARDENER_MACHINE.api_version, "Machine", "worker-a", metadata=metadata, spec=spec, **status)


@pytest.mark.parametrize(
    ("made", "deleted", "reason", "says"),
    [
        (machine("Pending"), False, "pending", "no capacity"),
        (machine("CrashLoopBackOff"), False, "crash-loop", "ResourceExhausted"),
        (machine("Running"), True, "terminating", "no capacity"),
        (machine("", "gone"), False, "class-missing", 'MachineClass "gone" does not exist'),
        (machine("Running", "gone"), True, "class-missing", "it is Terminating"),
    ],
)
def test_it_is_reported_with_its_last_operation_or_its_missing_class(space, stage, made, deleted, reason, says):
    space.create(CLASS)
    stage(made, space.name)
    if deleted:
        space.api.delete(GARDENER_MACHINE, space.name, "worker-a")
    assert "worker" in run_remedy(space, the_finding(space, CHECK, "worker-a", reason, says))


@pytest.mark.parametrize("phase", ["Running", "Available", "InPlaceUpdating"])
def test_one_that_works_is_left_alone(space, stage, phase):
    space.create(CLASS)
    stage(machine(phase), space.name)
    assert not findings(space, CHECK)
