"""Moves that cannot be made, and others who act in the middle of one."""

import pytest

from tests.support.crashes import Life, live_through
from tests.support.moves import (
    MOVE,
    all_volumes,
    assert_nothing_left,
    hold_first,
    keeping_promises,
    leftovers,
    renamed,
    set_aside,
    signing,
    smaller,
    steer,
    volumes_of,
    wait_for_phase,
    wait_until_held,
)
from tests.support.objects import obj
from tests.support.sets import DELETING, claim
from unstuck.changes.statefulsets.rules import differences
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.stand_in import NODE_NAME
from unstuck.formats import annotations
from unstuck.kube.objects import dig, is_deleting, uid_of
from unstuck.kube.resources import CLAIM, NAMESPACE, NODE, POD, QUOTA, STATEFUL_SET, STORAGE_CLASS, Ref


def mounting(name, claim_name):
    volumes = [{"name": "it", "persistentVolumeClaim": {"claimName": claim_name}}]
    return obj("v1", POD.kind, name, spec={"containers": [{"name": "it", "image": "it"}], "volumes": volumes})


def remove_finalizers(space, pod):
    space.api.patch(POD, space.name, pod, {"metadata": {"finalizers": None}})


def wait_for_successor(space, name, uid):
    def runs():
        pod = space.api.get(POD, space.name, name)
        return uid_of(pod) != uid and dig(pod, "status", "phase") == "Running"

    wait_for(runs, f"another {name} to run")


@pytest.fixture
def unserved_class(space):
    made = space.api.create(
        obj(STORAGE_CLASS.api_version, STORAGE_CLASS.kind, space.name, provisioner="example.com/none")
    )
    yield space.name
    space.api.delete(STORAGE_CLASS, "", made["metadata"]["name"])


def test_what_cannot_succeed_fails_before_the_set_or_any_pod_is_touched(space, plant, unserved_class):
    plant.run({"timings": {"retry": "1s", "moverStart": "4s"}}, mover={"image": "broken:1"})
    uid, pods, old = uid_of(space.start(signing())), space.pods(), volumes_of(space)

    def assert_fails(manifest, cause):
        space.accept("move-data")
        space.apply(manifest)
        shown = space.unstuck("status", "-n", space.name, "--wait")
        assert shown.exit_code == 1 and cause in shown.stdout and space.event("ChangeFailed", cause)
        assert_nothing_left(space)
        assert (uid_of(space.live()), space.pending(), space.pods(), volumes_of(space)) == (uid, None, pods, old)

    assert_fails(renamed(storage_class="missing"), 'the storage class "missing" does not exist')
    assert_fails(smaller(), 'cannot start: ImagePullBackOff: Back-off pulling image "broken:1"')
    # It is the same for a volume that only another node can reach.
    assert_fails(signing(claim(storageClassName=unserved_class)), "the mover of db-0 has not started")
    space.create(obj("v1", QUOTA.kind, "claims", spec={"hard": {"requests.storage": "2560Mi"}}))
    wait_for(
        lambda: dig(space.api.get(QUOTA, space.name, "claims"), "status", "used", "requests.storage") == "2Gi",
        "the quota",
    )
    assert_fails(smaller(), "the new claim for data-db-1 cannot be created")


def test_with_moves_switched_off_none_is_offered_and_the_auditor_lacks_their_rights(space, plant):
    plant.run({"statefulsets": {"moveData": False}, "objects": ["jobs", "services"]})
    space.start(signing())
    assert "move-data" not in space.apply(smaller(), check=False).stderr
    assert "statefulsets.moveData is false" in space.apply(smaller(annotations=MOVE), check=False).stderr
    for right in (("create", "pods"), ("create", "pvc"), ("patch", "pv")):
        asked = space.kubectl(
            "auth", "can-i", *right, "--as=system:serviceaccount:kube-unstuck:kube-unstuck", check=False
        )
        assert asked.stdout.strip() == "no"


@pytest.mark.usefixtures("running")
class TestWithAnAuditor:
    def test_another_pod_on_a_claim_and_a_taken_name_are_refused(self, space):
        space.start(signing())
        space.create(mounting("backup", "data-db-1"))
        space.bound(obj("v1", CLAIM.kind, "store-db-0", spec=claim()["spec"]))
        refusal = space.apply(renamed(annotations=MOVE), check=False).stderr
        assert "the pod backup mounts the claim data-db-1 too" in refusal and "store-db-0 exists already" in refusal

    def test_a_copy_that_another_pod_has_mounted_is_gone_through_again_once_that_pod_has_left(self, space):
        space.start(signing(replicas=1))
        with keeping_promises(space):
            hold_first(space, smaller(annotations=MOVE, replicas=1))
            (staging,) = volumes_of(space).keys() - {"data-db-0"}
            space.create(mounting("curious", staging))
            steer(space, "data-db-0", None)
            space.event("ReplicaReleased", "the pod curious has mounted one of its claims")
            space.event("ChangeBlocked", f"the pod curious mounts the claim {staging}")
            space.api.delete(POD, space.name, "curious")
        assert len(set_aside(space)) == 1

    def test_a_requester_who_may_not_create_pods_is_refused(self, space):
        space.start(signing())
        user = space.user("deployer", ("apps", "statefulsets", "*"), ("", "persistentvolumeclaims", "*"))
        refusal = space.apply(smaller(annotations=MOVE), f"--kubeconfig={user}", check=False).stderr
        assert "create pods" in refusal and "persistentvolumes" not in refusal

    def test_a_failure_at_the_second_replica_leaves_both_running_and_says_how_to_go_on(self, space):
        space.start(signing())
        old = volumes_of(space)
        steer(space, "data-db-1", "fail:finish")
        with keeping_promises(space):
            space.apply(smaller(annotations=MOVE))
        assert set_aside(space) == {old["data-db-0"]} and volumes_of(space)["data-db-1"] == old["data-db-1"]
        assert space.event("ChangeFailed", "Only db-0 moved", f"unstuck move -n {space.name} db")

    def test_a_replica_whose_hold_is_lost_is_copied_again(self, space):
        space.start(signing())
        with keeping_promises(space):
            held = hold_first(space)
            remove_finalizers(space, "db-0")
            wait_for_successor(space, "db-0", uid_of(held))
            space.event("ReplicaReleased", "something else has released its pod")
            steer(space, "data-db-0", None)
        assert len(set_aside(space)) == 2

    def test_a_held_replica_is_released_when_another_loses_its_pod(self, space):
        space.start(signing())
        with keeping_promises(space, most_down=2):
            hold_first(space)
            space.api.delete(POD, space.name, "db-1")
            space.event("ReplicaReleased", "db-1 has no pod")
            steer(space, "data-db-0", None)

    def test_a_set_that_is_down_for_a_full_disk_can_still_be_moved(self, space):
        space.start(signing(claim(storageClassName="fixed"), podManagementPolicy="Parallel"))
        for name in space.pods():
            space.api.patch(POD, space.name, name, {"status": {"startTime": "2020-01-01T00:00:00Z"}}, "status")
            space.set_ready(name, False)
        with keeping_promises(space, most_down=2):
            space.apply(
                signing(claim(size="2Gi", storageClassName="fixed"), podManagementPolicy="Parallel", annotations=MOVE)
            )
        assert len(set_aside(space)) == 2

    def test_a_newer_change_takes_an_unfinished_move_along(self, space):
        space.start(signing())
        labelled = signing(claim(size="512Mi", labels={"tier": "gold"}, storageClassName="fixed"))
        with keeping_promises(space):
            hold_first(space)
            space.apply(labelled)
            space.event("ReplicaReleased", "a newer change")
            steer(space, "data-db-0", None)
        assert len(set_aside(space)) == 2 and not differences.between(space.live(), labelled)

    def test_a_replica_that_is_scaled_away_with_its_claim_is_not_moved(self, space):
        policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
        space.start(signing(**policy))
        steer(space, "data-db-1", "wait:finish")
        space.apply(smaller(annotations=MOVE, **policy))
        wait_until_held(space, "db-1")
        space.api.patch(STATEFUL_SET, space.name, "db", {"spec": {"replicas": 1}}, "scale")
        space.settle()
        assert_nothing_left(space)
        wait_for(lambda: list(volumes_of(space)) == ["data-db-0"], "the claim to go with its replica")

    @pytest.mark.parametrize("policy", [{}, DELETING])
    def test_a_set_that_is_deleted_during_a_hold_leaves_no_finalizer(self, space, policy):
        space.start(signing(**policy))
        old = volumes_of(space)
        hold_first(space, smaller(annotations=MOVE, **policy))
        space.api.delete(STATEFUL_SET, space.name, "db")
        space.event("ChangeDropped", "somebody else deleted the set")
        wait_for(lambda: (space.pods(), volumes_of(space)) == ({}, {} if policy else old), "the pods to go")
        assert_nothing_left(space)

    def test_a_namespace_that_is_deleted_during_a_rename_is_not_kept_by_it(self, space):
        space.start(signing())
        space.set_ready("db-1", False)
        space.apply(renamed(annotations=MOVE))
        wait_for_phase(space, "db-0", "stop")
        space.api.delete(NAMESPACE, "", space.name)
        wait_for(lambda: not volumes_of(space) and not space.journal(), "the claims to go")

    def test_a_reserved_name_that_somebody_deletes_never_becomes_an_empty_claim(self, space):
        space.start(signing())
        old = volumes_of(space)
        with keeping_promises(space, most_down=2):
            space.set_ready("db-1", False)
            space.apply(renamed(annotations=MOVE))
            wait_for_phase(space, "db-0", "stop")
            for name in ("store-db-0", "store-db-1"):
                space.api.delete(CLAIM, space.name, name)
            space.set_ready("db-1", True)
        assert set(volumes_of(space).values()) == set(old.values())

    def test_the_new_volumes_of_a_cancelled_move_go_even_in_a_class_that_retains(self, space):
        space.start(signing())
        steer(space, "data-db-0", "wait:copy")
        space.apply(smaller(annotations=MOVE))
        wait_for_phase(space, "db-0", "copy")
        for volume in all_volumes(space):
            if volume["spec"]["storageClassName"] == "fixed":
                space.kubectl(
                    "patch", "pv", volume["metadata"]["name"], '-p={"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'
                )
        space.start(signing())
        wait_for(lambda: len(all_volumes(space)) == 2, "the new volumes to be deleted")


class TestBetweenTwoRequests:
    @pytest.fixture
    def until(self, space, plant):
        """Takes the move as far as a write of a step, or with no step to its end."""
        plant.run(auditor=False).pause()
        space.start(signing())

        def live(*moment):
            life = space.api.call(live_through(space.api, Ref(STATEFUL_SET, space.name, "db"), Life(*moment)))
            assert life.crashed == bool(moment)

        return live

    def closing(self, space, until):
        """Up to the last write before the old claim is deleted."""
        space.apply(smaller(annotations=MOVE))
        until("swap", 1)
        while annotations.MOVE not in space.api.get(CLAIM, space.name, "data-db-0")["metadata"]["finalizers"]:
            until("*", 1)

    @pytest.mark.parametrize("too_late", [False, True])
    def test_a_replica_that_runs_again_during_the_swap_never_gets_the_stale_copy(self, space, until, too_late):
        """If it is `too_late`, the auditor has looked at the hold just before, and its delete of the claim lands."""
        old = volumes_of(space)
        with keeping_promises(space):
            self.closing(space, until)
            held = space.pods()["db-0"]
            remove_finalizers(space, "db-0")
            wait_for_successor(space, "db-0", held)
            if too_late:
                space.api.delete(CLAIM, space.name, "data-db-0")
            until()
        assert (volumes_of(space) == old) == too_late

    def test_a_hold_that_is_lost_after_the_claim_was_deleted_starts_no_pod(self, space, until):
        with keeping_promises(space):
            self.closing(space, until)
            until("*", 2)
            assert is_deleting(space.api.get(CLAIM, space.name, "data-db-0"))
            remove_finalizers(space, "db-0")
            until()
        assert len(set_aside(space)) == 2

    def test_the_claim_checks_leave_a_volume_alone_that_is_about_to_be_set_aside(self, space, until):
        self.closing(space, until)
        eager = {"mode": "fix", "after": "0s"}
        config = {
            "checks": {
                "orphaned-claim": eager | {"keepFor": "0s"},
                "unused-claim": {"after": "0s"},
                "released-volume": {"after": "0s"},
            }
        }
        assert space.audit("--fix", config=config)["findings"] == [] and len(set_aside(space)) == 1
        until()

    def test_a_pod_on_a_node_that_is_not_ready_is_not_believed_to_have_stopped(self, space, plant, until):
        def set_node(ready):
            space.api.patch(
                NODE, "", NODE_NAME, {"status": {"conditions": [{"type": "Ready", "status": ready}]}}, "status"
            )

        old = volumes_of(space)
        with keeping_promises(space):
            space.apply(smaller(annotations=MOVE))
            until("hold", 1)
            while not is_deleting(space.api.get(POD, space.name, "db-0")):
                until("*", 1)
            set_node("Unknown")
            try:
                plant.start_auditor()
                space.event("ChangeWaiting", f"the Node {NODE_NAME}, on which db-0 runs, is not ready")
                assert old.items() <= volumes_of(space).items()
                assert not [one for one in leftovers(space) if one.startswith("db-0 ")]
            finally:
                set_node("True")
        assert len(set_aside(space)) == 2
