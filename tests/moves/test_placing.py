"""A mover that goes to another Node asks for a place where its replica will fit."""

import pytest

from unstuck.kube import topology
from unstuck.kube.objects import name_of
from unstuck.kube.topology import HOSTNAME, REQUIRED, ZONE
from unstuck.moves.copiers import placing
from unstuck.moves.copiers.placing import Neighbour
from unstuck.moves.interfaces import Usage

POD_NAME = "statefulset.kubernetes.io/pod-name"
DB = {"matchLabels": {"app": "db"}}
APART = {"podAntiAffinity": {REQUIRED: [{"labelSelector": DB, "topologyKey": HOSTNAME}]}}
MOVERS = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}}


def node(name, zone, **spec):
    return {"metadata": {"name": name, "labels": {HOSTNAME: f"host-{name}", ZONE: zone}}, "spec": spec}


NODES = {one: node(one, zone) for one, zone in zip("abcd", "1123", strict=True)}


def usage(host=NODES["a"], **like):
    return Usage({}, like, {"app": "db", POD_NAME: "db-0"}, (), host, "", "", 0)


def neighbour(on, app="db", will_move=False, **spec):
    return Neighbour({"metadata": {"namespace": "shop", "labels": {"app": app}}, "spec": spec}, NODES[on], will_move)


def allowed(placement):
    terms = topology.of_pod(placement.spec)
    return "".join(name_of(one) for one in NODES.values() if topology.allow(terms, one))


def instead(*neighbours, terms=(), **like):
    return placing.in_its_stead(usage(**like), MOVERS, list(terms), list(NODES.values()), neighbours)


def spread(key=ZONE, **more):
    rule = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": DB}
    return {"topologySpreadConstraints": [rule | more]}


def test_one_beside_the_replica_names_its_node_by_the_hostname_label():
    terms = topology.of_pod(placing.beside(usage()).spec)
    assert terms == [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["host-a"]}]}]
    assert allowed(placing.beside(usage({}, nodeSelector={ZONE: "1"}))) == "ab"


def test_a_reader_gets_past_a_cordon_and_the_taints_that_all_its_nodes_have():
    def tainted(*keys):
        return node("a", "1", taints=[{"key": key, "effect": "NoSchedule"} for key in keys])

    placement = placing.to_read(usage({}), [tainted("retiring", "gpu"), tainted("retiring")])
    assert [one["key"] for one in placement.spec["tolerations"]] == [topology.CORDON, "retiring"]


@pytest.mark.parametrize(
    ("neighbours", "like", "expected"),
    [
        ((), {}, "abcd"),
        ((), {"nodeSelector": {ZONE: "1"}}, "ab"),
        ((neighbour("c"),), spread(), "abd"),
        ((neighbour("c"), neighbour("d")), spread(), "ab"),
        ((neighbour("c"), neighbour("d")), spread(maxSkew=2), "abcd"),
        ((neighbour("c"), neighbour("d")), spread(whenUnsatisfiable="ScheduleAnyway"), "abcd"),
        ((neighbour("c", app="web"),), spread(), "abcd"),
        ((neighbour("b"), neighbour("c"), neighbour("d")), spread(), "abcd"),
        ((neighbour("b"), neighbour("c"), neighbour("d")), spread(minDomains=4), ""),
        ((neighbour("a"), neighbour("b")), spread(HOSTNAME) | {"nodeSelector": {ZONE: "1"}}, "ab"),
        ((neighbour("b", app="web", affinity=APART),), {}, "acd"),
        ((neighbour("b", affinity=APART),), {"affinity": APART}, "abcd"),  # which the scheduler sees for itself
        ((neighbour("b", will_move=True, affinity=APART),), {"affinity": APART}, "acd"),
    ],
)
def test_it_shuns_the_nodes_that_the_replicas_labels_would_rule_out(neighbours, like, expected):
    assert allowed(instead(*neighbours, **like)) == expected


def test_the_destination_narrows_each_of_the_replicas_own_choices():
    choices = [*topology.having(ZONE, "In", ["1"]), *topology.having(ZONE, "In", ["3"])]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": choices}}}
    assert allowed(instead(terms=topology.having(HOSTNAME, "NotIn", ["host-a"]), affinity=affinity)) == "bd"


def test_the_replicas_present_pod_does_not_keep_it_away():
    term = {"labelSelector": DB, "topologyKey": ZONE, "matchLabelKeys": ["version"]}
    (made,) = instead(affinity={"podAntiAffinity": {REQUIRED: [term]}}).spec["affinity"]["podAntiAffinity"][REQUIRED]
    but_itself = {"matchExpressions": [{"key": POD_NAME, "operator": "NotIn", "values": ["db-0"]}]}
    assert made == {"labelSelector": DB | but_itself, "topologyKey": ZONE}


def asking(restart_policy=None, **requests):
    return {"resources": {"requests": requests}, "restartPolicy": restart_policy}


@pytest.mark.parametrize(
    ("like", "requests", "limits"),
    [
        ({"containers": [asking(cpu="10m")]}, {}, {}),
        ({"containers": [asking(cpu="1"), asking(cpu="500m")]}, {"cpu": "1500m"}, {}),
        ({"containers": [asking(memory="1Gi")]}, {"memory": str(1 << 30)}, {"memory": str(1 << 30)}),
        ({"containers": [asking(cpu="1")], "initContainers": [asking(cpu="3")]}, {"cpu": "3"}, {}),
        ({"containers": [asking(cpu="1")], "initContainers": [asking("Always", cpu="3")]}, {"cpu": "4"}, {}),
        ({"containers": [{"resources": {"limits": {"example.com/gpu": "1"}}}]}, *[{"example.com/gpu": "1"}] * 2),
        ({"containers": [{}], "resources": {"requests": {"cpu": "2"}}}, {"cpu": "2"}, {}),
    ],
)
def test_it_asks_for_as_much_as_the_replica(like, requests, limits):
    expected = {"requests": MOVERS["requests"] | requests, "limits": MOVERS["limits"] | limits}
    assert instead(**like).container["resources"] == expected


def test_it_takes_the_replicas_host_ports():
    ports = [{"name": "sql", "containerPort": 5432, "hostPort": 5432}, {"containerPort": 80}]
    assert instead(containers=[{"ports": ports}]).container["ports"] == [{"containerPort": 5432, "hostPort": 5432}]
