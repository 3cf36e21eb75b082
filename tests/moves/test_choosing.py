"""Which claims `unstuck move` takes off a node or out of a zone. No cluster is needed."""

import pytest

from tests.support.objects import node, obj, pod_spec
from tests.support.plain import mounting
from tests.support.sets import claim, db
from unstuck.formats import annotations
from unstuck.kube import topology
from unstuck.kube.claims import CLASS_ANNOTATION
from unstuck.kube.objects import name_of, union
from unstuck.kube.topology import HOSTNAME, ZONE
from unstuck.moves.command import choosing
from unstuck.moves.command.routes import NodeRoute
from unstuck.moves.state import Destination

DRIVERS_ZONE = "topology.ebs.csi.aws.com/zone"


def machine(name, zone, **more):
    """Its hostname is not its name, as on many clouds."""
    return node(name, labels={HOSTNAME: f"host-{name}", ZONE: zone, DRIVERS_ZONE: zone}, **more)


NODES = [
    machine("a1", "a"),
    machine("a2", "a"),
    machine("b1", "b"),
    machine("dead", "c", ready="Unknown"),
    machine("closed", "c", spec={"unschedulable": True}),
    node("bare"),
]
PLACES = {
    **{f"on-{name}": topology.having(HOSTNAME, "In", [f"host-{name}"]) for name in ("a1", "a2", "b1", "dead", "gone")},
    "on-bare": topology.only(node("bare")),
    "zone-a": topology.having(ZONE, "In", ["a"]),
    "zone-b": topology.having(ZONE, "In", ["b"]),
    "drivers-zone-a": topology.having(DRIVERS_ZONE, "In", ["a"]),
    "zones-a-b": topology.having(ZONE, "In", ["a", "b"]),
    "a1-or-b1": [*topology.having(HOSTNAME, "In", ["host-a1"]), *topology.having(HOSTNAME, "In", ["host-b1"])],
    "gone-in-a": topology.all_of(topology.having(HOSTNAME, "In", ["host-gone"]), topology.having(ZONE, "In", ["a"])),
    "anywhere": [],
}
VOLUMES = {
    name: obj("v1", "PersistentVolume", name, spec={"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})
    for name, terms in PLACES.items()
}
OFF_A1 = Destination(off_node="a1")


def bound(name, volume, spec=None, **meta):
    asked = claim(**{"storageClassName": "local", "volumeName": volume} | (spec or {}))["spec"]
    made = obj("v1", "PersistentVolumeClaim", name, spec=asked, status={"phase": "Bound"}, **meta)
    return union(made, {"metadata": {"namespace": "shop"}})


def in_shop(*claims, **more):
    return union(db(*claims, **more), {"metadata": {"namespace": "shop"}})


def choose(claims, destination=OFF_A1, sets=None, pods=(), templates=()):
    sets = sets or [in_shop(claim(), claim("wal"))]
    return choosing.choose(NodeRoute(destination, NODES), sets, claims, VOLUMES, pods, templates)


@pytest.mark.parametrize(
    ("destination", "tying"),
    [
        (OFF_A1, {"on-a1"}),
        (Destination(off_node="b1"), {"on-b1", "zone-b"}),  # the only Node of its zone
        (Destination(off_node="bare"), {"on-bare"}),
        (Destination(off_node="a1", to_node="b1"), {"on-a1"}),
        (Destination(off_zone="a"), {"on-a1", "on-a2", "zone-a", "drivers-zone-a", "gone-in-a"}),
        (Destination(to_node="b1"), set(PLACES) - {"on-b1", "zone-b", "zones-a-b", "a1-or-b1", "anywhere"}),
    ],
)
def test_a_volume_ties_if_no_node_outside_the_place_reaches_it(destination, tying):
    route = NodeRoute(destination, NODES)
    assert {name for name, volume in VOLUMES.items() if route.ties(volume)} == tying
    assert all(route.is_out_of_reach(VOLUMES[name]) for name in tying)


def test_a_volume_without_affinity_does_not_tie_to_the_only_node():
    route = NodeRoute(OFF_A1, NODES[:1])
    assert route.ties(VOLUMES["on-a1"]) and not route.ties(VOLUMES["anywhere"]) and not list(route.problems())


@pytest.mark.parametrize(
    ("destination", "allowed"),
    [
        (OFF_A1, "a2 b1 dead closed bare"),
        (Destination(off_node="bare"), "a1 a2 b1 dead closed"),
        (Destination(off_zone="a"), "b1 dead closed bare"),
        (Destination(off_zone="a", to_node="b1"), "b1"),
        (Destination(to_node="bare"), "bare"),
    ],
)
def test_the_terms_allow_just_the_nodes_of_the_destination(destination, allowed):
    terms = NodeRoute(destination, NODES).terms
    assert [name_of(one) for one in NODES if topology.allow(terms, one)] == allowed.split()


@pytest.mark.parametrize(
    ("destination", "said"),
    [
        (Destination(off_node="a9"), "the Node a9 does not exist; there are: a1, a2"),
        (Destination(off_node="a1", to_node="a9"), "the Node a9 does not exist"),
        (Destination(off_zone="z"), 'the value "z"; the zones are: a, b, c'),
        (Destination(off_node="dead"), "dead is not ready, so its volumes cannot be read"),
        (Destination(off_node="a1", to_node="a1"), "a1 is the one that the data is to leave"),
        (Destination(off_zone="a", to_node="a2"), "a2 is in the zone that the data is to leave"),
        (Destination(to_node="dead"), "dead is not ready, so it can take no replica"),
        (Destination(to_node="closed"), "closed is cordoned"),
        (Destination(off_node="closed", to_node="a1"), None),
        (Destination(off_zone="c"), None),
    ],
)
def test_a_destination_that_cannot_work_has_one_problem(destination, said):
    problems = list(NodeRoute(destination, NODES).problems())
    assert [said in one for one in problems] == ([True] if said else [])


@pytest.mark.parametrize(
    ("destination", "placed", "due"),
    [
        (OFF_A1, {"data-db-0": "on-a2", "data-db-1": "on-a1"}, "data-db-1"),
        (OFF_A1, {"data-db-10": "on-a1", "data-db-9": "on-a1"}, "data-db-9 data-db-10"),  # both are scaled down
        (OFF_A1, {"data-db-0": "on-a1", "wal-db-0": "on-a1"}, "data-db-0 wal-db-0"),
        (OFF_A1, {"data-db-0": "on-a1", "wal-db-0": "zone-a"}, "data-db-0"),
        (Destination("a1", to_node="b1"), {"data-db-0": "on-a1", "wal-db-0": "zone-a"}, "data-db-0 wal-db-0"),
        (Destination("a1", to_node="b1"), {"data-db-0": "on-a2", "wal-db-0": "zone-a"}, ""),
        (
            Destination(off_zone="a"),
            {"data-db-0": "zone-a", "wal-db-0": "anywhere", "data-db-1": "zone-b"},
            "data-db-0",
        ),
        (Destination(to_node="a2"), {"data-db-0": "zone-a", "data-db-1": "on-b1"}, "data-db-1"),
    ],
)
def test_each_claim_of_a_tied_replica_is_due_if_the_destination_cannot_reach_it(destination, placed, due):
    tied = choose([bound(*pair) for pair in placed.items()], destination)
    assert [name_of(one) for each in tied for one in each.claims] == due.split()
    assert not any(one.obstacles for one in tied)


@pytest.mark.parametrize(
    "passing",
    [
        bound("data-db-0", "on-a1", labels={annotations.MOVE: "command-1"}),
        bound("web-scratch", "on-a1", metadata={"ownerReferences": [{"kind": "Pod", "name": "web"}]}),
        bound("data-db-0", "on-a1", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        bound("data-db-0", "on-a1") | {"status": {"phase": "Pending"}},
    ],
    ids=["staging", "ephemeral", "deleted", "unbound"],
)
def test_a_claim_that_is_passing_ties_nothing(passing):
    assert choose([passing]) == []


def test_a_set_and_a_plain_claim_that_it_mounts_beside_its_own_keep_each_other_from_moving():
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": f"{name}-files"}} for name in ("shared", "data")]
    claims = [bound(name, "on-a1") for name in ("data-db-0", "shared-files", "data-files", "data-gone-0")]
    assert {one.ref.name: len(one.obstacles) for one in choose(claims, sets=[in_shop(volumes=volumes)])} == {
        "db": 1,
        "shared-files": 1,
        "data-files": 0,  # the template `data` takes its place
        "data-gone-0": 0,
    }


def test_plain_claims_that_pods_mount_together_leave_together():
    claims = [bound(name, "on-a1") for name in "abcd"] + [bound("zonal", "zone-a"), bound("elsewhere", "on-b1")]
    templates = [{"spec": mounting(*names)} for names in (("c", "b"), ("a", "zonal"), ("b", "a"))]
    groups = [list(map(name_of, one.claims)) for one in choose(claims, templates=templates)]
    assert groups == [["a", "b", "c"], ["d"]]


@pytest.mark.parametrize(
    ("claims", "pods", "said"),
    [
        ([bound("data-db-0", "on-a1", {"volumeMode": "Block"})], [], "data-db-0 is a block volume"),
        ([bound("data-db-0", "on-a1"), bound("wal-db-0", "on-gone")], [], "wal-db-0 cannot be read"),
        ([bound("data-db-0", "on-a1")], [obj("v1", "Pod", "backup", spec=pod_spec("data-db-0"))], "the pod backup"),
    ],
)
def test_what_cannot_be_copied_is_an_obstacle(claims, pods, said):
    (tied,) = choose(claims, pods=pods)
    assert [said in one for one in tied.obstacles] == [True]


def test_in_a_zone_only_the_volumes_of_a_node_that_is_not_ready_cannot_be_read():
    (tied,) = choose([bound("data-db-0", "on-dead")], Destination(off_zone="c"))
    assert ["cannot be read" in one for one in tied.obstacles] == [True]


def template_for(old, of_the_set):
    ((transfer,),) = choosing.due(in_shop(of_the_set), [old], {"on-a1"}, "mark").values()
    return transfer.template


def test_the_new_claim_is_like_the_old_one_and_not_like_the_sets_template():
    notes = {"tier": "fast", "pv.kubernetes.io/bind-completed": "yes", "volume.kubernetes.io/selected-node": "a1"}
    old = bound("data-db-0", "on-a1", {"dataSource": {"name": "snap"}}, labels={"app": "db"}, annotations=notes)
    newer = claim(size="9Gi", annotations={"tier": "slow", CLASS_ANNOTATION: "other"}, selector={"matchLabels": {}})
    assert template_for(old, newer) == claim(
        labels={"app": "db"}, annotations={"tier": "fast"}, storageClassName="local"
    )


@pytest.mark.parametrize(
    ("spec", "notes", "wanted"),
    [(None, {}, ""), ("", {}, ""), (None, {CLASS_ANNOTATION: "old-style"}, "old-style")],
)
def test_a_claim_without_a_class_does_not_get_the_default_one(spec, notes, wanted):
    old = bound("data-db-0", "on-a1", {"storageClassName": spec}, annotations=notes)
    assert template_for(old, claim())["spec"]["storageClassName"] == wanted


def test_a_claim_that_has_moved_before_still_asks_for_the_volumes_that_its_template_selects():
    ssd = {"matchLabels": {"disk": "ssd"}}
    selecting = claim(storageClassName="local", selector=ssd)
    assert template_for(bound("data-db-0", "on-a1"), selecting)["spec"]["selector"] == ssd


def test_a_claim_is_due_only_while_it_is_on_one_of_the_old_volumes():
    claims = [bound("data-db-0", "on-a2"), bound("data-db-1", "on-a1"), bound("data-web-1", "on-a1")]
    assert list(choosing.due(in_shop(), claims, {"on-a1"}, "mark")) == ["db-1"]
