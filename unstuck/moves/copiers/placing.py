"""What a mover asks of the scheduler. With `nodeName` it would skip that, and a new claim would never be bound."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from unstuck.kube import selectors, topology
from unstuck.kube.objects import Json, dig, is_deleting, labels_of, map_at, maps_at, name_of, quantity, union
from unstuck.kube.topology import REQUIRED, Terms
from unstuck.moves.interfaces import Usage
from unstuck.moves.pods import Placement

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_POD_NAME = "statefulset.kubernetes.io/pod-name"


@dataclass(frozen=True)
class Neighbour:
    """Another pod of the namespace, and the Node that it will be on when the holder comes to start."""

    pod: Json
    node: Json
    will_move: bool = False


def _on(terms: Terms) -> Json:
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}} if terms else {}


def beside(usage: Usage, *more: Terms) -> Placement:
    """On the holder's Node, or else on one that the holder could start on."""
    terms = topology.only(usage.host) if usage.host else topology.of_pod(usage.like)
    return Placement({"affinity": _on(topology.all_of(terms, *more))})


def to_read(usage: Usage, nodes: Sequence[Json]) -> Placement:
    """`nodes` can reach the old volumes. Somebody who empties one has, as a rule, closed it to new pods first."""
    taints = set.intersection(*(set(topology.barriers(one, usage.tolerations)) for one in nodes)) if nodes else set()
    terms = topology.only(usage.host) if usage.host else []
    return Placement({"affinity": _on(terms), "tolerations": topology.tolerating(sorted({topology.CORDON, *taints}))})


def in_its_stead(
    usage: Usage, resources: Json, terms: Terms, nodes: Sequence[Json], neighbours: Sequence[Neighbour]
) -> Placement:
    """Where this pod fits, the holder will. It keeps the room free too."""
    like = usage.like
    shunned = (*_spread_out(usage, nodes, neighbours), *_kept_away(usage, neighbours))
    affinity = _on(topology.all_of(topology.of_pod(like), terms, *shunned))
    if preferred := maps_at(like, "affinity", "nodeAffinity", _PREFERRED):
        affinity = union(affinity, {"nodeAffinity": {_PREFERRED: preferred}})
    for kind in (kind for kind in ("podAffinity", "podAntiAffinity") if dig(like, "affinity", kind)):
        its, own = like["affinity"][kind], usage.labels.get(_POD_NAME) if kind == "podAntiAffinity" else None
        affinity[kind] = {
            REQUIRED: [_for_a_mover(term, own) for term in maps_at(its, REQUIRED)],
            _PREFERRED: [
                one | {"podAffinityTerm": _for_a_mover(one["podAffinityTerm"], own)} for one in maps_at(its, _PREFERRED)
            ],
        }
    ports = (port for one in maps_at(like, "containers") for port in maps_at(one, "ports") if port.get("hostPort"))
    taken = [{key: value for key, value in port.items() if key != "name"} for port in ports]
    return Placement({"affinity": affinity}, {"resources": _as_large(like, resources), "ports": taken})


def _for_a_mover(term: Json, own: str | None) -> Json:
    """The API server has put the label keys into the selector already. The holder's present pod will have gone."""
    term = {key: value for key, value in term.items() if key not in ("matchLabelKeys", "mismatchLabelKeys")}
    but_itself = {"labelSelector": topology.having(_POD_NAME, "NotIn", [own])[0]} if own else {}
    return union(term, but_itself) if "labelSelector" in term else term


def _selects(rule: Json, labels: Json) -> bool:
    return rule.get("labelSelector") is not None and selectors.selects(rule["labelSelector"], labels)


def _spread_out(usage: Usage, nodes: Sequence[Json], neighbours: Sequence[Neighbour]) -> Iterator[Terms]:
    """The scheduler cannot apply these constraints for us, since it counts a pod only if that has the labels."""
    own_terms = topology.of_pod(usage.like)
    for rule in maps_at(usage.like, "topologySpreadConstraints"):
        key, same = rule["topologyKey"], {key: usage.labels.get(key) for key in rule.get("matchLabelKeys") or ()}
        if rule["whenUnsatisfiable"] != "DoNotSchedule":
            continue
        domains = {
            name_of(node): labels_of(node)[key]
            for node in nodes
            if key in labels_of(node)
            if rule.get("nodeAffinityPolicy") == "Ignore" or topology.allow(own_terms, node)
            if rule.get("nodeTaintsPolicy") != "Honor" or not topology.barriers(node, usage.tolerations)
        }
        counts = Counter(dict.fromkeys(domains.values(), 0))
        for one in neighbours:
            labels = labels_of(one.pod)
            is_alike = _selects(rule, labels) and all(value in (None, labels.get(k)) for k, value in same.items())
            if is_alike and name_of(one.node) in domains and not is_deleting(one.pod):
                counts[domains[name_of(one.node)]] += 1
        least = min(counts.values()) if len(counts) >= (rule.get("minDomains") or 1) else 0
        most = least + rule["maxSkew"] - _selects(rule, usage.labels)
        yield [{"matchExpressions": [{"key": key, "operator": "Exists"}]}]
        if full := [domain for domain, count in counts.items() if count > most]:
            yield topology.having(key, "NotIn", full)


def _kept_away(usage: Usage, neighbours: Sequence[Neighbour]) -> Iterator[Terms]:
    """By other pods' anti-affinity. The scheduler sees to a term that the holder has too, and gives a better reason."""
    path = ("affinity", "podAntiAffinity", REQUIRED)
    for one in neighbours:
        for term in maps_at(one.pod, "spec", *path):
            is_seen_to = term in maps_at(usage.like, *path) and _selects(term, labels_of(one.pod)) and not one.will_move
            domain = labels_of(one.node).get(term["topologyKey"])
            is_here = one.pod["metadata"]["namespace"] in term.get("namespaces", [one.pod["metadata"]["namespace"]])
            if domain is not None and is_here and _selects(term, usage.labels) and not is_seen_to:
                yield topology.having(term["topologyKey"], "NotIn", [domain])


def _requests(like: Json) -> Counter[str]:
    """In thousandths, as the scheduler adds them up."""

    def asked_by(one: Json) -> Counter[str]:
        its = map_at(one, "resources", "limits") | map_at(one, "resources", "requests")
        return Counter({key: quantity(value) for key, value in its.items()})

    sidecars, most = Counter[str](), Counter[str]()
    for one in maps_at(like, "initContainers"):
        most |= sidecars + asked_by(one)
        sidecars += asked_by(one) if one.get("restartPolicy") == "Always" else Counter()
    of_the_pod = asked_by({"resources": {"requests": map_at(like, "resources", "requests")}})
    return sum(map(asked_by, maps_at(like, "containers")), sidecars) | most | of_the_pod


def _as_large(like: Json, resources: Json) -> Json:
    requests, limits = {**map_at(resources, "requests")}, {**map_at(resources, "limits")}
    for key, amount in _requests(like).items():
        text = f"{amount}m" if amount % 1000 else str(amount // 1000)
        if amount > quantity(requests.get(key)):
            requests[key] = text
        needs_limit = key in limits or key not in ("cpu", "memory", "ephemeral-storage")
        if needs_limit and amount > quantity(limits.get(key)):
            limits[key] = text
    return {"requests": requests, "limits": limits}
