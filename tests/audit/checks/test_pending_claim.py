"""The check `pending-claim`."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.caches import findings_of
from tests.support.objects import LONG_AGO, UNSERVED_NODE, obj, on_host, pod, pvc, soon, unscheduled, volume
from unstuck.audit.checks import pending_claim
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import dig, parse_time, uid_of, union
from unstuck.kube.resources import STORAGE_CLASS

CHECK = "pending-claim"
SELECTED = {"volume.kubernetes.io/selected-node": "node-a"}
CHANGING_HANDS = {"metadata": {"annotations": {annotations.RECLAIM_POLICY: "Delete"}}}
SNAPSHOT = {"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"}}


@pytest.fixture(autouse=True)
def _classes(stage):
    """No provisioner serves them."""
    for name, mode in (("now", "Immediate"), ("late", "WaitForFirstConsumer")):
        stage(
            obj(
                STORAGE_CLASS.api_version, "StorageClass", name, provisioner="disks.example.com", volumeBindingMode=mode
            )
        )


def uploads(storage_class, spec=None, **meta):
    return pvc("uploads", {"storageClassName": storage_class, **(spec or {})}, **meta)


def warn(space, claim, message, at=None, uid=None):
    about = {"kind": claim["kind"], "namespace": space.name, "name": "uploads", "uid": uid or uid_of(claim)}
    fields = {"type": "Warning", "reason": "ProvisioningFailed", "message": message, "lastTimestamp": at or soon(0)}
    space.create(obj("v1", "Event", f"uploads.{len(message)}", involvedObject=about, **fields))


@pytest.mark.parametrize(
    ("claim", "reason", "says"),
    [
        (uploads("missing"), "class-missing", '"missing" does not exist; there are: fixed, late, now, standard'),
        (uploads(""), "no-class", "no volume fits it"),
        (uploads("now", {"volumeName": "pv-7"}), "volume-unfit", "pv-7"),
        (uploads("now"), "not-provisioned", "disks.example.com has made no volume"),
        (uploads("late", annotations=SELECTED), "not-provisioned", "disks.example.com"),
    ],
)
def test_it_is_reported_with_its_cause(space, claim, reason, says):
    space.create(claim, unscheduled("web", "uploads"))
    found = the_finding(space, CHECK, "uploads", reason, says)
    assert reason == "class-missing" or run_remedy(space, found)


def test_the_provisioners_newest_error_is_quoted_by_the_command_and_by_the_auditor(space, plant):
    claim = space.create(uploads("now"))
    warn(space, claim, "an older error", LONG_AGO)
    warn(space, claim, "\x1b[2Jthe disk quota is used up")
    warn(space, claim, "the error of an earlier claim of this name", soon(60), uid="other")
    plant.run({"checks": {CHECK: {"after": "0s"}}})
    space.event("Stuck", CHECK, "the disk quota is used up")
    found = the_finding(space, CHECK, "uploads", "not-provisioned", r'ProvisioningFailed: "\x1b[2Jthe disk quota')
    assert "Remedy" not in found["evidence"]


def test_one_that_is_being_filled_is_reported_only_with_a_warning(space):
    claim = space.create(uploads("now", SNAPSHOT))
    assert not findings(space, CHECK)
    warn(space, claim, "the snapshot is gone")
    the_finding(space, CHECK, "uploads", "not-provisioned", "the snapshot is gone")


def test_look_alikes_are_left_alone(space):
    space.bound(pvc("bound"))
    space.create(
        pvc("no-consumer", {"storageClassName": "late"}),
        pvc("consumer-has-no-node", {"storageClassName": "late"}),
        unscheduled("web", "consumer-has-no-node"),
        pvc("of-a-move", {"storageClassName": "now"}, labels={annotations.MOVE: "auditor-1"}),
    )
    assert not findings(space, CHECK)


def test_a_claim_that_waited_for_its_consumer_is_as_young_as_that_pod():
    late = obj(STORAGE_CLASS.api_version, "StorageClass", "late", volumeBindingMode="WaitForFirstConsumer")
    claim, started = uploads("late", annotations=SELECTED, status={"phase": "Pending"}), soon(0)
    (found,) = findings_of(
        pending_claim.CHECK, late, claim, pod("web", "uploads", metadata={"creationTimestamp": started})
    )
    assert found.since == parse_time(started)


def test_a_pod_with_a_node_name_keeps_a_claim_waiting_for_its_consumer(space):
    space.create(uploads("late"), pod("done", "uploads", "Succeeded"))
    assert not findings(space, CHECK)
    space.create(pod("web", "uploads"))
    found = the_finding(space, CHECK, "uploads", "scheduler-bypassed", "but web got one", "nodeSelector")
    assert UNSERVED_NODE in run_remedy(space, found)


def released(**spec):
    """The volume of an earlier claim `uploads`."""
    earlier = {"claimRef": {"namespace": "shop", "name": "uploads", "uid": "earlier"}}
    kept = {"storageClassName": "manual", "persistentVolumeReclaimPolicy": "Retain", "nodeAffinity": on_host("node-a")}
    return volume("pv-7", "shop", "uploads", **(earlier | kept | spec)) | {"status": {"phase": "Released"}}


def phase_of(space, claim):
    return dig(space.get(claim), "status", "phase")


@pytest.mark.parametrize("spec", [{"volumeName": "pv-7"}, {}], ids=["named", "of-its-namesake"])
def test_a_released_volume_is_named_with_the_command_that_binds_it(space, stage, spec):
    stage(released(claimRef={"namespace": space.name, "name": "uploads", "uid": "earlier"}))
    claim = space.create(uploads("manual", spec))
    run_remedy(space, the_finding(space, CHECK, "uploads", "volume-released", "pv-7", f"{space.name}/uploads"))
    wait_for(lambda: phase_of(space, claim) == "Bound", "the claim to bind")


@pytest.mark.parametrize(
    ("its_volume", "claim"),
    [
        (released() | {"status": {"phase": "Bound"}}, uploads("manual", {"volumeName": "pv-7"})),
        (released(persistentVolumeReclaimPolicy="Delete"), uploads("manual", {"volumeName": "pv-7"})),
        (union(released(), CHANGING_HANDS), uploads("manual", {"volumeName": "pv-7"})),
        (released(), pvc("other", {"storageClassName": "manual"})),
        (released(), uploads("another-class")),
        (released(capacity={"storage": "1Mi"}), uploads("manual")),
        (released(), uploads("manual", annotations={"volume.kubernetes.io/storage-provisioner": "disks.example.com"})),
    ],
    ids=["taken", "being-deleted", "changing-hands", "other-name", "other-class", "too-small", "gets-a-new-one"],
)
def test_no_other_volume_is_offered(its_volume, claim):
    (found,) = findings_of(pending_claim.CHECK, its_volume, claim | {"status": {"phase": "Pending"}})
    assert found.reason != "volume-released"


def restored(space, spec):
    """From a copy of a bound claim's manifest."""
    claim = space.create(uploads("manual", spec, annotations={"pv.kubernetes.io/bind-completed": "yes"}))
    wait_for(lambda: phase_of(space, claim) == "Lost", "the claim to be lost")
    return claim


def test_a_claim_whose_volume_is_gone_is_reported_until_that_is_made_again(space, stage):
    claim = restored(space, {"volumeName": "pv-7"})
    the_finding(space, CHECK, "uploads", "lost", "pv-7 is gone", "create a PersistentVolume of that name")
    assert not space.audit(f"--check={CHECK}")["findings"]
    stage(released(claimRef=None))
    assert not findings(space, CHECK)
    wait_for(lambda: phase_of(space, claim) == "Bound", "the claim to bind")


def test_a_lost_claim_gets_the_command_that_binds_its_released_volume(space, stage):
    stage(released())
    claim = restored(space, {"volumeName": "pv-7"})
    run_remedy(space, the_finding(space, CHECK, "uploads", "volume-released", "shop/uploads"))
    wait_for(lambda: phase_of(space, claim) == "Bound", "the claim to bind")


def test_a_lost_claim_gets_the_command_that_binds_a_volume_reserved_by_name(space, stage):
    stage(released(claimRef={"namespace": space.name, "name": "uploads"}))
    claim = restored(space, {"volumeName": "pv-7"})
    run_remedy(space, the_finding(space, CHECK, "uploads", "lost", "lacks its UID"))
    wait_for(lambda: phase_of(space, claim) == "Bound", "the claim to bind")


def test_a_lost_claim_that_names_no_volume_gets_the_command_that_lets_it_bind(space):
    claim = restored(space, {"storageClassName": "standard"})
    run_remedy(space, the_finding(space, CHECK, "uploads", "lost", "names no volume"))
    wait_for(lambda: phase_of(space, claim) == "Bound", "the claim to bind")


def test_a_volume_that_another_claim_has_is_named_unless_a_change_has_lent_it():
    claim = uploads("manual", {"volumeName": "pv-7"}, status={"phase": "Lost"})
    taken = released(claimRef={"namespace": "shop", "name": "other", "uid": "other"}) | {"status": {"phase": "Bound"}}
    (found,) = findings_of(pending_claim.CHECK, claim, taken)
    assert found.reason == "lost" and "shop/other" in found.evidence and "patch" not in found.remedy
    assert not findings_of(pending_claim.CHECK, claim, union(taken, CHANGING_HANDS))
