"""What a destination means among the Nodes that exist: which volumes tie a replica to the place that it is to leave."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from unstuck.kube import topology
from unstuck.kube.objects import Json, canonical, labels_of, maps_at, name_of
from unstuck.kube.topology import HOSTNAME, ZONE, Terms
from unstuck.moves.state import Destination
from unstuck.text import quoted, some_of


def flags_of(destination: Destination) -> dict[str, str]:
    given = {"off-node": destination.off_node, "off-zone": destination.off_zone, "to-node": destination.to_node}
    return {flag: value for flag, value in given.items() if value}


def direction(destination: Destination) -> str:
    """The words after "to move"."""
    words = {"off-node": "off the Node", "off-zone": "out of the zone", "to-node": "to the Node"}
    return " ".join(f"{words[flag]} {value}" for flag, value in flags_of(destination).items())


def tie(destination: Destination) -> str:
    """What a claim is for as long as it has not been moved."""
    words = {"off-node": "tied to the Node", "off-zone": "tied to the zone", "to-node": "out of reach of the Node"}
    return next(f"{words[flag]} {value}" for flag, value in flags_of(destination).items())


class NodeRoute:
    """A volume without node affinity is reached from everywhere, even from a Node that an autoscaler has yet to add."""

    def __init__(self, destination: Destination, nodes: Sequence[Json]) -> None:
        self.destination = destination
        self._nodes = {name_of(node): node for node in nodes}
        self._labelled: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for name, node in self._nodes.items():
            for label in labels_of(node).items():
                self._labelled[label].add(name)
        self._reaching: dict[str, frozenset[str]] = {}
        self._off = self._labelled[ZONE, destination.off_zone] if destination.off_zone else {destination.off_node}
        self.terms = topology.all_of(*self._conditions())
        self._within = {name for name, node in self._nodes.items() if topology.allow(self.terms, node)}

    def _conditions(self) -> Iterator[Terms]:
        wish = self.destination
        if wish.off_node:
            yield _but(self._node(wish.off_node))
        if wish.off_zone:
            yield topology.having(ZONE, "NotIn", [wish.off_zone])
        if wish.to_node:
            yield topology.only(self._node(wish.to_node))

    def _node(self, name: str) -> Json:
        return self._nodes.get(name) or {"metadata": {"name": name}}

    def problems(self) -> Iterator[str]:
        """Why no move should begin."""
        wish = self.destination
        off, to = self._nodes.get(wish.off_node), self._nodes.get(wish.to_node)
        for name in filter(None, (wish.off_node, wish.to_node)):
            if name not in self._nodes:
                yield f"the Node {name} does not exist; there are: {some_of(sorted(self._nodes)) or 'none'}"
        if wish.off_zone and not self._off:
            zones = some_of(sorted({labels_of(node).get(ZONE, "") for node in self._nodes.values()} - {""})) or "none"
            yield f"no Node has the label {ZONE} with the value {quoted(wish.off_zone)}; the zones are: {zones}"
        if off and not topology.is_ready(off):
            yield f"the Node {wish.off_node} is not ready, so its volumes cannot be read. Bring it back first"
        if to and wish.to_node not in self._within:
            where = "in the zone" if wish.off_zone else "the one"
            yield f"the Node {wish.to_node} is {where} that the data is to leave"
        elif to and not topology.is_ready(to):
            yield f"the Node {wish.to_node} is not ready, so it can take no replica"
        elif to and topology.is_cordoned(to):
            yield f"the Node {wish.to_node} is cordoned, so it can take no replica"

    def is_out_of_reach(self, volume: Json) -> bool:
        """Of every Node of the destination."""
        return bool(topology.of_volume(volume)) and self._within.isdisjoint(self._reach(volume))

    def ties(self, volume: Json) -> bool:
        """Whether its replica is to be moved."""
        wish, terms = self.destination, topology.of_volume(volume)
        if not (terms and (wish.off_node or wish.off_zone)):
            return self.is_out_of_reach(volume)
        reach = self._reach(volume)
        return reach <= self._off if reach else _names_zone(terms, wish.off_zone)

    def can_be_read(self, volume: Json) -> bool:
        return any(topology.is_ready(self._nodes[name]) for name in self._reach(volume))

    def _reach(self, volume: Json) -> frozenset[str]:
        terms = topology.of_volume(volume)
        if (key := canonical(terms)) not in self._reaching:
            names = (name for term in terms for name in self._candidates(term))
            self._reaching[key] = frozenset(name for name in names if topology.allow(terms, self._nodes[name]))
        return self._reaching[key]

    def _candidates(self, term: Json) -> set[str]:
        """Without this, each local volume of a cluster would be compared with each of its Nodes."""
        lists = (one for one in maps_at(term, "matchExpressions") if one["operator"] == "In")
        having = [{name for value in one["values"] for name in self._labelled[one["key"], value]} for one in lists]
        return min(having, key=len) if having else set(self._nodes)


def _but(node: Json) -> Terms:
    if HOSTNAME in labels_of(node):
        return topology.having(HOSTNAME, "NotIn", [topology.hostname_of(node)])
    return [{"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [name_of(node)]}]}]


def _names_zone(terms: Terms, zone: str) -> bool:
    """A CSI driver may have a label of its own, such as topology.ebs.csi.aws.com/zone."""
    return any(
        one["key"].endswith("/zone") and one["operator"] == "In" and zone in one["values"]
        for term in terms
        for one in maps_at(term, "matchExpressions")
    )
