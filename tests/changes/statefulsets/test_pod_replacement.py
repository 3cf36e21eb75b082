"""Replacing pods: one at a time, and the two dead ends."""

import shlex

import pytest

from tests.support.moves import quota, volumes_of
from tests.support.objects import obj
from tests.support.plant import is_on_set
from tests.support.sets import claim, db, sized
from tests.support.staging import frozen, once, unseen
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import dig, uid_of
from unstuck.kube.resources import POD, QUOTA, VOLUME
from unstuck.kube.statefulset import templates_by_name


def go_on_as_told(space, pod, why=("ChangeBlocked", "db-2 is lost")):
    """Gives the UID that the pod had when the command was offered."""
    said = space.event(*why, f"delete pod {pod}")
    uid = space.pods()[pod]
    space.cluster.run(*shlex.split(said.partition("go on with: ")[2]))
    return uid


@pytest.mark.oldest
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


def test_an_added_claim_waits_for_the_pods_of_a_scale_up(space, running):
    uid = uid_of(space.start(db()))
    space.set_ready("db-1", False)
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), replicas=4))
    space.event("ChangeWaiting", "db-2 has not been created")
    assert uid_of(space.live()) == uid
    space.set_ready("db-1", True)
    space.settle()
    assert len(space.claims()) == 8


def test_an_added_claim_does_not_wait_for_a_first_pod_that_never_starts(space, running):
    space.apply(db(image="db:broken"))
    wait_for(space.pods, "the first pod")
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal")))
    space.settle()
    assert len(space.claims()) == 4


def test_an_added_claim_does_not_wait_for_a_first_pod_that_cannot_be_created(space, running):
    quota = space.create(obj("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    wait_for(lambda: dig(space.get(quota), "status", "hard"), "the quota to count")
    space.apply(db())
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal")))
    wait_for(lambda: (live := space.live()) and "wal" in templates_by_name(live), "the added claim")
    assert space.pods() == {}


@pytest.mark.oldest
@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_after_a_rollback_the_unready_pod_that_the_change_caused_is_deleted(space, running, policy):
    shape = {"replicas": 3, "podManagementPolicy": policy}
    space.start(db(**shape))
    pods = space.pods()
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), image="db:broken", **shape))
    space.event("db-0 is not available", "roll it back")
    wait_for(lambda: "pods" in space.unstuck("status", "-n", space.name).stdout, "the status to show the step")

    space.apply(db(**shape))
    space.settle()
    assert {name: uid for name, uid in space.pods().items() if name != "db-0"} == {
        "db-1": pods["db-1"],
        "db-2": pods["db-2"],
    }
    assert space.kubectl("diff", manifest=db(**shape)).stdout == ""


def test_under_parallel_a_third_manifest_takes_no_second_pod_down(space, running):
    shape = {"replicas": 3, "podManagementPolicy": "Parallel"}
    space.start(db(**shape))
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), image="db:broken", **shape))
    space.event("db-0 is not available")
    space.accept("leave-data")
    with space.counting_down_pods() as down:
        space.apply(db(image="db:2", **shape))
        space.event("db-0 is down, and the new set would take another one down")
        space.apply(db(claim(), claim("wal"), image="db:2", **shape))
        space.settle()
    assert max(down) == 1


def test_a_pod_that_was_down_before_the_change_is_left_with_the_command_to_go_on(space, running):
    space.start(db())
    space.set_ready("db-1", False)
    pods = space.pods()
    space.accept("restart-pods")
    space.apply(db(serviceName="x", image="db:2"))
    assert go_on_as_told(space, "db-1", ("ChangeWaiting", "only once it is ready")) == pods["db-1"]
    assert space.settle()["spec"]["serviceName"] == "x"


def test_a_mended_manifest_gets_past_the_pod_that_the_change_broke(space, running):
    space.start(db())
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), image="db:broken"))
    space.event("db-0 is not available")
    with space.counting_down_pods() as down:
        space.apply(db(claim(), claim("wal"), image="db:2"))
        space.settle()
    assert max(down) == 1 and len(space.claims()) == 4


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_a_higher_pod_that_is_still_starting_is_waited_for_and_blocks_nothing(space, running, policy):
    space.start(db(podManagementPolicy=policy))
    space.accept("restart-pods")
    with frozen(space.cluster.stand_in):
        space.apply(db(replicas=3, podManagementPolicy=policy))
        wait_for(lambda: "db-2" in space.pods(), "the new pod")
        space.apply(db(claim(), claim("wal"), replicas=3, podManagementPolicy=policy))
        assert space.event("the pod db-2").startswith("ChangeWaiting")
    space.settle()
    assert len(space.claims()) == 6


def test_a_set_that_an_apply_creates_with_an_added_claim_while_a_pod_is_missing_takes_no_other_down(space, plant):
    """An admitted change would wait for the missing pod. This manifest comes between our delete and our create."""
    plant.run(relayed=True)
    space.start(db(replicas=3))
    claims = space.claims()

    def lose_a_pod_and_apply():
        space.api.delete(POD, space.name, "db-2", gracePeriodSeconds=0)
        space.apply(db(claim(size="2Gi"), claim("wal"), replicas=3, annotations={annotations.ACCEPT: "restart-pods"}))

    plant.relay.before = once(lambda call: is_on_set(call, "POST"), unseen(plant, lose_a_pod_and_apply))
    with space.counting_down_pods() as down:
        space.apply(sized("2Gi", replicas=3))
        space.settle()
    assert max(down) == 1
    assert claims.items() < space.claims().items() and len(space.claims()) == 6


def test_a_higher_pod_that_is_lost_and_may_not_be_created_is_explained_with_the_command_to_go_on(space, running):
    space.start(db(replicas=3))
    space.set_ready("db-2", False)
    pods = space.pods()
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), replicas=3))
    space.event("ChangeBlocked", "db-2 is not available")
    assert space.pods() == pods

    quota(space, pods="2")
    space.api.delete(POD, space.name, "db-2")
    assert go_on_as_told(space, "db-0", ("db-2 is lost", "exceeded quota")) == pods["db-0"]
    space.api.delete(QUOTA, space.name, "limits")
    space.settle()
    assert len(space.claims()) == 6


@pytest.mark.parametrize("claims", [["data"], ["data", "log"]], ids=["rollback", "another-claim"])
def test_a_lost_pod_that_may_not_be_created_does_not_hold_up_a_newer_change(space, plant, claims):
    plant.run({"statefulsets": {"moveData": False}})
    space.start(db(replicas=3))
    space.set_ready("db-2", False)
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), replicas=3))
    space.event("ChangeBlocked", "db-2 is not available")
    space.api.delete(POD, space.name, "db-2")
    space.event("ChangeBlocked", "db-2 is lost")

    wal = wait_for(lambda: volumes_of(space).get("wal-db-0"), "the added claim to bind")
    space.api.patch(VOLUME, "", wal, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    space.accept("restart-pods,leave-data")
    space.apply(db(*map(claim, claims), replicas=3))
    wait_for(lambda: (live := space.live()) and list(templates_by_name(live)) == claims, "the newer change")
    if "log" in claims:
        go_on_as_told(space, "db-0")
        go_on_as_told(space, "db-1")
    space.settle()
    assert {f"{name}-db-{n}" for name in claims for n in range(3)} <= space.claims().keys()
