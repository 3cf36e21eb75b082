"""The check `stale-attachment`."""

import pytest

from tests.audit.checks.expectations import findings, the_finding
from tests.support.objects import obj, pvc
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.stand_in import DRIVER
from unstuck.kube.resources import ATTACHMENT

CHECK = "stale-attachment"


@pytest.fixture
def attach(space, stage):
    claim = space.bound(pvc("data"))

    def attach(node="node-a", volume=claim["spec"]["volumeName"], **status):
        spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume}}
        metadata, status = {"finalizers": ["external-attacher/stand-in"]}, {"attached": True, **status}
        stage(obj(ATTACHMENT.api_version, ATTACHMENT.kind, "csi-1", metadata=metadata, spec=spec, status=status))

    return attach


def test_one_whose_node_is_gone_is_reported_in_the_namespace_of_its_claim(space, attach):
    attach(node="node-gone")
    found = the_finding(space, CHECK, "csi-1", "node-gone", "node-gone, which is gone", "delete volumeattachment csi-1")
    assert found["namespace"] == space.name
    report = space.audit(f"--check={CHECK}")
    assert (report["findings"], report["tooYoung"]) == ([], 1)


def test_one_whose_volume_is_gone_is_reported(space, attach):
    attach(volume="pv-gone")
    the_finding(space, CHECK, "csi-1", "volume-gone", "pv-gone, which is gone", everywhere=True)


def test_one_that_cannot_detach_is_reported_with_the_drivers_error(space, attach, plant):
    attach(detachError={"message": "the disk is busy"})
    space.api.delete(ATTACHMENT, "", "csi-1")
    the_finding(space, CHECK, "csi-1", "not-detaching", "the disk is busy", DRIVER)
    plant.run({"checks": {CHECK: {"after": "0s"}}})
    wait_for(lambda: plant.auditor.metric("unstuck_findings", check=CHECK, namespace=space.name), "the finding")


def test_one_whose_node_and_volume_exist_is_left_alone(space, attach):
    attach(attachError={"message": "a first try that failed"})
    assert not findings(space, CHECK, everywhere=True)


@pytest.mark.parametrize(
    ("status", "says"),
    [({"attachError": {"message": "8 volumes are attached"}}, "8 volumes are attached"), ({}, "controller runs")],
)
def test_one_that_does_not_attach_is_reported_with_its_claim(space, attach, status, says):
    attach(attached=False, **status)
    found = the_finding(space, CHECK, "csi-1", "not-attaching", "the claim data", "node-a", says)
    assert found["namespace"] == space.name
    assert not space.audit(f"--check={CHECK}")["findings"]
