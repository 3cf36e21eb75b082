"""Where the stand-in puts pods and volumes.

A pod goes to the first Node, by name, that its node affinity, its volumes and its tolerations allow. A volume is tied
to a place if its class has the parameter `topologyKey`. With no Node selected, it is made at the last one.
"""

from collections.abc import Iterable

from unstuck.kube import topology
from unstuck.kube.objects import Json, labels_of, maps_at, name_of, text_at
from unstuck.kube.topology import Terms

UNSCHEDULABLE = "0 nodes are available: none is open and matches the Pod's node affinity."


def key_of(storage_class: Json) -> str:
    return text_at(storage_class, "parameters", "topologyKey")


def node_for(pod: Json, nodes: Iterable[Json], of_volumes: Iterable[Terms]) -> str:
    terms, tolerations = topology.all_of(topology.of_pod(pod["spec"]), *of_volumes), maps_at(pod, "spec", "tolerations")
    fitting = (one for one in nodes if topology.allow(terms, one) and not topology.barriers(one, tolerations))
    return min(map(name_of, fitting), default="")


def of_volume(storage_class: Json, nodes: dict[str, Json], selected: str) -> Json:
    """That part of its spec."""
    if not (key := key_of(storage_class)):
        return {}
    terms = topology.having(key, "In", [labels_of(nodes[selected or max(nodes)])[key]])
    return {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
