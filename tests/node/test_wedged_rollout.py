"""The check `wedged-rollout`, on what a real kubelet says of a PostgreSQL that cannot start."""

import json

import pytest

from tests.node.installation import eventually, is_ready
from unstuck_core import annotations
from unstuck_core.kube.resources import NAMESPACE
from unstuck_core.objects import dig, labels_of, maps_at, uid_of

CHECK = "wedged-rollout"
BROKEN = {
    # What is wrong with the container, and how the kubelet then describes it.
    "image": ({"image": "localhost/no-such-image:1"}, "ImagePullBackOff"),
    "crash-loop": ({"command": ["sh", "-c", "exit 3"]}, "CrashLoopBackOff"),
}


@pytest.fixture
def namespace(installed, namespace):
    return namespace.replace(installed.prefix, installed.rollouts_prefix)


def roll_to(database, **container):
    manifest = database.manifest()
    manifest["spec"]["template"]["spec"]["containers"][0] |= container
    database.space.apply(manifest)


def wait_for_the_broken_pod(database, is_described):
    def broken():
        pod, status = database.pod("db-1"), database.space.live()["status"]
        is_new = status["currentRevision"] != status["updateRevision"] == labels_of(pod).get("controller-revision-hash")
        return is_new and any(map(is_described, maps_at(pod, "status", "containerStatuses"))) and uid_of(pod)

    return eventually(broken, "db-1 to fail on the broken template")


def set_mode(space, mode):
    space.api.patch(NAMESPACE, "", space.name, {"metadata": {"annotations": {annotations.MODE: mode}}})


def wait_for_event(space, *words):
    eventually(lambda: any(all(word in one for word in words) for one in space.events()), f"an Event with {words}")


@pytest.mark.parametrize("reason", BROKEN)
def test_a_rollout_stays_wedged_until_the_pod_that_cannot_start_is_deleted(space, database, reason):
    container, waiting = BROKEN[reason]
    claims = space.claims()
    set_mode(space, "report")
    roll_to(database, **container)
    broken = wait_for_the_broken_pod(database, lambda one: dig(one, "state", "waiting", "reason") == waiting)

    roll_to(database, workingDir="/tmp")  # the mended template is a third revision, which db-0 must get too
    wait_for_event(space, "Stuck", CHECK, "cannot start" if reason == "image" else "container db")
    assert uid_of(database.pod("db-1")) == broken and not is_ready(database.pod("db-1"))
    assert "updatedReplicas" not in space.live()["status"]

    set_mode(space, None)
    wait_for_event(space, "Fixed", CHECK)
    database.settle()

    assert space.live()["status"]["updatedReplicas"] == 2 and space.claims() == claims
    database.assert_no_row_is_lost()


def test_a_pod_that_runs_but_is_not_ready_is_only_reported(space, database):
    roll_to(database, readinessProbe={"exec": {"command": ["false"]}})
    running = wait_for_the_broken_pod(database, lambda one: dig(one, "state", "running"))

    roll_to(database)
    wait_for_event(space, "Stuck", CHECK, "may be recovering")
    audit = ("audit", "-n", space.name, f"--check={CHECK}", "--after=0s", "--fix", "-o", "json")
    (found,) = json.loads(space.cluster.run("unstuck", *audit, check=False).stdout)["findings"]

    assert (found["name"], found["reason"], found["outcome"]) == ("db-1", "not-ready", "reported")
    database.assert_no_row_is_lost()
    assert uid_of(database.pod("db-1")) == running
