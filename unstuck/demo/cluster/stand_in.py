"""A stand-in for the scheduler, the kubelet and a storage driver. It runs no container and stores no byte.

It binds pods, marks them Ready and finishes their deletion, and it provisions, grows and deletes volumes.
A pod never becomes Ready if an image's name has "broken" in it, or while it has the annotation `stand-in/unready`.
A claim with the annotation `stand-in/resize` gets that condition instead of growing.
It serves the Node `node-a`, and any other whose name begins so. `stand_in_places.py` says what goes where.
`stand_in_data.py` says what stands in for a volume's files, and for the mover.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from unstuck.demo.cluster import stand_in_data, stand_in_places
from unstuck.formats import annotations
from unstuck.kube import topology
from unstuck.kube.claims import SELECTED_NODE, requested_size, selected_node, volume_of
from unstuck.kube.client import Kube, KubeError, Query, connect, unless
from unstuck.kube.objects import (
    Json,
    annotations_of,
    claims_named_by,
    condition_of,
    contains,
    dig,
    finalizers_of,
    format_time,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    quantity,
    text_at,
    uid_of,
    with_annotation,
)
from unstuck.kube.resources import CLAIM, NODE, POD, STORAGE_CLASS, VOLUME, Ref, Resource

NODE_NAME = "node-a"
DRIVER = "stand-in.kube-unstuck.io"
_CLASSES = {"standard": True, "fixed": False}  # and whether they expand; the first is the default
_ASKED_OF = "volume.kubernetes.io/storage-provisioner"
_AS_CLAIMED = ("accessModes", "storageClassName", "volumeMode", "volumeAttributesClassName")


async def add_node(kube: Kube, name: str, zone: str = "zone-a") -> None:
    """The API server taints a new Node as not ready, and the controller that would lift that is switched off."""
    labels = {"kubernetes.io/os": "linux", topology.HOSTNAME: name, topology.ZONE: zone}
    made = await kube.create(NODE, {"metadata": {"name": name, "labels": labels}})
    await kube.patch(Ref.to(NODE, made, unchanged=False), {"spec": {"taints": None}})
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    await kube.patch(Ref.to(NODE, made, unchanged=False), ready, "status")


class StandIn:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._unscheduled: dict[str, Json] = {}
        self._movers: dict[str, Json] = {}
        self._nodes: dict[str, Json] = {}
        self._provisioned: set[str] = set()  # the UIDs of claims

    async def run(self) -> None:
        for name, expands in _CLASSES.items():
            notes = {"storageclass.kubernetes.io/is-default-class": str(name == "standard").lower()}
            made = {
                "metadata": {"name": name, "annotations": notes},
                "provisioner": DRIVER,
                "allowVolumeExpansion": expands,
            }
            await self._kube.create(STORAGE_CLASS, made)
        await add_node(self._kube, NODE_NAME)
        handlers = {NODE: self._node, POD: self._pod, CLAIM: self._claim, VOLUME: self._volume}
        await asyncio.gather(*(self._follow(resource, handle) for resource, handle in handlers.items()))

    async def _follow(self, resource: Resource, handle: Callable[[Json], Awaitable[None]]) -> None:
        while True:
            try:
                async for page in self._kube.pages(Query(resource)):
                    version = page.metadata["resourceVersion"]
                    for obj in page.objects():
                        with unless(404, 409):
                            await handle(obj)
                async for kind, obj in self._kube.watch(Query(resource), version, 3600):
                    if kind == "DELETED":
                        self._unscheduled.pop(uid_of(obj), None)
                        self._movers.pop(uid_of(obj), None)
                        self._nodes.pop(name_of(obj) if resource is NODE else "", None)
                    elif kind in ("ADDED", "MODIFIED"):
                        with unless(404, 409):
                            await handle(obj)
            except KubeError as error:
                print(error, flush=True)
                await asyncio.sleep(0.2)

    async def _node(self, node: Json) -> None:
        if name_of(node).startswith(NODE_NAME):
            self._nodes[name_of(node)] = node
            for pod in list(self._unscheduled.values()):
                await self._schedule(pod)

    async def _pod(self, pod: Json) -> None:
        ref, node = Ref.to(POD, pod, unchanged=False), text_at(pod, "spec", "nodeName")
        self._unscheduled.pop(ref.uid, None)
        if not node and not is_deleting(pod):
            self._unscheduled[ref.uid] = pod
            await self._schedule(pod)
        elif node.startswith(NODE_NAME) and is_deleting(pod):
            # The API server removes a pod in a second write, which it skips if the client has hung up meanwhile. So
            # a pod with no grace period left needs the kubelet too, unless it is finalizers that hold it.
            if dig(pod, "metadata", "deletionGracePeriodSeconds") or not finalizers_of(pod):
                if annotations.MOVE in finalizers_of(pod):
                    await self._kube.patch(ref, {"status": {"phase": "Succeeded", "conditions": None}}, "status")
                await self._kube.delete(ref, gracePeriodSeconds=0)
        elif node.startswith(NODE_NAME) and annotations.MOVE in labels_of(pod):
            self._movers[ref.uid] = pod
            await stand_in_data.act_as_mover(self._kube, pod)
        elif node.startswith(NODE_NAME) and text_at(pod, "status", "phase") in ("Pending", "Running"):
            if text_at(pod, "status", "phase") == "Pending":
                await stand_in_data.sign(self._kube, pod)
            broken = any("broken" in container["image"] for container in pod["spec"]["containers"])
            ready = str(not broken and "stand-in/unready" not in annotations_of(pod))
            if condition_of(pod, "Ready").get("status") != ready:
                conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": format_time(time.time())}]
                status = {"phase": "Running", "conditions": conditions, "podIP": stand_in_data.POD_ADDRESS}
                await self._kube.patch(Ref.to(POD, pod), {"status": status}, "status")

    async def _schedule(self, pod: Json) -> None:
        claims = [await self._kube.get(Ref(CLAIM, namespace_of(pod), name)) or {} for name in claims_named_by(pod)]
        if dig(pod, "spec", "schedulingGates") or not all(claims) or any(map(is_deleting, claims)):
            return
        unbound, places = [claim for claim in claims if text_at(claim, "status", "phase") != "Bound"], []
        for claim in (claim for claim in claims if claim["spec"].get("storageClassName") not in _CLASSES):
            volume = await self._kube.get(Ref(VOLUME, "", volume_of(claim))) if volume_of(claim) else None
            places.append(topology.of_volume(volume) if volume else topology.of_class(await self._class_of(claim)))
        with unless(404, 409):
            if not (node := stand_in_places.node_for(pod, self._nodes.values(), places)):
                why = {"status": "False", "reason": "Unschedulable", "message": stand_in_places.UNSCHEDULABLE}
                if not contains(condition_of(pod, "PodScheduled"), why):
                    status = {"conditions": [{"type": "PodScheduled", **why}]}
                    await self._kube.patch(Ref.to(POD, pod), {"status": status}, "status")
            elif not unbound:
                binding = {
                    "metadata": {"name": name_of(pod), "uid": uid_of(pod)},
                    "target": {"kind": "Node", "name": node},
                }
                await self._kube.request("POST", POD.path(namespace_of(pod), name_of(pod), "binding"), binding)
            for claim in (claim for claim in unbound if node and not (selected_node(claim) or volume_of(claim))):
                found = await self._class_of(claim)
                if stand_in_places.key_of(found) and found["volumeBindingMode"] != "Immediate":
                    await self._kube.patch(
                        Ref.to(CLAIM, claim, unchanged=False), with_annotation({}, SELECTED_NODE, node)
                    )

    async def _class_of(self, claim: Json) -> Json:
        """Only one that a test has made."""
        name = claim["spec"].get("storageClassName")
        return (name and name not in _CLASSES and await self._kube.get(Ref(STORAGE_CLASS, "", name))) or {}

    async def _claim(self, claim: Json) -> None:
        spec, size, bound = claim["spec"], requested_size(claim), text_at(claim, "status", "phase") == "Bound"
        for pod in list(self._movers.values()):  # the claim may have been told to steer one
            # It is read again, since one that has ended would write to its copy once more.
            now = await self._kube.get(Ref.to(POD, pod)) if namespace_of(pod) == namespace_of(claim) else None
            if now and uid_of(now) == uid_of(pod):  # the next one of that name may have no Node yet
                with unless(404, 409):
                    await stand_in_data.act_as_mover(self._kube, now)
        if is_deleting(claim):
            return
        # The volume controller asks for a volume only if none is reserved for the claim.
        if (
            not spec.get("volumeName")
            and annotations_of(claim).get(_ASKED_OF) == DRIVER
            and (spec.get("storageClassName") in _CLASSES or stand_in_places.key_of(await self._class_of(claim)))
        ):
            if uid_of(claim) not in self._provisioned:
                await self._provision(claim)
                self._provisioned.add(uid_of(claim))
        elif bound and quantity(size) > quantity(dig(claim, "status", "capacity", "storage")):
            status: Json = {"capacity": {"storage": size}, "conditions": None}
            if stuck := annotations_of(claim).get("stand-in/resize"):
                status = {"conditions": [{"type": stuck, "status": "True"}]}
            await self._kube.patch(Ref(VOLUME, "", spec["volumeName"]), {"spec": {"capacity": {"storage": size}}})
            await self._kube.patch(Ref.to(CLAIM, claim), {"status": status}, "status")
        for pod in list(self._unscheduled.values()) if bound else ():
            if namespace_of(pod) == namespace_of(claim) and name_of(claim) in claims_named_by(pod):
                await self._schedule(pod)

    async def _provision(self, claim: Json) -> None:
        name, spec = f"pvc-{uid_of(claim)}", claim["spec"]
        volume = {
            **{key: spec[key] for key in _AS_CLAIMED if key in spec},
            "capacity": {"storage": requested_size(claim)},
            "persistentVolumeReclaimPolicy": "Delete",
            **stand_in_places.of_volume(await self._class_of(claim), self._nodes, selected_node(claim)),
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": {
                "apiVersion": "v1",
                "kind": CLAIM.kind,
                "namespace": namespace_of(claim),
                "name": name_of(claim),
                "uid": uid_of(claim),
            },
        }
        metadata = {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}}
        await self._kube.create(VOLUME, {"metadata": metadata, "spec": volume})

    async def _volume(self, volume: Json) -> None:
        released = text_at(volume, "status", "phase") == "Released" and not is_deleting(volume)
        if (
            released
            and text_at(volume, "spec", "csi", "driver") == DRIVER
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        ):
            await self._kube.delete(Ref.to(VOLUME, volume))


async def _main() -> None:
    async with connect() as kube:
        await StandIn(kube).run()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(_main())
