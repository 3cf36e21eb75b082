"""Moves where volumes are tied to places, Nodes are closed, and drivers refuse a second mount."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.support.crashes import Life, crash_after_every_write, live_through, not_asked_of_requester
from tests.support.moves import (
    MOVE,
    all_volumes,
    hold_first,
    keeping_promises,
    limit,
    renamed,
    set_aside,
    signing,
    smaller,
    steer,
    volumes_of,
    wait_for_phase,
)
from tests.support.nodes import FAR, NEAR, OLD, cordoned, nodes_of, not_ready, three_nodes
from tests.support.objects import obj
from tests.support.sets import claim
from tests.support.space import is_up
from unstuck.changes.kinds import KINDS
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.formats.annotations import By
from unstuck.kube import topology
from unstuck.kube.claims import selected_node
from unstuck.kube.client import Kube
from unstuck.kube.objects import (
    TEMPLATE,
    claims_named_by,
    condition_of,
    controller_of,
    dig,
    finalizers_of,
    format_time,
    labels_of,
    maps_at,
    uid_of,
    union,
    with_value,
)
from unstuck.kube.resources import CLAIM, NETWORK_POLICY, POD, STATEFUL_SET, VOLUME, Ref
from unstuck.moves.command import choosing
from unstuck.moves.holders.held_pods import is_held

IMPATIENT = {"timings": {"moverStart": "20s"}}


@pytest.fixture(scope="module", autouse=True)
def _three_nodes(cluster):
    with three_nodes(cluster.api):
        yield


@pytest.fixture
def ref(space, plant):
    plant.run(auditor=False).pause()
    return Ref(STATEFUL_SET, space.name, "db")


def of_class(name, replicas=1, pod=None, **more):
    made = signing(claim(storageClassName=name), replicas=replicas, **more)
    return with_value(made, (*TEMPLATE, "spec"), dig(made, *TEMPLATE, "spec") | (pod or {}))


def pod(space, name="db-0"):
    return space.api.get(POD, space.name, name) or {}


def drain(space, *more):
    """The selector leaves other tests' pods alone."""
    for selector in ("kube-unstuck.io/move", *more):
        space.kubectl("drain", OLD, "--ignore-daemonsets", "--timeout=60s", f"--pod-selector={selector}")


def warn(space, resource, one, reason, message, **more):
    about = {"kind": resource.kind, **{key: one["metadata"][key] for key in ("namespace", "name", "uid")}}
    event = {"involvedObject": about, "type": "Warning", "reason": reason, "message": message}
    space.create(obj("v1", "Event", reason.lower(), **event, **more))


def copying(space, manifest):
    steer(space, "data-db-0", "wait:copy")
    space.apply(manifest)
    wait_for_phase(space, "db-0", "copy")
    wait_for(lambda: dig(pod(space, "db-0-mover"), "status", "phase") == "Running", "the mover to run")


@pytest.mark.parametrize("storage_class", ["far", "far-at-once"])
def test_with_a_crash_after_every_write_a_class_that_is_elsewhere_takes_the_replica_there(space, ref, storage_class):
    space.start(of_class("by-node"))
    with keeping_promises(space):
        space.apply(of_class(storage_class, annotations=MOVE))
        asked, lives = space.live(), crash_after_every_write(space.api, ref)
    assert nodes_of(space) == {"db-0": FAR} and not not_asked_of_requester(KINDS["StatefulSet"], asked, lives)
    assert selected_node(space.api.get(CLAIM, space.name, "data-db-0")) == FAR
    wait_for(lambda: not space.api.select(NETWORK_POLICY, space.name), "the NetworkPolicy to go")


def test_a_mover_that_is_given_an_fs_group_by_admission_has_the_live_volume_published_read_only(
    space, ref, monkeypatch
):
    create, made = Kube.create, []

    async def with_a_group(self, resource, one, **more):
        if resource is POD:
            made.append(one := union(one, {"spec": {"securityContext": {"fsGroup": 5}}}))
        return await create(self, resource, one, **more)

    space.start(signing(replicas=1))
    monkeypatch.setattr(Kube, "create", with_a_group)
    space.apply(smaller(replicas=1, annotations=MOVE))
    space.api.call(live_through(space.api, ref, Life()))
    assert {"claimName": "data-db-0", "readOnly": True} in [
        one.get("persistentVolumeClaim") for one in made[-1]["spec"]["volumes"]
    ]


class TestWithAnAuditor:
    @pytest.fixture(autouse=True)
    def _auditor(self, plant):
        plant.run(IMPATIENT)

    def test_a_class_that_binds_at_once_makes_each_volume_where_its_replica_is_or_would_be(self, space):
        space.start(of_class("by-node", replicas=2))
        space.start(of_class("by-node"))
        with keeping_promises(space):
            space.apply(of_class("at-once", annotations=MOVE))
        claims = space.api.select(CLAIM, space.name)
        assert [(selected_node(one), one["spec"]["storageClassName"]) for one in claims] == [(OLD, "at-once")] * 2
        assert nodes_of(space) == {"db-0": OLD}

    def test_the_kubelet_applies_the_fs_group_to_the_new_volume_and_never_to_the_live_one(self, space):
        group = {"securityContext": {"fsGroup": 7}}
        space.start(of_class("standard", pod=group))
        with space.replaying_pods() as moments:
            space.start(of_class("fixed", pod=group, annotations=MOVE))
        movers = [pods["db-0-mover"] for pods in moments if "db-0-mover" in pods]
        seen = [("fsGroup" in one["spec"]["securityContext"], "data-db-0" in claims_named_by(one)) for one in movers]
        assert list(dict.fromkeys(seen)) == [(True, False), (False, True)]

    def test_only_the_two_movers_are_selected_by_their_network_policy(self, space):
        space.start(of_class("by-node"))
        with keeping_promises(space):
            copying(space, of_class("far", annotations=MOVE))
            (policy,) = space.api.select(NETWORK_POLICY, space.name)
            pair = policy["spec"]["podSelector"]
            selected = {
                name for name in space.pods() if pair["matchLabels"].items() <= labels_of(pod(space, name)).items()
            }
            assert selected == {"db-0-mover", "db-0-reader"}
            assert policy["spec"]["ingress"][0]["from"] == policy["spec"]["egress"][0]["to"] == [{"podSelector": pair}]
            steer(space, "data-db-0", None)

    def test_a_replica_that_a_drain_has_left_pending_is_not_held_until_its_node_is_open_again(self, space):
        space.start(of_class("by-node"))
        with keeping_promises(space):
            copying(space, of_class("by-zone", annotations=MOVE))
            with cordoned(space.api, OLD):
                drain(space, "app=db")
                steer(space, "data-db-0", None)
                space.event("ChangeWaiting", f"the Node {OLD} is cordoned, so db-0 could not start")
                wait_for(lambda: condition_of(pod(space), "PodScheduled"), "db-0 to be found unschedulable")
                assert nodes_of(space) == {"db-0": ""} and not finalizers_of(pod(space))
        assert len(set_aside(space)) == 1

    def test_the_copy_follows_a_replica_that_a_drain_has_sent_where_its_new_volume_cannot_be(self, space):
        space.start(of_class("by-zone"))
        with keeping_promises(space):
            copying(space, of_class("by-node", annotations=MOVE))
            with cordoned(space.api, OLD):
                drain(space, "app=db")
                steer(space, "data-db-0", None)
                space.settle()
        assert nodes_of(space) == {"db-0": NEAR} and len(all_volumes(space)) == 2

    @pytest.mark.parametrize("after", [smaller, renamed])
    def test_a_replica_is_not_stopped_on_a_cordoned_node(self, space, after):
        space.start(signing(replicas=1))
        pods = space.pods()
        with keeping_promises(space), cordoned(space.api, OLD):
            space.apply(after(replicas=1, annotations=MOVE))
            space.event("ChangeWaiting", OLD, "is cordoned")
            assert pods.items() <= space.pods().items()

    def test_a_held_replica_is_released_when_the_node_of_its_mover_is_not_ready(self, space):
        space.start(of_class("by-node"))
        with keeping_promises(space):
            hold_first(space, of_class("far", annotations=MOVE))
            with not_ready(space.api, FAR):
                space.event("ReplicaReleased", f"the Node {FAR}, on which db-0-mover runs, is not ready")
                wait_for(lambda: is_up(pod(space)), "db-0 to run again")
                steer(space, "data-db-0", None)
        assert nodes_of(space) == {"db-0": FAR}

    def test_a_replica_that_fits_nowhere_else_fails_before_anything_stops(self, space):
        pinned = {"nodeSelector": {topology.ZONE: "zone-a"}}
        space.start(of_class("by-node", pod=pinned))
        pods, old = space.pods(), volumes_of(space)
        with keeping_promises(space, most_down=0):
            space.apply(of_class("far", pod=pinned, annotations=MOVE))
            space.event("ChangeFailed", "db-0 fits on no Node", "The scheduler says: 0 nodes are available")
        assert (space.pods(), volumes_of(space)) == (pods, old)

    def test_one_manifest_may_change_the_class_and_send_the_pods_away_from_their_old_volumes(self, space):
        old, new = ({"nodeSelector": {topology.ZONE: zone}} for zone in ("zone-a", "zone-b"))
        space.start(of_class("by-node", 2, old))
        with keeping_promises(space):
            space.apply(of_class("by-zone", 2, new, annotations=MOVE))
        assert nodes_of(space) == {"db-0": FAR, "db-1": FAR} and len(set_aside(space)) == 2

    def test_a_budget_for_the_whole_namespace_still_lets_the_replica_stop(self, space):
        space.start(signing())
        space.create(obj("policy/v1", "PodDisruptionBudget", "all", spec={"selector": {}, "maxUnavailable": 1}))
        with keeping_promises(space):
            copying(space, smaller(annotations=MOVE))
            assert not controller_of(pod(space, "db-0-mover"))
            steer(space, "data-db-0", None)

    @pytest.mark.parametrize("storage_class", ["by-zone", "far"])
    def test_under_selinux_a_pod_without_a_level_shares_its_volume_with_no_mover(self, space, storage_class):
        space.start(of_class("by-node"))
        steer(space, "data-db-0", "selinux")
        with keeping_promises(space):
            space.apply(of_class(storage_class, annotations=MOVE))
            space.event("ReplicaCopying", "only once it has stopped, because its pod has no SELinux level")
        assert len(set_aside(space)) == 1

    def test_a_volume_that_cannot_be_mounted_twice_is_copied_while_its_replica_is_down(self, space):
        space.start(signing(replicas=1))
        steer(space, "data-db-0", "busy")
        said = f'MountVolume.SetUp failed for volume "{volumes_of(space)["data-db-0"]}" : device already mounted'
        with keeping_promises(space):
            space.apply(smaller(replicas=1, annotations=MOVE))
            warn(space, POD, wait_for(lambda: pod(space, "db-0-mover"), "the mover"), "FailedMount", said, count=5)
            space.event("ReplicaCopying", "only once it has stopped", "device already mounted")
        assert len(set_aside(space)) == 1


@contextmanager
def leaving(space):
    """A command that must take the data off its cordoned Node by the end of the block."""
    words = ("move", "-n", space.name, "db", "--off-node", OLD, f"--kubeconfig={space.cluster.kubeconfig}")
    with cordoned(space.api, OLD), keeping_promises(space):
        command = subprocess.Popen([sys.executable, "-m", "unstuck", *words])
        try:
            yield
            steer(space, "data-db-0", None)
            assert command.wait(60) == 0
        finally:
            command.kill()
    assert set(nodes_of(space).values()) == {NEAR}


def wait_until_held(space, but=""):
    wait_for(lambda: is_held(one := pod(space)) and uid_of(one) != but, "db-0 to be held")


class TestOffACordonedNode:
    @pytest.fixture(autouse=True)
    def _nothing_installed(self, plant):
        plant.stop()

    def start(self, space, steering, **more):
        space.start(of_class("by-node", **more))
        steer(space, "data-db-0", steering)
        return space.pods()["db-0"]

    def test_a_replica_whose_last_pass_overruns_starts_there_again(self, space):
        self.start(space, "wait:finish")
        with leaving(space):
            wait_until_held(space)
            limit(space, STATEFUL_SET, "db", "4s")
            wait_for(lambda: is_up(pod(space)), "db-0 to run again")
            assert nodes_of(space)["db-0"] == OLD
            limit(space, STATEFUL_SET, "db", "1h")

    def test_one_that_is_drained_meanwhile_does_not(self, space):
        first = self.start(space, "wait:finish")
        with leaving(space):
            wait_until_held(space)
            drain(space)
            wait_until_held(space, but=first)
            assert nodes_of(space)["db-0"] == ""

    def test_a_replica_that_a_drain_has_left_pending_goes_before_one_that_runs(self, space):
        first = self.start(space, "wait:copy", replicas=2)
        with leaving(space):
            wait_for(lambda: maps_at(pod(space, "db-0-mover"), "status", "initContainerStatuses")[1:], "the copy")
            space.api.delete(POD, space.name, "db-1")
            wait_for(lambda: nodes_of(space).get("db-1") == NEAR, "db-1 to have moved")
            assert space.pods()["db-0"] == first

    def test_a_new_volume_that_is_bound_in_the_very_place_to_be_left_fails_the_move(self, space):
        """As when the provisioner of the chosen Node is full, and another serves the claim. Here one is lying there."""
        space.start(of_class("at-once"))
        pods, old = space.pods(), volumes_of(space)
        spec = {**space.api.get(VOLUME, "", old["data-db-0"])["spec"], "claimRef": None}
        space.api.create(obj("v1", VOLUME.kind, space.name, spec=spec | {"persistentVolumeReclaimPolicy": "Retain"}))
        mark = annotations.mark_for("db", By.COMMAND)
        (due,) = choosing.due(space.live(), space.api.select(CLAIM, space.name), old.values(), mark)["db-0"]
        staging = {"metadata": {"namespace": space.name, "name": due.staging, "uid": "any"}}
        warn(space, CLAIM, staging, "ProvisioningFailed", "the disk is full")

        with cordoned(space.api, FAR):
            moved = space.unstuck("move", "-n", space.name, "db", "--off-zone", "zone-b")

        said = " ".join(moved.output.split())
        assert moved.exit_code == 1 and f"was made for the Node {FAR}" in said and "the disk is full" in said, said
        wait_for(lambda: (space.pods(), volumes_of(space)) == (pods, old), "the new claim to go")
        space.api.delete(VOLUME, "", space.name)

    def test_no_copy_counts_while_a_pod_that_was_deleted_by_force_may_still_write(self, space):
        self.start(space, "wait:copy", pod={"terminationGracePeriodSeconds": 8})
        with leaving(space):
            wait_for(lambda: maps_at(pod(space, "db-0-mover"), "status", "initContainerStatuses")[1:], "the copy")
            created = pod(space, "db-0-mover")["metadata"]["creationTimestamp"]
            wait_for(lambda: format_time(time.time()) > created, "the next second")
            space.kubectl("delete", "pod", "db-0", "--force")
            steer(space, "data-db-0", None)
            space.event("ChangeWaiting", "its containers may not have ended yet")
