"""A stand-in for the controller half of a CSI driver: it provisions, grows and deletes block devices.

They are `local` volumes, so the node's half is the real kubelet, which formats and mounts them and grows their file
systems. A growth takes the steps of Kubernetes' external-resizer: `Resizing` while the device grows, then
`FileSystemResizePending` until the kubelet has done its part. The file system is XFS, because growing a mounted ext4
takes CAP_SYS_RESOURCE, which root lacks in many sandboxes. A second class has ext4, and cannot grow.
"""

import sys
import time
from pathlib import Path

from tests.node.harness.disk import Disk
from tests.support.objects import obj, soon
from unstuck.demo.cluster.api import Api
from unstuck.demo.cluster.stand_in import DRIVER
from unstuck.kube.claims import requested_size
from unstuck.kube.client import unless
from unstuck.kube.objects import annotations_of, byte_count, condition_of, is_deleting, name_of, namespace_of, uid_of
from unstuck.kube.resources import CLAIM, STORAGE_CLASS, VOLUME

CLASS, OTHER_CLASS = "loop", "loop-ext4"
_FILE_SYSTEMS = {CLASS: "xfs", OTHER_CLASS: "ext4"}
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_POLL_SECONDS = 0.5


class Driver:
    def __init__(self, api):
        self._api, self._disks = api, {}

    def run(self):
        settings = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
        for name in (OTHER_CLASS, CLASS):
            self._api.create(
                obj(STORAGE_CLASS.api_version, STORAGE_CLASS.kind, name, allowVolumeExpansion=name == CLASS, **settings)
            )
        while True:
            for resource, handle in ((CLAIM, self._claim), (VOLUME, self._volume)):
                for one in self._api.select(resource):
                    if one["spec"].get("storageClassName") in _FILE_SYSTEMS and not is_deleting(one):
                        with unless(404, 409):
                            handle(one)
            time.sleep(_POLL_SECONDS)

    def _claim(self, claim):
        if claim["status"]["phase"] == "Bound":
            if volume := self._api.get(VOLUME, "", claim["spec"]["volumeName"]):
                self._resize(claim, volume)
        elif _SELECTED_NODE in annotations_of(claim) and not claim["spec"].get("volumeName"):
            self._provision(claim, f"pvc-{uid_of(claim)}")

    def _provision(self, claim, name):
        if name in self._disks:
            return
        disk = self._disks[name] = Disk(byte_count(requested_size(claim)))
        on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [annotations_of(claim)[_SELECTED_NODE]]}
        spec = {
            "accessModes": claim["spec"]["accessModes"],
            "storageClassName": claim["spec"]["storageClassName"],
            "capacity": {"storage": requested_size(claim)},
            "persistentVolumeReclaimPolicy": "Delete",
            "local": {"path": disk.path, "fsType": _FILE_SYSTEMS[claim["spec"]["storageClassName"]]},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
            "claimRef": {"namespace": namespace_of(claim), "name": name_of(claim), "uid": uid_of(claim)},
        }
        self._api.create(
            obj("v1", VOLUME.kind, name, annotations={"pv.kubernetes.io/provisioned-by": DRIVER}, spec=spec)
        )

    def _resize(self, claim, volume):
        size = requested_size(claim)
        if condition_of(claim, "Resizing"):
            self._disks[name_of(volume)].grow(byte_count(size))
            self._api.patch(VOLUME, "", name_of(volume), {"spec": {"capacity": {"storage": size}}})
            waiting = "Waiting for user to (re-)start a pod to finish file system resize of volume on node."
            self._report(claim, "FileSystemResizePending", "NodeResizePending", waiting)
        elif byte_count(size) > byte_count(volume["spec"]["capacity"]["storage"]):
            self._report(claim, "Resizing", "ControllerResizeInProgress")

    def _report(self, claim, condition, state, message=""):
        status = {
            "conditions": [{"type": condition, "status": "True", "message": message, "lastTransitionTime": soon(0)}],
            "allocatedResources": {"storage": requested_size(claim)},
            "allocatedResourceStatuses": {"storage": state},
        }
        self._api.patch(CLAIM, namespace_of(claim), name_of(claim), {"status": status}, "status")

    def _volume(self, volume):
        if volume["status"]["phase"] == "Released" and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            self._api.delete(VOLUME, "", name_of(volume))
            self._disks.pop(name_of(volume)).close()


if __name__ == "__main__":
    Driver(Api(Path(sys.argv[1]))).run()
