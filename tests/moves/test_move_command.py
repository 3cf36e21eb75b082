"""`unstuck move`, and `unstuck resume` for a held pod."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.crashes import Life, live_through
from tests.support.moves import MOVE, drifted, keeping_promises, set_aside, signing, smaller, steer, volumes_of
from tests.support.sets import claim
from unstuck.changes.journal_secret import JournalSecret
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, dig
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, Ref

NOT_INSTALLED = "--install-namespace=nowhere"


@pytest.fixture
def ref(space):
    return Ref(STATEFUL_SET, space.name, "db")


def move(space, *flags, **more):
    return space.unstuck("move", "-n", space.name, "db", NOT_INSTALLED, *flags, **more)


def held_by_a_process(space):
    steer(space, "data-db-0", "wait:finish")
    command = [sys.executable, "-m", "unstuck", "move", "-n", space.name, "db", NOT_INSTALLED]
    process = subprocess.Popen(
        [*command, f"--kubeconfig={space.cluster.kubeconfig}"], stdout=subprocess.PIPE, text=True
    )

    def phases():
        changes = json.loads(space.unstuck("status", "-n", space.name, "-o", "json").stdout)["changes"]
        return [one["phase"] for change in changes for one in change.get("replicas", ())]

    try:
        wait_for(lambda: phases() == ["finish-copy", "waiting"], "status to show db-0 as held")
    except BaseException:
        process.kill()
        raise
    return process


def test_it_moves_with_the_users_own_rights_and_names_those_that_are_missing(space, plant):
    plant.stop()
    old = drifted(space, smaller())
    in_the_namespace = (
        ("", "pods pods/eviction persistentvolumeclaims secrets events", "*"),
        ("apps", "statefulsets", "get"),
    )
    refused = move(space, kubeconfig=space.user("tenant", *in_the_namespace))
    assert refused.exit_code == 2 and "patch persistentvolumes" in refused.stderr and volumes_of(space) == old

    beyond = (
        ("", "persistentvolumes", "get list patch"),
        (" storage.k8s.io", "nodes namespaces storageclasses", "get list"),
    )
    user = space.user("operator", *in_the_namespace, *beyond, cluster_wide=True)
    with keeping_promises(space):
        moved = move(space, "--image=mine:1", kubeconfig=user)

    assert moved.exit_code == 0 and "db-1: done, down for" in moved.stderr and set_aside(space) == set(old.values())
    assert "every claim fits its template" in move(space).stdout


def test_a_claim_that_can_grow_to_its_template_is_not_copied(space):
    old = drifted(space, signing(claim(size="2Gi")))
    pods = space.pods()
    assert "grown: data-db-0, data-db-1" in move(space).stdout
    assert (space.pods(), volumes_of(space)) == (pods, old)
    assert {dig(one, "status", "capacity", "storage") for one in space.api.select(CLAIM, space.name)} == {"2Gi"}


@pytest.mark.parametrize("then", [(), ("--cancel",)])
def test_an_interrupt_releases_the_replica_and_the_next_run_goes_on_or_cancels(space, then):
    old = drifted(space, smaller())
    with keeping_promises(space):
        process = held_by_a_process(space)
        process.send_signal(signal.SIGINT)
        assert "No replica is held" in process.communicate()[0] and process.returncode == 130
        space.settle()
        steer(space, "data-db-0", None)
        assert move(space, *then).exit_code == 0
    assert set_aside(space) == (set() if then else set(old.values()))


@pytest.mark.parametrize("journal_is_lost", [False, True])
def test_resume_releases_the_pod_of_a_command_that_was_killed(space, ref, journal_is_lost):
    drifted(space, smaller())
    with keeping_promises(space):
        process = held_by_a_process(space)
        process.kill()
        process.communicate()
        if journal_is_lost:
            space.api.call(JournalSecret.by_hand(space.api.kube, ref).delete())
        resumed = space.unstuck("resume")
        assert resumed.exit_code == 0 and f"Pod {space.name}/db-0: released" in resumed.stdout
        space.settle()
        steer(space, "data-db-0", None)
        assert move(space).exit_code == 0
    assert len(set_aside(space)) == 2


def test_an_auditor_releases_the_pod_of_a_command_that_was_killed(space, plant):
    drifted(space, smaller())
    with keeping_promises(space):
        process = held_by_a_process(space)
        first = annotations_of(space.api.get(POD, space.name, "db-0"))[annotations.PREFIX + "alive"]
        wait_for(lambda: first not in annotations_of(space.api.get(POD, space.name, "db-0")).values(), "a sign of life")
        process.kill()
        process.communicate()
        plant.run({"timings": {"abandonedHold": "1s"}})
        space.event("ReplicaReleased", "gone silent", f"unstuck move -n {space.name} db")
        space.settle()
        steer(space, "data-db-0", None)
        assert move(space).exit_code == 0


@pytest.mark.parametrize(
    ("step", "flags", "moved"),
    [("finish-copy", (), 2), ("finish-copy", ("--release",), 0), ("swap", ("--release",), 1)],
)
def test_resume_finishes_or_releases_what_a_dead_auditor_holds(space, plant, ref, step, flags, moved):
    plant.run(auditor=False).pause()
    space.start(signing())
    with keeping_promises(space):
        space.apply(smaller(annotations=MOVE))
        assert space.api.call(live_through(space.api, ref, Life(step, 1))).crashed
        assert "has a change under way" in move(space).stderr
        assert space.unstuck("resume", *flags).exit_code == 0
    assert len(set_aside(space)) == moved


def test_resume_leaves_a_pod_held_that_would_start_on_an_empty_claim_and_the_runbook_frees_it(space, plant, ref):
    plant.run(auditor=False).pause()
    space.start(signing())
    old = volumes_of(space)
    space.apply(smaller(annotations=MOVE))
    assert space.api.call(live_through(space.api, ref, Life("swap", 7))).crashed
    space.api.call(JournalSecret.of(space.api.kube, "kube-unstuck", ref).delete())

    resumed = space.unstuck("resume")

    assert resumed.exit_code == 1 and "could start on an empty volume" in resumed.stdout
    space.api.patch(CLAIM, space.name, "data-db-0", {"metadata": {"finalizers": None}})
    assert space.unstuck("restore", "-n", space.name, "data-db-0").exit_code == 0
    assert space.unstuck("resume").exit_code == 0
    space.settle()
    assert old.items() <= volumes_of(space).items()
