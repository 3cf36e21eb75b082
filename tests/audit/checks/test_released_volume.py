"""The check `released-volume`."""

import pytest

from tests.audit.checks.expectations import FIX_ALL
from tests.support.caches import findings_of
from tests.support.objects import pvc, volume
from unstuck.audit.checks.released_volume import CHECK
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.resources import CLAIM, VOLUME


def test_a_released_volume_is_reported(space):
    bound = space.bound(pvc("uploads"))
    space.api.patch(VOLUME, "", bound["spec"]["volumeName"], {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    space.api.delete(CLAIM, space.name, "uploads")
    wait_for(lambda: space.volume(bound)["status"]["phase"] == "Released", "the volume to be released")
    found = space.audit("--fix", config=FIX_ALL)["findings"]
    assert [(one["check"], one["name"], one["outcome"]) for one in found] == [
        ("released-volume", bound["spec"]["volumeName"], "reported")
    ]
    assert space.audit()["findings"] == []


@pytest.mark.parametrize(
    ("name", "spec", "is_wanted"), [("new", {"volumeName": "disk"}, True), ("data", {}, True), ("new", {}, False)]
)
def test_nobody_is_told_to_delete_a_disk_that_a_claim_waits_for(name, spec, is_wanted):
    released = volume("disk", "shop", "data") | {"status": {"phase": "Released"}}
    (found,) = findings_of(CHECK, released, pvc(name, spec, status={"phase": "Pending"}))
    assert ("delete" in found.remedy, f"pvc/{name}" in found.remedy) == (not is_wanted, is_wanted)
