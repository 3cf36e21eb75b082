"""The volumes that moves leave: as objects that no cluster has stored, and on a cluster without running a move."""

from tests.support.objects import obj, pvc
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations, stored
from unstuck.kube.claims import is_released, volume_of
from unstuck.kube.objects import format_time, name_of, union
from unstuck.kube.resources import CLAIM, VOLUME
from unstuck.moves.volumes import policy

NAME = "data-db-0"
MADE, MOVED = 1000, 2000


def _stored(name, created):
    return {"uid": f"{name}-uid", "resourceVersion": "1", "creationTimestamp": format_time(created)}


def volume(name, claim=NAME, phase="Bound", created=MADE, uid="", **more):
    claim_ref = {"namespace": "shop", "name": claim, "uid": uid or f"{claim}-uid"}
    spec = {"claimRef": claim_ref, stored.POLICY: "Delete", "storageClassName": "gp2", "csi": {"driver": "disks"}}
    metadata = _stored(name, created) | {"annotations": {"pv.kubernetes.io/provisioned-by": "disks"}}
    made = {"apiVersion": "v1", "kind": VOLUME.kind, "metadata": {"name": name, **metadata}}
    return union(made | {"spec": spec, "status": {"phase": phase}}, more)


def old(name="pvc-a", to="pvc-b", record=None, **more):
    saved = {"metadata": {"namespace": "shop", "name": NAME, "uid": f"had-{name}"}}
    fields = {"claim": saved, "at": format_time(MOVED), "reclaim_policy": "Delete"} | ({"moved_to": to} if to else {})
    notes = {annotations.SET_ASIDE: stored.encode(stored.SetAside(**fields | (record or {})))}
    aside = {"metadata": {"annotations": notes}, "spec": {stored.POLICY: "Retain"}}
    return union(volume(name, **{"phase": "Released", "uid": f"had-{name}"} | more), aside)


def claim(name=NAME, on="pvc-b", phase="Bound", **metadata):
    made = obj("v1", CLAIM.kind, name, spec={"volumeName": on}, status={"phase": phase})
    return union(made, {"metadata": {"namespace": "shop", **_stored(name, MOVED), **metadata}})


def moved(space, name="files", storage_class="fixed"):
    """As a move to that class leaves the claim, which is made if need be. Gives the name of its old volume."""
    before = space.api.get(CLAIM, space.name, name) or space.bound(pvc(name))
    copy = f"copy-of-{volume_of(before)}"
    spec = {key: space.volume(before)["spec"][key] for key in ("accessModes", "capacity", "csi", stored.POLICY)}
    spec |= {"storageClassName": storage_class, "claimRef": {"namespace": space.name, "name": name}}
    metadata = {"name": copy, "annotations": space.volume(before)["metadata"]["annotations"]}
    space.api.create({"apiVersion": "v1", "kind": VOLUME.kind, "metadata": metadata, "spec": spec})
    set_aside(space, before, copy)
    space.bound(pvc(name, {"storageClassName": storage_class, "volumeName": copy}))
    return volume_of(before)


def set_aside(space, bound, successor=""):
    wait_for(lambda: space.volume(bound)["status"]["phase"] == "Bound", "the volume to be bound")
    space.api.call(policy.set_aside(space.api.kube, space.volume(bound), bound, successor))
    space.api.delete(CLAIM, space.name, name_of(bound))
    wait_for(lambda: not space.get(bound) and is_released(space.volume(bound)), "the volume to be released")
    return volume_of(bound)
