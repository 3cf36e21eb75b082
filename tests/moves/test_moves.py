"""Changes that are made with the acceptance `move-data`, when nothing goes wrong."""

import json

import pytest

from tests.support.clients import CLIENTS
from tests.support.moves import (
    MOVE,
    budget,
    keeping_promises,
    plain,
    plain_claim,
    renamed,
    set_aside,
    signing,
    smaller,
    steer,
    volumes_of,
    wait_for_phase,
    wait_until_held,
)
from tests.support.sets import DELETING, claim
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.stand_in_data import DATA, SIZE
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import annotations_of, dig, finalizers_of, labels_of, name_of, owners_of, uid_of
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, POD, STATEFUL_SET, VOLUME
from unstuck.moves.volumes.policy import own_policy

pytestmark = pytest.mark.usefixtures("running")
FIXED = {"storageClassName": "fixed"}


def claims(space):
    return space.api.select(CLAIM, space.name)


def scale(space, replicas):
    space.api.patch(STATEFUL_SET, space.name, "db", {"spec": {"replicas": replicas}}, "scale")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(claim(), claim(size="512Mi", **FIXED), id="shrink-into-another-class", marks=pytest.mark.oldest),
        pytest.param(claim(**FIXED), claim(size="2Gi", **FIXED), id="growth-in-a-class-that-cannot-expand"),
        pytest.param(claim(), claim(accessModes=["ReadWriteOncePod"]), id="access-modes"),
        pytest.param(claim(accessModes=["ReadWriteOncePod"]), claim(), id="from-one-pod-only"),
    ],
)
def test_each_replica_gets_a_new_volume_with_its_data_and_the_old_one_is_set_aside(space, before, after):
    space.start(signing(before))
    old = volumes_of(space)

    with keeping_promises(space):
        space.accept("move-data,new-claims-only")
        said = space.apply(signing(after)).stderr

    assert ("allows no copy while it runs" in said) == ("ReadWriteOncePod" in before["spec"]["accessModes"])
    assert volumes_of(space).keys() == old.keys() and set_aside(space) == set(old.values())
    for one in claims(space):
        assert after["spec"].items() <= one["spec"].items() and one["spec"]["volumeName"] not in old.values()
    assert space.event("ReplicaMoved", "db-1", "1Mi were copied", "was down for", old["data-db-1"])


@pytest.mark.oldest
@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_a_rename_binds_the_same_volumes_and_starts_no_mover(space, policy):
    space.start(signing(podManagementPolicy=policy))
    old = volumes_of(space)

    with space.replaying_pods() as moments, keeping_promises(space):
        space.apply(renamed(podManagementPolicy=policy, annotations=MOVE))

    assert volumes_of(space) == {name.replace("data", "store"): volume for name, volume in old.items()}
    assert {name for pods in moments for name in pods} == {"db-0", "db-1"} and not set_aside(space)
    assert space.event("ChangeApplied", 'claim "data" is renamed to "store"')


@pytest.mark.parametrize(("after", "copies"), [(renamed("2Gi"), False), (renamed("512Mi", "fixed"), True)])
def test_a_renamed_claim_is_copied_only_if_it_must_be(space, after, copies):
    space.start(signing())
    old = set(volumes_of(space).values())

    with keeping_promises(space):
        space.accept("move-data")
        space.apply(after)

    assert set_aside(space) == (old if copies else set())
    size = requested_size(after["spec"]["volumeClaimTemplates"][0])
    assert {name_of(one): dig(one, "status", "capacity", "storage") for one in claims(space)} == {
        "store-db-0": size,
        "store-db-1": size,
    }


@pytest.mark.parametrize("deleted", [False, True])
def test_a_plain_claim_becomes_a_template_even_if_helm_is_deleting_it(space, deleted):
    volume = space.bound(plain_claim(annotations={"meta.helm.sh/release-name": "db"}))["spec"]["volumeName"]
    space.start(plain())
    if deleted:
        space.api.delete(CLAIM, space.name, "files")

    with keeping_promises(space):
        space.apply(signing(replicas=1, annotations=MOVE))

    assert volumes_of(space) == {"data-db-0": volume}
    assert "meta.helm.sh/release-name" not in annotations_of(claims(space)[0])
    space.start(plain())
    assert volumes_of(space) == {"files": volume}


def test_a_plain_claim_that_is_gone_is_refused(space):
    space.apply(plain())
    assert '"files" no longer exists' in space.apply(signing(replicas=1, annotations=MOVE), check=False).stderr


def test_a_volume_that_somebody_has_put_on_retain_passes_that_on(space):
    space.start(signing())
    space.api.patch(VOLUME, "", volumes_of(space)["data-db-1"], {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    space.start(smaller(annotations=MOVE))
    assert len(set_aside(space)) == 2
    assert [space.volume(one)["spec"]["persistentVolumeReclaimPolicy"] for one in claims(space)] == ["Delete", "Retain"]


def test_provisioners_that_all_remove_their_finalizer_are_not_taken_to_ask_for_retain(space):
    """Where each node has a CSI provisioner, each does so for a volume that it sees on `Retain`."""
    theirs, other = "external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-protection"
    space.start(signing(replicas=1))
    old = volumes_of(space)["data-db-0"]
    space.api.patch(VOLUME, "", old, {"metadata": {"finalizers": [other, theirs]}})
    space.start(smaller(replicas=1, annotations=MOVE))
    for _ in range(2) if theirs in finalizers_of(space.api.get(VOLUME, "", old)) else ():
        space.api.patch(VOLUME, "", old, {"metadata": {"finalizers": [other]}}, manager="csi-provisioner")
    volume = space.api.get(VOLUME, "", old)
    assert (own_policy(volume), finalizers_of(volume)) == ("Delete", [other])


def test_several_templates_move_in_one_stop_and_claims_keep_their_own_marks_and_their_owner(space):
    space.start(signing(claim(), claim("wal"), replicas=3, **DELETING))
    marks = {"labels": {"backup": "daily"}, "annotations": {"team": "shop"}}
    space.api.patch(CLAIM, space.name, "wal-db-0", {"metadata": marks})
    scale(space, 2)
    space.settle()
    old = volumes_of(space)

    with space.replaying_pods() as moments, keeping_promises(space):
        space.accept("move-data")
        space.apply(signing(claim(size="512Mi"), claim("wal", **FIXED), **DELETING))

    assert set_aside(space) == set(old.values()) and len(old) == 6
    assert len({uid_of(pods["db-0"]) for pods in moments if "db-0" in pods}) == 2
    marked = space.api.get(CLAIM, space.name, "wal-db-0")
    assert (labels_of(marked)["backup"], labels_of(marked)["app"], annotations_of(marked)["team"]) == (
        "daily",
        "db",
        "shop",
    )
    wait_for(
        lambda: all([one["uid"] for one in owners_of(each)] == [uid_of(space.live())] for each in claims(space)),
        "the set to own every claim",
    )
    scaled_down = space.volume(space.api.get(CLAIM, space.name, "data-db-2"))
    assert annotations_of(scaled_down)[DATA] not in ("", "partial")


def test_a_disruption_budget_holds_the_move_and_no_finalizer_waits_on_the_pod(space):
    space.start(signing())
    budget(space, maxUnavailable=0)
    pods = space.pods()

    with keeping_promises(space):
        assert "waits until the budget allows" in space.apply(smaller(annotations=MOVE)).stderr
        space.event("ChangeWaiting", "a disruption budget does not let db-0 stop")
        pod = space.api.get(POD, space.name, "db-0")
        assert uid_of(pod) == pods["db-0"] and "finalizers" not in pod["metadata"]
        space.api.patch(DISRUPTION_BUDGET, space.name, "db", {"spec": {"maxUnavailable": 1}})
    assert len(set_aside(space)) == 2


def test_a_replica_stops_only_while_the_others_are_ready(space):
    space.start(signing())
    steer(space, "data-db-0", "wait:copy")
    space.apply(smaller(annotations=MOVE))
    wait_for_phase(space, "db-0", "copy")
    pods = space.pods()
    space.set_ready("db-1", False)
    steer(space, "data-db-0", None)

    space.event("ChangeWaiting", "db-1 is not available, and db-0 stops only while")
    assert space.pods()["db-0"] == pods["db-0"]
    space.set_ready("db-1", True)
    space.settle()
    assert len(set_aside(space)) == 2


def test_a_new_image_is_rolled_out_before_any_data_moves(space):
    space.start(signing())
    with space.replaying_pods() as moments, keeping_promises(space):
        space.apply(smaller(image="db:2", annotations=MOVE))
    first = next(pods for pods in moments if "db-0-mover" in pods)
    assert [first[name]["spec"]["containers"][0]["image"] for name in ("db-0", "db-1")] == ["db:2", "db:2"]


def test_a_scale_up_during_a_move_gets_its_old_data_or_a_claim_of_the_new_kind(space):
    space.start(signing(replicas=3))
    with keeping_promises(space, most_down=2):
        scale(space, 2)
        space.settle()
        steer(space, "data-db-2", "wait:finish")
        space.accept("move-data")
        space.apply(smaller())
        wait_until_held(space, "db-2")
        scale(space, 4)
        wait_for(lambda: dig(space.live(), "status", "readyReplicas") in (3, 4), "db-2 to start on its old volume")
        steer(space, "data-db-2", None)
    assert {one["spec"]["storageClassName"] for one in claims(space)} == {"fixed"} and len(set_aside(space)) == 3


def test_status_and_the_metrics_show_each_replicas_phase_bytes_and_time_down(space, running):
    space.start(signing(replicas=3))
    steer(space, "data-db-1", "wait:finish")
    space.apply(smaller(replicas=3, annotations=MOVE))
    wait_until_held(space, "db-1")

    viewer = space.user("viewer", ("apps kube-unstuck.io", "statefulsets changes", "list"))
    wait_for(lambda: "finish-copy" in space.unstuck("status", "-n", space.name, kubeconfig=viewer).stdout, "the record")
    for kubeconfig in (None, viewer):
        (change,) = json.loads(space.unstuck("status", "-n", space.name, "-o", "json", kubeconfig=kubeconfig).stdout)[
            "changes"
        ]
        done, held, waiting = change["replicas"]
        assert (done["phase"], done["copied"], waiting["phase"], waiting["down"]) == ("done", SIZE, "waiting", 0)
        assert held["phase"] == "finish-copy" and done["down"] > 0
        assert (done["estimate"], held["estimate"], waiting["estimate"]) == (3.5, 3.5, None)
    shown = space.unstuck("status", "-n", space.name).stdout
    assert "finish-copy  1Mi of 1Mi  4s" in shown and "ESTIMATE" in shown and "--as data-db-0-old" in shown
    metric, here = running.auditor.metric, {"namespace": space.name}
    assert metric("unstuck_replica_held", **here) == metric("unstuck_replica_held", replica="db-1", **here) == 1
    assert metric("unstuck_move_copied_bytes", **here) == metric("unstuck_move_size_bytes", **here) == 2 * SIZE
    assert metric("unstuck_move_down_seconds", replica="db-0", **here) > 0
    assert space.audit()["findings"] == []

    steer(space, "data-db-1", None)
    space.settle()
    wait_for(lambda: not metric("unstuck_replica_held", **here), "the metric to fall")
    assert space.audit()["findings"] == []


@pytest.mark.parametrize("client", ["helm3", "helm4"])
def test_a_rollback_moves_todays_data_back_and_never_returns_to_a_stale_volume(space, client):
    tool = CLIENTS[client](space)
    tool.deploy(signing())
    space.settle()
    first = set(volumes_of(space).values())

    with keeping_promises(space):
        space.accept("move-data")
        tool.deploy(smaller())
        space.settle()
        second = set(volumes_of(space).values())
        tool.deploy(signing())

    assert set_aside(space) == first | second
    assert {(one["spec"]["storageClassName"], requested_size(one)) for one in claims(space)} == {("standard", "1Gi")}


def test_a_rollback_after_a_growth_begins_no_move_even_if_the_manifest_accepts_one(space):
    space.start(signing(annotations=MOVE))
    pods, old = space.pods(), volumes_of(space)
    space.start(signing(claim(size="2Gi"), annotations=MOVE))

    said = space.apply(signing(annotations=MOVE)).stderr

    space.settle()
    assert "No data is moved, because this is a rollback" in said and f"unstuck move -n {space.name} db" in said
    assert (space.pods(), volumes_of(space)) == (pods, old)
