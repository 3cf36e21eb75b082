"""The check `terminating-volume`."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.objects import obj, pvc
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import finalizers_of, name_of, text_at
from unstuck.kube.resources import ATTACHMENT, VOLUME

CHECK, ATTACHER = "terminating-volume", "external-attacher/old-example-com"
PROVISIONER = "external-provisioner.volume.kubernetes.io/finalizer"


@pytest.fixture
def deleted(space, stage):
    def delete(*finalizers, **spec):
        spec |= {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "none"}
        spec["csi"] = {"driver": "old.example.com", "volumeHandle": "v1"}
        made = stage(obj("v1", VOLUME.kind, f"pv-{space.name}", metadata={"finalizers": list(finalizers)}, spec=spec))
        space.api.delete(VOLUME, "", name_of(made))
        wait_for(
            lambda: finalizers_of(space.api.get(VOLUME, "", name_of(made))) == list(finalizers), "the protection to go"
        )
        return name_of(made)

    return delete


def test_one_that_waits_for_an_attacher_that_is_gone_goes_by_the_printed_command(space, deleted):
    name = deleted(ATTACHER)
    run_remedy(space, the_finding(space, CHECK, name, "attacher", ATTACHER, "old.example.com", everywhere=True))
    assert not space.api.get(VOLUME, "", name)


def test_nobody_is_told_to_remove_the_finalizer_of_one_that_is_attached(space, deleted, stage):
    name = deleted(ATTACHER)
    spec = {"attacher": "old.example.com", "nodeName": "node-a", "source": {"persistentVolumeName": name}}
    stage(obj(ATTACHMENT.api_version, ATTACHMENT.kind, "csi-1", spec=spec))
    found = the_finding(space, CHECK, name, "still-attached", "node-a", "csi-1", everywhere=True)
    assert "patch" not in found["remedy"] and run_remedy(space, found)
    reader = space.user("reader", ("*", "namespaces persistentvolumes", "list"), cluster_wide=True)
    done = space.unstuck("audit", f"--check={CHECK}", "--after=0s", kubeconfig=reader)
    assert ATTACHER in done.stdout and "patch" not in done.stdout


@pytest.mark.parametrize(
    ("finalizer", "reason", "says"),
    [
        (PROVISIONER, "provisioner", "old.example.com has not deleted the disk"),
        ("backup.example.com/hold", "finalizer", ""),
    ],
)
def test_a_released_one_names_its_finalizer_and_is_no_released_volume(space, deleted, finalizer, reason, says):
    gone = {"namespace": space.name, "name": "gone", "uid": "1"}
    name = deleted(finalizer, claimRef=gone, persistentVolumeReclaimPolicy="Delete")
    wait_for(
        lambda: text_at(space.api.get(VOLUME, "", name), "status", "phase") in ("Released", "Failed"), "its release"
    )
    run_remedy(space, the_finding(space, CHECK, name, reason, finalizer, says))
    assert not findings(space, "released-volume")


def test_one_that_is_still_bound_is_put_on_retain_by_the_printed_command(space):
    claim = space.bound(pvc("files"))
    name = name_of(space.volume(claim))
    assert not findings(space, CHECK)
    space.api.delete(VOLUME, "", name)
    assert space.audit(f"--check={CHECK}")["findings"] == []
    run_remedy(space, the_finding(space, CHECK, name, "still-bound", "files", "data can then be lost", "Retain"))
    saved = run_remedy(space, the_finding(space, CHECK, name, "still-bound", "its disk stays"))
    assert "persistentVolumeReclaimPolicy: Retain" in saved
