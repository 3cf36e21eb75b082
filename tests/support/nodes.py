"""More Nodes for the stand-in, and classes whose volumes are tied to a Node or a zone."""

from contextlib import contextmanager

from tests.support.objects import obj
from unstuck.demo.cluster import stand_in
from unstuck.kube import topology
from unstuck.kube.objects import text_at
from unstuck.kube.resources import NODE, POD, STORAGE_CLASS

OLD, NEAR, FAR = "node-a", "node-a2", "node-a3"  # the stand-in prefers them in this order; the last is in zone-b
_ONLY_FAR = [{"matchLabelExpressions": [{"key": topology.HOSTNAME, "values": [FAR]}]}]
_CLASSES = {
    "by-node": (topology.HOSTNAME, {}),
    "by-zone": (topology.ZONE, {}),
    "at-once": (topology.ZONE, {"volumeBindingMode": "Immediate"}),
    "far": (topology.HOSTNAME, {"allowedTopologies": _ONLY_FAR}),
    "far-at-once": (topology.HOSTNAME, {"allowedTopologies": _ONLY_FAR, "volumeBindingMode": "Immediate"}),
}


@contextmanager
def three_nodes(api):
    api.call(stand_in.add_node(api.kube, NEAR))
    api.call(stand_in.add_node(api.kube, FAR, "zone-b"))
    for name, (key, more) in _CLASSES.items():
        how = {"provisioner": stand_in.DRIVER, "volumeBindingMode": "WaitForFirstConsumer"} | more
        api.create(obj(STORAGE_CLASS.api_version, STORAGE_CLASS.kind, name, parameters={"topologyKey": key}, **how))
    try:
        yield
    finally:
        for resource, names in ((NODE, (NEAR, FAR)), (STORAGE_CLASS, _CLASSES)):
            for name in names:
                api.delete(resource, "", name)


@contextmanager
def cordoned(api, name):
    api.patch(NODE, "", name, {"spec": {"unschedulable": True}})
    try:
        yield
    finally:
        api.patch(NODE, "", name, {"spec": {"unschedulable": None}})


@contextmanager
def not_ready(api, name):
    def set_to(status):
        api.patch(NODE, "", name, {"status": {"conditions": [{"type": "Ready", "status": status}]}}, "status")

    set_to("Unknown")
    try:
        yield
    finally:
        set_to("True")


def nodes_of(space):
    return {one["metadata"]["name"]: text_at(one, "spec", "nodeName") for one in space.api.select(POD, space.name)}
