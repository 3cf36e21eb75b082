"""The check `released-volume`."""

from tests.audit.checks.expectations import FIX_ALL
from tests.support.objects import pvc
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
