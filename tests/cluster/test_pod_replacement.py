"""Replacing pods: one at a time, and the two dead ends."""

import shlex

import pytest

from tests.support.sets import claim, db
from unstuck.cluster.processes import wait_for
from unstuck_core.kube.resources import POD

pytestmark = pytest.mark.oldest


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
@pytest.mark.parametrize("change", ["add-claim", "service-name", "selector"])
def test_never_more_than_one_pod_is_down(space, running, policy, change):
    shape = {"replicas": 4, "podManagementPolicy": policy, "ordinals": {"start": 2}}
    after = {
        "add-claim": db(claim(), claim("wal"), **shape),
        "service-name": db(serviceName="x", **shape),
        "selector": db(labels={"a": "b"}, **shape),
    }
    space.start(db(**shape))
    pods = space.pods()
    space.accept("restart-pods")
    with space.counting_down_pods() as down:
        space.apply(after[change])
        space.settle()
    assert max(down) == 1 and not pods.items() & space.pods().items()


def test_a_higher_pod_that_is_lost_is_explained_with_the_command_to_go_on(space, running):
    space.start(db(replicas=3))
    space.set_ready("db-2", False)
    pods = space.pods()
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), replicas=3))
    space.event("ChangeBlocked", "db-2 is not available")
    assert space.pods() == pods

    space.api.delete(POD, space.name, "db-2")
    for pod in ("db-0", "db-1"):
        said = space.event("ChangeBlocked", "db-2 is lost", f"delete pod {pod}")
        assert space.pods()[pod] == pods[pod]
        space.cluster.run(*shlex.split(said.partition("go on with: ")[2]))
    space.settle()
    assert len(space.claims()) == 6


def test_after_a_rollback_the_unready_pod_that_the_change_caused_is_deleted(space, running):
    space.start(db(replicas=3))
    pods = space.pods()
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), replicas=3, image="db:broken"))
    space.event("db-0 is not available", "roll it back")
    wait_for(lambda: "pods" in space.unstuck("status", "-n", space.name).stdout, "the status to show the step")

    space.apply(db(replicas=3))
    space.settle()
    assert {name: uid for name, uid in space.pods().items() if name != "db-0"} == {
        "db-1": pods["db-1"],
        "db-2": pods["db-2"],
    }
    assert space.kubectl("diff", manifest=db(replicas=3)).stdout == ""


def test_a_mended_manifest_gets_past_the_pod_that_the_change_broke(space, running):
    space.start(db())
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), image="db:broken"))
    space.event("db-0 is not available")
    with space.counting_down_pods() as down:
        space.apply(db(claim(), claim("wal"), image="db:2"))
        space.settle()
    assert max(down) == 1 and len(space.claims()) == 4
