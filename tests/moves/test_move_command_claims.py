"""`unstuck move pvc/NAME`, with nothing installed."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import plain
from tests.support.moves import set_aside, steer, volumes_of
from tests.support.nodes import NEAR, OLD, cordoned, nodes_of, three_nodes
from tests.support.plain import losing_nothing, uploads
from tests.support.random_run.appliers import server_side
from unstuck.changes.journal_secret import JournalSecret
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.claims import volume_of
from unstuck.kube.objects import labels_of


@pytest.fixture(scope="module", autouse=True)
def _three_nodes(cluster):
    with three_nodes(cluster.api):
        yield


@pytest.fixture(autouse=True)
def _nothing_installed(plant):
    plant.stop()


def move(space, *words):
    return space.unstuck("move", "-n", space.name, *words, "--install-namespace=nowhere")


@contextmanager
def killed_while_it_holds(space, *words):
    steer(space, "uploads", "wait:finish")
    command = [sys.executable, "-m", "unstuck", "move", "-n", space.name, "pvc/uploads", *words]

    def is_held():
        journal = space.api.call(JournalSecret.by_hand(space.api.kube, plain.ref_to(space, uploads())).load())
        return journal and [one.step for one in journal.replicas.values()] == ["finish-copy"]

    with subprocess.Popen([*command, f"--kubeconfig={space.cluster.kubeconfig}"], stdout=subprocess.PIPE) as process:
        try:
            wait_for(is_held, "the claim to be held")
        finally:
            process.kill()
    yield
    steer(space, "uploads", None)


def test_it_goes_to_another_class_unless_its_manifest_names_one(space):
    server_side(space, uploads(labels={"a": "1"}))
    server_side(space, uploads(name="named", storageClassName="standard"))
    space.create(plain.web())
    plain.wait_until_up(space)
    old = volumes_of(space)
    with losing_nothing(space):
        done = move(space, "pvc/uploads", "--to-class", "fixed")
    assert done.exit_code == 0 and 'in the class "fixed"' in done.stdout and set_aside(space) == {old["uploads"]}
    again = server_side(space, uploads())
    assert again["spec"]["storageClassName"] == "fixed" and not labels_of(again)
    for words, status, said in (
        (("pvc/uploads", "--to-class=fixed"), 0, 'it has the class "fixed" already'),
        (("pvc/uploads",), 0, "To begin one, give --to-class"),
        (("pvc/uploads", "--to-class=missing"), 1, '"missing" does not exist'),
        (("pvc/named", "--to-class=fixed"), 2, "names its class"),
        (("pvc/nothing", "--to-class=fixed"), 2, "does not exist"),
        (("db", "--to-class=fixed"), 2, "--to-class is for pvc/NAME"),
        (("deploy/web",), 2, "write one of: sts/NAME, pvc/NAME"),
    ):
        assert (done := move(space, *words)).exit_code == status and said in done.output, words


def test_claims_that_one_pod_mounts_leave_a_cordoned_node_together_even_after_a_release(space):
    for name in ("uploads", "cache"):
        space.create(uploads(name=name, storageClassName="by-node"))
    space.create(plain.web("uploads", "cache"))
    plain.wait_until_up(space)
    old = volumes_of(space)
    with cordoned(space.api, OLD), losing_nothing(space, "uploads", "cache"):
        with killed_while_it_holds(space, "--off-node", OLD):
            assert "uploads: released" in space.unstuck("resume").stdout
            plain.wait_until_up(space)
            assert volumes_of(space).items() >= old.items()
        done = move(space, "--off-node", OLD)
    assert done.exit_code == 0 and "uploads: cache, uploads" in done.stdout, done.output
    assert set_aside(space) == set(old.values()) and set(nodes_of(space).values()) == {NEAR}


def test_the_auditor_releases_a_claim_whose_command_has_died(space, plant):
    old = plain.start(space)
    with losing_nothing(space):
        with killed_while_it_holds(space, "--to-class=fixed"):
            plant.run({"timings": {"abandonedHold": "1s"}})
            space.event("ReplicaReleased", "gone silent", "pvc/uploads")
            plain.wait_until_up(space)
        assert volume_of(space.get(old)) == volume_of(old)
        done = move(space, "pvc/uploads")
    assert done.exit_code == 0 and space.get(old)["spec"]["storageClassName"] == "fixed", done.output
