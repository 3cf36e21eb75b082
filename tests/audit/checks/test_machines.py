"""A rule that no cluster test can stage: OpenShift's default CRD prunes `authoritativeAPI`."""

import pytest

from tests.support.objects import LONG_AGO, machine
from unstuck.audit import evaluation
from unstuck.audit.cache import Cache
from unstuck.audit.checks.openshift_machine import CHECK, MACHINES
from unstuck.config.model import Config

STORED = {"namespace": "machines", "uid": "1", "resourceVersion": "1", "creationTimestamp": LONG_AGO}


@pytest.mark.parametrize("side", ["spec", "status"])
@pytest.mark.parametrize(("api", "fixes"), [("MachineAPI", True), ("ClusterAPI", False), ("Migrating", False)])
def test_a_machine_is_failed_only_while_the_machine_api_is_in_charge(side, api, fixes):
    cache = Cache(evaluation.inputs_of(CHECK, Config()))
    raw = machine(metadata=STORED, **{side: {"authoritativeAPI": api}})
    cache[MACHINES].put(("machines", "worker-a"), MACHINES.compact(raw))
    (finding,), _ = evaluation.run(CHECK, cache, "machines", Config(), 0)
    assert finding.will_fix == fixes
