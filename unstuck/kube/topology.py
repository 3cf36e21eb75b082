"""Which Nodes a volume, a storage class or a pod allows."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from unstuck.kube import selectors
from unstuck.kube.objects import Json, condition_of, dig, labels_of, map_at, maps_at, name_of

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
CORDON = "node.kubernetes.io/unschedulable"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PARTS = ("matchExpressions", "matchFields")
Terms = list[Json]  # as in `nodeSelectorTerms`: a Node must match one. With none, any Node will do.


def having(key: str, operator: str, values: Iterable[str]) -> Terms:
    return [{"matchExpressions": [{"key": key, "operator": operator, "values": sorted(values)}]}]


def hostname_of(node: Json) -> str:
    return str(labels_of(node).get(HOSTNAME, name_of(node)))


def only(node: Json) -> Terms:
    """By the label that local volumes use, which need not be the Node's name."""
    return having(HOSTNAME, "In", [hostname_of(node)]) if HOSTNAME in labels_of(node) else _named(name_of(node))


def _named(name: str) -> Terms:
    return [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]


def of_volume(volume: Json) -> Terms:
    return maps_at(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")


def of_class(storage_class: Json) -> Terms:
    terms = (maps_at(term, "matchLabelExpressions") for term in maps_at(storage_class, "allowedTopologies"))
    return [{"matchExpressions": [one | {"operator": "In"} for one in term]} for term in terms]


def of_pod(spec: Json) -> Terms:
    selected = (having(key, "In", [value]) for key, value in map_at(spec, "nodeSelector").items())
    own = _named(spec["nodeName"]) if spec.get("nodeName") else []
    return own or all_of(maps_at(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"), *selected)


def all_of(*each: Terms) -> Terms:
    choices = product(*filter(None, each)) if any(each) else ()
    joined = ({part: [one for term in terms for one in maps_at(term, part)] for part in _PARTS} for terms in choices)
    return [{part: found for part, found in term.items() if found} for term in joined]


def as_selectors(terms: Terms) -> list[Json]:
    """Nothing is assumed of the operators Gt and Lt, which label selectors lack."""
    joined = ([one for part in _PARTS for one in maps_at(term, part)] for term in terms)
    return [{"matchExpressions": [one for one in term if one["operator"] not in ("Gt", "Lt")]} for term in joined]


def admit(terms: Terms, name: str, labels: Mapping[str, str]) -> bool:
    known = {**labels, "metadata.name": name}
    return not terms or any(selectors.selects(one, known) for one in as_selectors(terms))


def allow(terms: Terms, node: Json) -> bool:
    return admit(terms, name_of(node), labels_of(node))


def is_ready(node: Json) -> bool:
    return condition_of(node, "Ready").get("status") == "True"


def is_cordoned(node: Json) -> bool:
    return bool(dig(node, "spec", "unschedulable"))


def barriers(node: Json, tolerations: Sequence[Json] = ()) -> list[str]:
    """The keys of the taints by which somebody keeps new pods off the Node. Those of its conditions are left out."""
    taints = [one for one in maps_at(node, "spec", "taints") if not one["key"].startswith("node.kubernetes.io/")]
    taints += [{"key": CORDON, "effect": "NoSchedule"}] if is_cordoned(node) else []
    kept_off = (one for one in taints if one["effect"] == "NoSchedule")
    return [taint["key"] for taint in kept_off if not any(_tolerates(one, taint) for one in tolerations)]


def _tolerates(toleration: Json, taint: Json) -> bool:
    is_about_it = all(toleration.get(field) in (None, "", taint[field]) for field in ("key", "effect"))
    return is_about_it and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))


def tolerating(keys: Iterable[str]) -> list[Json]:
    return [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys]


def why_closed(node: Json, tolerations: Sequence[Json]) -> str:
    """Why no pod with these tolerations can start on the Node. It is empty if one can."""
    if not is_ready(node):
        return "is not ready"
    keys = barriers(node, tolerations)
    return "is cordoned" if CORDON in keys else f"has the taint {keys[0]}" if keys else ""
