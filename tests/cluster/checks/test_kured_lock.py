"""The check `kured-lock`."""

import pytest

from tests.cluster.checks.expectations import judge
from tests.support.objects import KURED, kured

NO_LOCK = {"metadata": {"annotations": {KURED: None}}}
GONE_NODE = {"nodeID": "node-gone", "metadata": {"unschedulable": False}}
CASES = {
    # The object under test comes first, and then the objects around it.
    "node-replaced": ([kured(GONE_NODE)], "fixed", NO_LOCK),
    "node-alive": ([kured({"nodeID": "node-a"})], "ignored"),
    "locked-by-hand": ([kured({"nodeID": "manual"})], "ignored"),
    "lock-that-expires": ([kured(GONE_NODE | {"TTL": 10**12})], "ignored"),
    "shared-lock": (
        [kured({"maxOwners": 2, "locks": [GONE_NODE, {"nodeID": "node-a"}]})],
        "fixed",
        {"metadata": {"annotations": {KURED: '{"maxOwners":2,"locks":[{"nodeID":"node-a"}]}'}}},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_only_the_lock_of_a_node_that_is_gone_is_released(space, case):
    objects, *expected = CASES[case]
    space.create(*objects)
    judge(space, objects[0], *expected)
