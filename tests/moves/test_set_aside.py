"""Setting a claim aside, and bringing it back."""

import json

import pytest

from tests.support.objects import LONG_AGO, cron_job, pod, pvc, workload
from tests.support.server_version import MARKS_UNUSED_CLAIMS
from tests.support.sets import db
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, labels_of, name_of, uid_of
from unstuck.kube.resources import CLAIM, VOLUME

NAME = "data-db-3"
FIX = ("--check=orphaned-claim", "--fix", "--after=0s")


@pytest.fixture(autouse=True)
def _no_auditor(plant):
    plant.stop_auditor()


@pytest.fixture
def relayed(space, plant):
    return space.cluster.kubeconfig_for("relayed", server=plant.relay.url)


def set_aside(space, claim):
    space.audit(*FIX)
    wait_for(lambda: space.volume(claim)["status"]["phase"] == "Released", "the volume to be released")
    assert space.volume(claim)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def assert_back(space, claim, name=NAME):
    back, volume = space.api.get(CLAIM, space.name, name), space.volume(claim)
    assert (back["status"]["phase"], back["spec"]["volumeName"], labels_of(back)) == (
        "Bound",
        name_of(volume),
        labels_of(claim),
    )
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete" and annotations.SET_ASIDE not in annotations_of(
        volume
    )


def crash_after(plant, fatal):
    """To the cluster, a process that crashed is one whose further requests never arrive."""
    writes = []

    def hook(call):
        if len(writes) >= fatal:
            return 400
        writes.extend([call] * call.is_write)
        return None

    plant.relay.before = hook


@pytest.mark.oldest
def test_a_claim_is_restored_onto_the_same_volume_and_not_set_aside_again(space):
    claim = space.bound(pvc(labels={"app": "db"}))
    set_aside(space, claim)
    assert space.audit("--after=0s")["findings"] == []
    assert json.loads(space.unstuck("status", "-n", space.name, "-o", "json").stdout)["setAside"][0]["claim"] == NAME
    assert f"unstuck restore -n {space.name} {NAME}" in space.unstuck("status", "-n", space.name).stdout
    assert space.unstuck("restore", "-n", space.name, NAME).exit_code == 0
    assert_back(space, claim)
    assert [one["outcome"] for one in space.audit(*FIX)["findings"]] == ["reported"]
    unknown = space.unstuck("restore", "-n", space.name, "other")
    assert unknown.exit_code == 2 and "no volume is set aside" in unknown.stderr


@pytest.mark.parametrize("fatal", [1, 2, 3])
def test_a_crash_after_any_write_loses_nothing_and_a_second_run_finishes(space, plant, relayed, fatal):
    claim = space.bound(pvc())
    crash_after(plant, fatal)
    space.audit(*FIX, kubeconfig=relayed)
    assert annotations.SET_ASIDE in annotations_of(space.volume(claim))
    set_aside(space, claim)
    crash_after(plant, fatal)
    assert space.unstuck("restore", "-n", space.name, NAME, kubeconfig=relayed).exit_code == 2
    assert space.unstuck("restore", "-n", space.name, NAME).exit_code == 0
    assert_back(space, claim)


@pytest.mark.parametrize("moment", ["volume-patched", "claim-deleted"])
def test_a_claim_that_comes_into_use_keeps_its_data(space, plant, relayed, moment):
    claim = space.bound(pvc())

    def start_using(call):
        if call.method == ("PATCH" if moment == "volume-patched" else "DELETE") and not space.pods():
            space.create(pod("user", NAME, "Running"))

    plant.relay.before = start_using
    (finding,) = space.audit(*FIX, kubeconfig=relayed)["findings"]
    # If the new pod changes its PVC's condition `Unused` in time, that fails the delete's precondition.
    if moment == "volume-patched" or (MARKS_UNUSED_CLAIMS and finding["outcome"] == "changed"):
        assert finding["outcome"] == "changed" and space.claims() == {NAME: uid_of(claim)}
        assert_back(space, claim)
    else:  # too late to notice, which is why Retain comes first
        assert space.volume(claim)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_an_interrupted_setting_aside_is_undone_if_the_claim_is_used_again(space, plant, relayed):
    claim = space.bound(pvc())
    crash_after(plant, 1)
    space.audit(*FIX, kubeconfig=relayed)
    space.create(pod("user", NAME, "Running"))
    assert [(one["reason"], one["outcome"]) for one in space.audit(*FIX)["findings"]] == [("back-in-use", "fixed")]
    assert_back(space, claim)


def test_keep_for_lets_the_volume_go(space):
    claim = space.bound(pvc())
    set_aside(space, claim)
    assert space.audit(*FIX, config={"checks": {"orphaned-claim": {"keepFor": "1h"}}})["findings"] == []
    assert (
        space.audit(*FIX, config={"checks": {"orphaned-claim": {"keepFor": "0s"}}})["findings"][0]["reason"]
        == "expired"
    )
    wait_for(lambda: not space.volume(claim), "the volume to be reclaimed")


def test_a_reused_name_is_a_finding_at_once_and_stops_the_expiry(space):
    claim = space.bound(pvc())
    set_aside(space, claim)
    space.create(pod("user", NAME, "Running"))
    newer = space.bound(pvc())
    (finding,) = space.audit(
        "--check=orphaned-claim", "--fix", config={"checks": {"orphaned-claim": {"keepFor": "0s"}}}
    )["findings"]
    assert (finding["reason"], finding["outcome"]) == ("name-reused", "reported")
    refused = space.unstuck("restore", "-n", space.name, NAME)
    assert refused.exit_code == 2 and "--as" in refused.stderr and space.claims() == {NAME: uid_of(newer)}
    assert space.unstuck(*finding["remedy"].split()[1:]).exit_code == 0
    assert_back(space, claim, f"{NAME}-old")


def test_a_volume_does_not_expire_after_its_namesake_has_come_and_gone(space):
    claim, expiring = space.bound(pvc()), {"checks": {"orphaned-claim": {"keepFor": "0s"}}}
    set_aside(space, claim)
    space.bound(pvc())
    space.audit("--check=orphaned-claim", "--fix", config=expiring)
    space.kubectl("delete", "pvc", NAME)
    assert space.audit(*FIX, config=expiring)["findings"] == []
    assert space.volume(claim)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


WANTING = {
    "pod": lambda _: pod("user", NAME),
    "deployment": lambda _: workload("Deployment", "user", NAME),
    "cron-job": lambda _: cron_job("user", NAME),
    "set-that-mounts-it": lambda _: workload("StatefulSet", "user", NAME),
    "set-of-no-replicas": lambda _: db(replicas=0),
    "set-of-one-replica": lambda _: db(replicas=1),
    "clone": lambda _: pvc("copy", {"storageClassName": "", "dataSource": {"kind": CLAIM.kind, "name": NAME}}),
    "claim-made-for-the-volume": lambda volume: pvc("mine", {"volumeName": volume}),
    "namesake-made-for-the-volume": lambda volume: pvc(NAME, {"volumeName": volume}),
}


@pytest.mark.parametrize("case", WANTING)
def test_a_volume_that_is_wanted_again_is_kept_and_reported_with_the_restore_command(space, case):
    claim, expiring = space.bound(pvc()), {"checks": {"orphaned-claim": {"keepFor": "0s"}}}
    set_aside(space, claim)
    wanting = space.create(WANTING[case](claim["spec"]["volumeName"]))
    found = space.audit("--check=orphaned-claim", "--fix", config=expiring)["findings"]
    (finding,) = (one for one in found if one["kind"] == VOLUME.kind)
    assert (finding["reason"], finding["outcome"]) == ("wanted-again", "reported")
    assert space.unstuck(*finding["remedy"].split()[1:]).exit_code == 0
    back = name_of(wanting) if "volume" in case else NAME
    assert space.api.get(CLAIM, space.name, back)["spec"]["volumeName"] == name_of(space.volume(claim))
    assert space.volume(claim)["status"]["phase"] == "Bound"


def test_a_volume_does_not_expire_while_the_set_that_wants_it_is_reinstalled(space):
    claim, expiring = space.bound(pvc()), {"checks": {"orphaned-claim": {"keepFor": "0s"}}}
    set_aside(space, claim)
    space.create(db(replicas=0))
    space.audit(*FIX, config=expiring)
    space.kubectl("delete", "statefulset", "db")
    assert space.audit(*FIX, config=expiring)["findings"] == []
    assert space.volume(claim)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_one_pass_stops_the_clock_of_a_claim_in_use_and_starts_none(space):
    used = space.bound(pvc(annotations={annotations.UNUSED_SINCE: LONG_AGO}))
    unused = space.bound(pvc("data-db-4"))
    space.create(pod("user", NAME, "Running"))
    space.audit("--check=orphaned-claim")
    assert annotations.UNUSED_SINCE in annotations_of(space.get(used))
    space.audit("--check=orphaned-claim", "--fix")
    assert not [one for one in (used, unused) if annotations.UNUSED_SINCE in annotations_of(space.get(one))]


def test_of_two_volumes_for_one_name_the_user_chooses(space):
    first = space.bound(pvc())
    set_aside(space, first)
    set_aside(space, space.bound(pvc()))
    assert "--volume" in space.unstuck("restore", "-n", space.name, NAME).stderr
    assert space.unstuck("restore", "-n", space.name, NAME, "--volume", first["spec"]["volumeName"]).exit_code == 0
    assert_back(space, first)


def test_a_newer_format_is_reported_and_left(space):
    claim = space.bound(pvc())
    set_aside(space, claim)
    space.api.patch(
        VOLUME, "", claim["spec"]["volumeName"], {"metadata": {"annotations": {annotations.SET_ASIDE: '{"version":2}'}}}
    )
    found = space.audit(*FIX, config={"checks": {"orphaned-claim": {"keepFor": "0s"}}})["findings"]
    assert [(one["reason"], one["outcome"]) for one in found] == [("newer-format", "reported")]
    assert "format version 2" in space.unstuck("restore", "-n", space.name, NAME).stderr
