"""A stand-in for the controller half of a CSI driver: it provisions, grows and deletes block devices.

They are `local` volumes, so the node's half is the real kubelet, which formats and mounts them and grows their file
systems. A growth takes the steps of Kubernetes' external-resizer: `Resizing` while the device grows, then
`FileSystemResizePending` until the kubelet has done its part. The file system is XFS, because growing a mounted ext4
takes CAP_SYS_RESOURCE, which root lacks in many sandboxes. The other classes have ext4, and cannot grow.

An `Immediate` claim that names no node gets its volume in the last zone, wherever its pod is. Nothing is attached, so
two nodes of a zone can mount one volume at once, and then share its file system. A real disk would refuse the second:
a test of zonal volumes must check that by itself.
"""

import asyncio
import sys
from contextlib import aclosing
from pathlib import Path

from tests.node.harness.disk import Disk
from tests.node.harness.node import HOST_LABEL, NODES, ZONE_LABEL
from tests.support.objects import obj, soon
from unstuck.demo.cluster.api import Api
from unstuck.demo.cluster.stand_in import DRIVER
from unstuck.kube.claims import requested_size, selected_node
from unstuck.kube.client import Query, unless
from unstuck.kube.objects import (
    annotations_of,
    byte_count,
    condition_of,
    is_deleting,
    maps_at,
    name_of,
    namespace_of,
    uid_of,
)
from unstuck.kube.resources import CLAIM, STORAGE_CLASS, VOLUME

CLASS, OTHER_CLASS, ZONAL, IMMEDIATE = "loop", "loop-ext4", "zonal", "zonal-immediate"
ONLY_ON = {node: f"only-{node.name}" for node in NODES}
_PAUSE_SECONDS = 0.5


def _class(reach, file_system="ext4", **more):
    """`reach` is the label that the nodes which can mount a volume have in common."""
    parameters = {"reach": reach, "fsType": file_system}
    return {"provisioner": DRIVER, "parameters": parameters, "volumeBindingMode": "WaitForFirstConsumer"} | more


def _only_on(node):
    return [{"matchLabelExpressions": [{"key": HOST_LABEL, "values": [node.name]}]}]


CLASSES = {
    CLASS: _class(HOST_LABEL, "xfs", allowVolumeExpansion=True),
    OTHER_CLASS: _class(HOST_LABEL),
    ZONAL: _class(ZONE_LABEL),
    IMMEDIATE: _class(ZONE_LABEL, volumeBindingMode="Immediate"),
    **{name: _class(HOST_LABEL, allowedTopologies=_only_on(node)) for node, name in ONLY_ON.items()},
}


def _allows(storage_class, node):
    def matches(term):
        return all(node.labels.get(one["key"]) in one["values"] for one in term["matchLabelExpressions"])

    terms = maps_at(storage_class, "allowedTopologies")
    return not terms or any(map(matches, terms))


def _place(claim, storage_class):
    """The node whose volume it is to be, or in whose zone. Without one, the claim waits."""
    allowed = [node for node in NODES if _allows(storage_class, node)]
    if selected := selected_node(claim):
        return next((node for node in allowed if node.name == selected), None)
    return allowed[-1] if allowed and storage_class["volumeBindingMode"] == "Immediate" else None


class Driver:
    def __init__(self, api):
        self._api, self._disks = api, {}

    def run(self):
        for name, settings in CLASSES.items():
            self._api.create(obj(STORAGE_CLASS.api_version, STORAGE_CLASS.kind, name, **settings))
        self._api.call(self._follow_both())

    async def _follow_both(self):
        await asyncio.gather(self._follow(CLAIM, self._claim), self._follow(VOLUME, self._volume))

    async def _follow(self, resource, handle):
        """It lists again after every change, and so never acts on an event that is out of date."""
        kube, query = self._api.kube, Query(resource)
        while True:
            async for page in kube.pages(query):
                for one in page.objects():
                    if not is_deleting(one):
                        with unless(404, 409):
                            await asyncio.to_thread(handle, one)
            await asyncio.sleep(_PAUSE_SECONDS)
            with unless(410):
                async with aclosing(kube.watch(query, page.metadata["resourceVersion"], 3600)) as events:
                    async for kind, _ in events:
                        if kind in ("ADDED", "MODIFIED"):
                            break

    def _claim(self, claim):
        if not (name := claim["spec"].get("volumeName")):
            if annotations_of(claim).get("volume.kubernetes.io/storage-provisioner") == DRIVER:
                self._provision(claim, f"pvc-{uid_of(claim)}")
        elif (
            claim["status"]["phase"] == "Bound" and name in self._disks and (volume := self._api.get(VOLUME, "", name))
        ):
            self._resize(claim, volume)

    def _provision(self, claim, name):
        storage_class = self._api.get(STORAGE_CLASS, "", claim["spec"]["storageClassName"])
        if name in self._disks or not storage_class or not (node := _place(claim, storage_class)):
            return
        disk = self._disks[name] = Disk(byte_count(requested_size(claim)))
        reach = storage_class["parameters"]["reach"]
        within = {"key": reach, "operator": "In", "values": [node.labels[reach]]}
        spec = {
            "accessModes": claim["spec"]["accessModes"],
            "storageClassName": name_of(storage_class),
            "capacity": {"storage": requested_size(claim)},
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "local": {"path": disk.path, "fsType": storage_class["parameters"]["fsType"]},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [within]}]}},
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
        state = volume["status"]["phase"], volume["spec"]["persistentVolumeReclaimPolicy"]
        if name_of(volume) in self._disks and state == ("Released", "Delete"):
            self._api.delete(VOLUME, "", name_of(volume))
            self._disks.pop(name_of(volume)).close()


if __name__ == "__main__":
    Driver(Api(Path(sys.argv[1]))).run()
