"""Which Nodes a volume, a storage class or a pod allows."""

from collections.abc import Iterable, Mapping
from itertools import product

from unstuck.kube import selectors
from unstuck.kube.objects import Json, condition_of, dig, labels_of, map_at, maps_at, name_of

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PARTS = ("matchExpressions", "matchFields")
Terms = list[Json]  # as in `nodeSelectorTerms`: a Node must match one. With none, any Node will do.


def having(key: str, operator: str, values: Iterable[str]) -> Terms:
    return [{"matchExpressions": [{"key": key, "operator": operator, "values": sorted(values)}]}]


def hostname_of(node: Json) -> str:
    return str(labels_of(node).get(HOSTNAME, name_of(node)))


def only(node: Json) -> Terms:
    """By its label, since Karpenter leaves a pod with `matchFields` out of its plans."""
    if HOSTNAME in labels_of(node):
        return having(HOSTNAME, "In", [hostname_of(node)])
    return [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name_of(node)]}]}]


def of_volume(volume: Json) -> Terms:
    return maps_at(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")


def of_class(storage_class: Json) -> Terms:
    terms = (maps_at(term, "matchLabelExpressions") for term in maps_at(storage_class, "allowedTopologies"))
    return [{"matchExpressions": [one | {"operator": "In"} for one in term]} for term in terms]


def of_pod(spec: Json) -> Terms:
    selected = (having(key, "In", [value]) for key, value in map_at(spec, "nodeSelector").items())
    return all_of(maps_at(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"), *selected)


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
