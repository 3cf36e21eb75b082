"""The check `kured-lock`."""

import json
import time

import pytest

from tests.audit.checks.expectations import judge, run_remedy
from tests.support.objects import KURED, LONG_AGO, kured, kured_holder, node
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import annotations_of, union
from unstuck.kube.resources import NODE

NO_LOCK = {"metadata": {"annotations": {KURED: None}}}
GONE_NODE = {"nodeID": "node-gone", "metadata": {"unschedulable": False}}
CASES = {
    # The object under test comes first, and then the objects around it.
    "node-replaced": ([kured(GONE_NODE)], "fixed", NO_LOCK),
    "node-alive": ([kured({"nodeID": "node-a"})], "ignored"),
    "locked-by-hand": ([kured({"nodeID": "manual"})], "ignored"),
    "locked-under-another-name": ([kured({"nodeID": "freeze", "created": LONG_AGO})], "reported"),
    "entry-of-a-person-that-kured-has-filled-in": (
        [kured({"maxOwners": 2, "locks": [kured_holder("freeze", "0001-01-01T00:00:00Z")]})],
        "reported",
    ),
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


@pytest.mark.parametrize("shared", [False, True])
def test_a_lock_that_kubectl_wrote_is_only_reported_with_a_command_that_frees_it(space, shared):
    lock, others = space.create(kured({"nodeID": "node-a"})), {"maxOwners": 2, "locks": [kured_holder("node-a")]}
    written = union(others, {"locks": [kured_holder("freeze")]}) if shared else kured_holder("freeze")
    space.kubectl("annotate", "daemonset", "kured", "--overwrite", f"{KURED}={json.dumps(written)}")
    run_remedy(space, judge(space, lock, "reported"))
    assert json.loads(annotations_of(space.get(lock)).get(KURED, "null")) == (others if shared else None)


def test_one_look_does_not_release_an_old_lock_whose_node_may_just_have_gone(space):
    judge(space, space.create(kured(kured_holder())), "reported", config={})


def test_the_auditor_counts_from_when_the_node_went(space, plant, stage):
    stage(node("rebooting"))
    lock = space.create(kured(kured_holder("rebooting")))
    plant.run({"checks": {"kured-lock": {"after": "2s"}}}).wait_for_watches()
    went = time.monotonic()
    space.api.delete(NODE, "", "rebooting")
    wait_for(lambda: KURED not in annotations_of(space.get(lock)), "the lock to be released")
    assert time.monotonic() - went >= 2
