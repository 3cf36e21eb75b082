"""A quota comes, a pod is lost or somebody cancels in the middle of a change, and no replica stays down for it."""

import re

import pytest

from tests.support.crashes import Life, live_through
from tests.support.moves import (
    MOVE,
    budget,
    hold_first,
    keeping_promises,
    quota,
    renamed,
    set_aside,
    signing,
    smaller,
    steer,
    volumes_of,
    wait_for_phase,
)
from tests.support.random_run.appliers import argo_cd
from tests.support.sets import claim, db
from tests.support.space import is_up
from tests.support.workloads import ACCEPTED
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import canonical, dig, is_deleting, labels_of, owners_of, uid_of
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, POD, QUOTA, STATEFUL_SET, Ref

WAL = db(claim(), claim("wal"), annotations=ACCEPTED)


def wait_until_back(space, name, uid):
    return wait_for(lambda: is_up(pod := space.api.get(POD, space.name, name)) and uid_of(pod) != uid and pod, name)


@pytest.mark.usefixtures("running")
class TestQuotas:
    @pytest.mark.parametrize(
        "hard", [{"persistentvolumeclaims": "2"}, {"fixed.storageclass.storage.k8s.io/requests.storage": "0"}]
    )
    def test_one_that_comes_while_a_replica_is_held_ends_the_move(self, space, hard):
        space.start(signing())
        old = volumes_of(space)
        with keeping_promises(space):
            hold_first(space)
            quota(space, **hard)
            steer(space, "data-db-0", None)
        assert volumes_of(space) == old and space.event("ChangeFailed", "the ResourceQuota limits has no room")

    def test_a_claim_is_added_only_once_there_is_room_for_it(self, space):
        uid = uid_of(space.start(db()))
        quota(space, persistentvolumeclaims="3")
        space.apply(WAL)
        space.event("ChangeBlocked", "has no room for the claim wal-db-0")
        assert uid_of(space.live()) == uid
        space.api.delete(QUOTA, space.name, "limits")
        space.settle()


class TestAtAnExactWrite:
    @pytest.fixture
    def until(self, space, plant):
        plant.run(auditor=False).pause()
        return lambda *moment: space.api.call(
            live_through(space.api, Ref(STATEFUL_SET, space.name, "db"), Life(*moment))
        )

    def test_a_quota_that_comes_after_the_old_claim_was_deleted_gets_room_from_the_other_new_claims(self, space, until):
        space.start(signing())
        with keeping_promises(space):
            space.apply(smaller(annotations=MOVE))
            until("swap", 1)
            while not is_deleting(space.api.get(CLAIM, space.name, "data-db-0")):
                until("*", 1)
            quota(space, persistentvolumeclaims="2")
            until()
        assert len(set_aside(space)) == 1 and space.event("ChangeFailed", "Only db-0 moved")

    def test_so_does_a_claim_that_was_pruned_during_the_recreate(self, space, until):
        argo_cd(space, signing())
        space.settle()
        old = volumes_of(space)
        with keeping_promises(space):
            argo_cd(space, smaller(annotations=MOVE))
            until("adopt", 1)
            quota(space, persistentvolumeclaims="2")
            space.api.delete(CLAIM, space.name, "data-db-1")
            until()
        assert volumes_of(space) == old and space.claims().keys() == old.keys()

    def test_a_quota_that_comes_after_the_recreate_leaves_the_pods_running(self, space, plant, until):
        space.start(db())
        pods = space.pods()
        space.apply(WAL)
        until("create", 1)
        quota(space, persistentvolumeclaims="2")
        plant.start_auditor()
        space.event("ChangeBlocked", "has no room for the claim wal-db-0")
        assert space.pods() == pods
        space.api.delete(QUOTA, space.name, "limits")
        space.settle()


@pytest.mark.oldest
@pytest.mark.usefixtures("running")
@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
class TestALostPod:
    def test_it_comes_back_while_a_claim_is_added_and_no_second_pod_goes_down(self, space, policy):
        shape = {"replicas": 4, "podManagementPolicy": policy}
        space.start(db(**shape))
        space.set_ready("db-3", False)
        space.apply(db(claim(), claim("wal"), annotations=ACCEPTED, **shape))
        space.event("ChangeBlocked", "db-3 is not available")
        with space.counting_down_pods() as down:
            space.api.delete(POD, space.name, "db-3")
            space.settle()
        assert max(down) == 1 and space.event("ReplicaCreated", "db-3")

        def alike(name):
            pod = space.api.get(POD, space.name, name)
            pod["spec"]["volumes"].sort(key=lambda volume: volume["name"])  # the controller's order is random
            text = canonical([labels_of(pod), owners_of(pod), pod["spec"]]).replace(name, "db-n")
            return re.sub(r'kube-api-access-\w+|pod-index":"\d', "", text)

        assert alike("db-3") == alike("db-0"), "it differs from a pod that the controller has made"

    def test_it_comes_back_on_its_data_while_a_budget_holds_the_rename(self, space, policy):
        shape = {"replicas": 4, "podManagementPolicy": policy}
        space.start(signing(**shape))
        budget(space, maxUnavailable=0)
        with keeping_promises(space):
            space.apply(renamed(annotations=MOVE, **shape))
            space.event("ChangeWaiting", "a disruption budget")
            pods = space.pods()
            for name in ("db-3", "db-1"):
                space.api.delete(POD, space.name, name)
                wait_until_back(space, name, pods[name])
            assert space.pods()["db-0"] == pods["db-0"]
            space.api.delete(DISRUPTION_BUDGET, space.name, "db")


@pytest.mark.parametrize("templates", [["store"], ["store", "wal"]], ids=["only-the-image", "with-an-added-claim"])
def test_a_manifest_that_is_mended_half_way_through_a_rename_leaves_no_replica_down(space, running, templates):
    space.start(signing())
    space.accept("move-data")
    space.apply(renamed(image="db:broken"))
    wait_for_phase(space, "db-0", "restart")
    wait_for(lambda: dig(space.api.get(POD, space.name, "db-0"), "status", "phase") == "Running", "the broken pod")
    mounts = {name: "/data" if name == "store" else "/wal" for name in templates}
    space.start(signing(*map(claim, templates), mounts=mounts, annotations=ACCEPTED))
    assert volumes_of(space).keys() == {f"{name}-db-{n}" for name in mounts for n in range(2)}


@pytest.mark.usefixtures("running")
class TestCancelling:
    def test_move_cancel_ends_the_auditors_move_and_removing_pending_says_so(self, space):
        space.start(signing())
        old = volumes_of(space)
        with keeping_promises(space):
            hold_first(space)
            said = space.kubectl("annotate", "statefulset", "db", f"{annotations.PENDING}-").stderr
            assert f"unstuck cancel -n {space.name} db" in said
            done = space.unstuck("move", "-n", space.name, "db", "--cancel", kubeconfig=space.admin())
            assert done.exit_code == 0 and "the move was cancelled" in done.stdout
            assert volumes_of(space) == old

    def test_before_the_recreate_it_cancels_the_whole_change(self, space):
        uid = uid_of(space.start(signing()))
        steer(space, "data-db-0", "wait:check")
        with keeping_promises(space):
            space.apply(smaller(annotations=MOVE))
            wait_for(lambda: "db-0-mover" in space.pods(), "the mover")
            assert "before the set was recreated" in space.unstuck("cancel", "-n", space.name, "db").stdout
        assert uid_of(space.live()) == uid

    def test_it_says_that_a_rename_is_taken_back_by_the_old_manifest(self, space):
        space.start(signing())
        space.set_ready("db-1", False)
        space.apply(renamed(annotations=MOVE))
        wait_for_phase(space, "db-0", "stop")
        done = space.unstuck("move", "-n", space.name, "db", "--cancel")
        assert done.exit_code == 2 and "apply the old manifest" in done.stderr
        space.set_ready("db-1", True)
        assert space.unstuck("continue", "-n", space.name, "db").exit_code == 0
        space.settle()
