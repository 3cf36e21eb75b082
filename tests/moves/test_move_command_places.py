"""`unstuck move` with a destination: one set, a namespace and the whole cluster."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.moves import keeping_promises, leftovers, set_aside, signing, steer, volumes_of
from tests.support.nodes import FAR, NEAR, OLD, cordoned, nodes_of, three_nodes
from tests.support.objects import node, on_host, pvc, volume
from tests.support.sets import claim
from tests.support.space import Space
from unstuck.changes.journal_secret import JournalSecret
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube import topology
from unstuck.kube.claims import SELECTED_NODE
from unstuck.kube.objects import TEMPLATE, with_value
from unstuck.kube.resources import CLAIM, NODE, STATEFUL_SET, Ref

OFF = ("--off-node", OLD)


@pytest.fixture(scope="module", autouse=True)
def _three_nodes(cluster):
    with three_nodes(cluster.api):
        yield


@pytest.fixture(autouse=True)
def _nothing_installed(plant):
    plant.stop()


@pytest.fixture
def other_space(space):
    other = Space(space.cluster, space.api.namespace(f"{space.name}-other"), space.folder)
    yield other
    other.clear()


def local(name="db", replicas=2, **more):
    return signing(claim(storageClassName="by-node"), name=name, replicas=replicas, **more)


def move(space, *words, **more):
    return space.unstuck("move", *words, "--install-namespace=nowhere", **more)


def journal_of(space, name):
    return space.api.call(JournalSecret.by_hand(space.api.kube, Ref(STATEFUL_SET, space.name, name)).load())


@contextmanager
def holding(space, name, *words):
    """Gives a running command that holds the first replica of this set."""
    steer(space, f"data-{name}-0", "wait:finish")
    command = [sys.executable, "-m", "unstuck", "move", *words, f"--kubeconfig={space.cluster.kubeconfig}"]

    def is_held():
        journal = journal_of(space, name)
        return journal and [one.step for one in journal.replicas.values()] == ["finish-copy"]

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_for(is_held, f"{name}-0 to be held")
            yield process
        finally:
            process.kill()
    steer(space, f"data-{name}-0", None)


def interrupt(process):
    process.send_signal(signal.SIGINT)
    said = process.communicate()[0]
    assert process.returncode == 130 and "No replica is held" in said
    return said


def test_one_set_leaves_its_node_with_the_rights_that_it_names_and_keeps_its_claims_as_they_are(space):
    space.start(local(replicas=3))
    space.start(local(replicas=2))
    space.start(local("other", 1))
    old = volumes_of(space)
    rules = (
        ("", "pods pods/eviction persistentvolumeclaims events", "*"),
        ("", "secrets", "get create patch delete"),
        ("apps", "statefulsets", "get"),
        ("", "persistentvolumes", "get list patch"),
        (" storage.k8s.io", "namespaces storageclasses", "get list"),
    )
    words = "-n", space.name, "db", *OFF
    blind = move(space, *words, kubeconfig=space.user("blind", *rules, ("", "nodes", "get"), cluster_wide=True))
    assert blind.exit_code == 2 and blind.stderr.endswith("do not have: list nodes\n")
    user = space.user("operator", *rules, ("", "nodes", "get list"), cluster_wide=True)
    assert "do not have: list secrets, list statefulsets" in move(space, "-A", *OFF, kubeconfig=user).stderr

    with keeping_promises(space):
        done = move(space, *words, kubeconfig=user)

    assert done.exit_code == 0, done.output
    assert f"StatefulSet {space.name}/db: db-0, db-1, db-2\n" in done.stdout and "1Mi of 1Mi" in done.stderr
    assert nodes_of(space) == {"db-0": NEAR, "db-1": NEAR, "other-0": OLD}
    assert set_aside(space) == {its for name, its in old.items() if "-db-" in name}
    assert {one["spec"]["storageClassName"] for one in space.api.select(CLAIM, space.name)} == {"by-node"}
    again = move(space, *words)
    assert (again.exit_code, again.stdout) == (
        0,
        f"No claim of StatefulSet {space.name}/db is tied to the Node {OLD}.\n",
    )


def test_a_zonal_volume_is_not_tied_to_a_node_but_leaves_its_zone(space):
    space.start(signing(claim(storageClassName="by-zone"), replicas=1))
    old = volumes_of(space)
    assert move(space, "-n", space.name, *OFF).exit_code == 0 and volumes_of(space) == old
    with keeping_promises(space):
        assert move(space, "-n", space.name, "--off-zone", "zone-a").exit_code == 0
    assert nodes_of(space) == {"db-0": FAR}


def test_an_auditor_brings_the_replica_of_a_killed_command_back_on_its_cordoned_node(space, plant):
    space.start(local(replicas=1))
    with keeping_promises(space), cordoned(space.api, OLD):
        with holding(space, "db", "-n", space.name, *OFF):
            pass
        plant.run({"timings": {"abandonedHold": "1s"}})
        space.event("ReplicaReleased", "gone silent")
        space.settle()
        assert nodes_of(space)["db-0"] == OLD
        assert move(space, "-n", space.name, *OFF).exit_code == 0
    assert nodes_of(space) == {"db-0": NEAR}


@pytest.mark.parametrize("strategy", ["RollingUpdate", "OnDelete"])
def test_the_data_follows_a_new_pod_template_to_the_nodes_that_it_allows(space, strategy):
    """A rollout stays stuck at the first pod that it has sent away from its volume."""

    def pinned(zone):
        made = with_value(local(), ("spec", "updateStrategy"), {"type": strategy})
        return with_value(made, (*TEMPLATE, "spec", "nodeSelector"), {topology.ZONE: zone})

    space.start(pinned("zone-a"))
    with keeping_promises(space):
        space.apply(pinned("zone-b"))
        done = move(space, "-n", space.name, *OFF)
        assert done.exit_code == 0, done.output
    assert nodes_of(space) == {"db-0": FAR, "db-1": FAR}


def test_to_node_overrides_the_scheduler(space):
    space.start(local(replicas=1))
    with keeping_promises(space):
        assert move(space, "-n", space.name, "db", "--to-node", FAR).exit_code == 0
    assert nodes_of(space) == {"db-0": FAR}


def test_a_claim_with_no_class_takes_a_free_volume_that_was_made_by_hand(space):
    def by_hand(host):
        spec = {"claimRef": None, "nodeAffinity": on_host(host), "persistentVolumeReclaimPolicy": "Retain"}
        space.api.create(volume(f"{space.name}-{host}", "", "", **spec))
        return f"{space.name}-{host}"

    old = by_hand(OLD)
    space.start(signing(claim(storageClassName=""), replicas=1))
    new = by_hand(FAR)
    assert move(space, "-n", space.name, "db", *OFF).exit_code == 0
    assert (volumes_of(space), set_aside(space), nodes_of(space)) == ({"data-db-0": new}, {old}, {"db-0": FAR})


def test_what_cannot_work_is_an_error_before_anything_is_made(space):
    space.start(signing(claim(storageClassName="by-node", volumeMode="Block"), replicas=1))
    space.api.create(node("silent", "Unknown"))
    try:
        for words, said in (
            (("-n", space.name, "db", *OFF), "data-db-0 is a block volume"),
            (("-n", space.name, "bd", *OFF), "/bd does not exist"),
            (("-n", "misspelt", *OFF), "the namespace misspelt does not exist"),
            (("-A", "--off-node", "misspelt"), "the Node misspelt does not exist"),
            (("-A", "--off-node", "silent"), "its volumes cannot be read"),
        ):
            refused = move(space, *words)
            assert refused.exit_code == 2 and said in refused.stderr
    finally:
        space.api.delete(NODE, "", "silent")
    assert not (list(leftovers(space)) or journal_of(space, "db"))


def test_in_a_namespace_a_failure_stops_no_other_set_and_all_that_is_left_is_explained(space):
    space.start(local("cache", 1))
    space.start(local("db", 1))
    space.start(local("spared", 1, annotations={annotations.MODE: "off"}))
    space.bound(pvc("uploads", {"storageClassName": "by-node"}, annotations={SELECTED_NODE: OLD}))
    steer(space, "data-cache-0", "fail:copy")

    with keeping_promises(space):
        done = move(space, "-n", space.name, *OFF, "--image", "mine:1")

    plan, _, rest = done.stdout.partition("Moved off the Node")
    moved, _, left = rest.partition(f"Still tied to the Node {OLD}:")
    assert done.exit_code == 1 and "data-cache-0" in plan and "data-db-0" in plan and "spared" not in plan
    assert "db: db-0" in moved and "cache" not in moved and "data-db-0" not in left
    for name, why in (("cache", "Its move failed"), ("spared", "It is in mode off")):
        assert f"data-{name}-0\n    {why}" in left
        assert f"unstuck move -n {space.name} {name} --off-node {OLD} --image mine:1 --kubeconfig=" in left
    assert "/uploads: uploads" in moved and "uploads" not in left
    assert nodes_of(space) == {"cache-0": OLD, "db-0": NEAR, "spared-0": OLD}
    assert move(space, "-n", space.name, "spared", *OFF).exit_code == 0 and nodes_of(space)["spared-0"] == NEAR


def test_all_namespaces_are_emptied_but_those_that_the_config_excludes(space, other_space):
    for one in (space, other_space):
        one.start(local(replicas=1))
    first = move(space, "-A", *OFF, config={"excludeNamespaces": [other_space.name]})
    assert first.exit_code == 1 and "Its namespace is in excludeNamespaces" in first.stdout
    assert (nodes_of(space), nodes_of(other_space)) == ({"db-0": NEAR}, {"db-0": OLD})
    second = move(space, "-A", *OFF)
    assert second.exit_code == 0 and second.stdout.endswith(f"No claim is tied to the Node {OLD} any more.\n")
    assert nodes_of(other_space) == {"db-0": NEAR}


def test_an_interrupt_begins_no_other_set_and_the_same_command_goes_on(space):
    space.start(local("db"))
    space.start(local("web", 1))
    old = volumes_of(space)
    with keeping_promises(space):
        with holding(space, "db", "-A", *OFF) as process:
            said = interrupt(process)
        assert f"To go on, run: unstuck move -A --off-node {OLD} --kubeconfig=" in said
        space.settle()
        assert old.items() <= volumes_of(space).items() and not journal_of(space, "web")
        elsewhere = move(space, "-n", space.name, "db", "--to-node", FAR)
        assert elsewhere.exit_code == 2 and f"Its move off the Node {OLD} is still open" in elsewhere.stderr
        assert move(space, "-A", *OFF).exit_code == 0
    assert set(nodes_of(space).values()) == {NEAR} and set_aside(space) == set(old.values())


def test_a_killed_command_leaves_a_move_that_goes_on_without_its_flags(space):
    space.start(local())
    with keeping_promises(space):
        with holding(space, "db", "-n", space.name, *OFF):
            pass
        done = move(space, "-n", space.name, "db")
    assert done.exit_code == 0 and f"moved off the Node {OLD}: data-db-0, data-db-1." in done.stdout
    assert set(nodes_of(space).values()) == {NEAR}


def test_the_same_command_finishes_a_move_whose_last_claim_no_longer_ties(space):
    space.start(local(replicas=1))
    with keeping_promises(space):
        with holding(space, "db", "-n", space.name, *OFF) as process:
            space.api.patch(CLAIM, space.name, "data-db-0", {"metadata": {"finalizers": ["example.com/snapshot"]}})
            steer(space, "data-db-0", None)
            wait_for(lambda: "example.com/snapshot" in journal_of(space, "db").waiting, "the swap to be half made")
            assert journal_of(space, "db").replicas["db-0"].step == "swap" and process.poll() is None
        space.api.patch(CLAIM, space.name, "data-db-0", {"metadata": {"finalizers": None}})
        done = move(space, "-n", space.name, *OFF)
    assert done.exit_code == 0 and "goes on with its move" in done.stdout and "To be moved" not in done.stdout
    assert nodes_of(space) == {"db-0": NEAR}


def test_cancel_ends_only_the_open_moves_of_its_destination(space):
    space.start(local())
    old = volumes_of(space)
    with keeping_promises(space):
        with holding(space, "db", "-n", space.name, *OFF) as process:
            interrupt(process)
        other = move(space, "-A", "--off-node", NEAR, "--cancel")
        assert other.stdout == f"No move off the Node {NEAR} is open.\n" and journal_of(space, "db")
        done = move(space, "-A", *OFF, "--cancel")
    assert done.exit_code == 0 and "the move was cancelled" in done.stdout
    assert volumes_of(space) == old and not journal_of(space, "db")
