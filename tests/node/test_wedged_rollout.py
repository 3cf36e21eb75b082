"""The check `wedged-rollout`, on what a real kubelet says of a PostgreSQL that cannot start."""

import pytest

from tests.node.installation import PATIENCE_SECONDS, eventually, is_ready
from unstuck.formats import annotations
from unstuck.kube.objects import dig, labels_of, maps_at, uid_of
from unstuck.kube.resources import NAMESPACE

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


@pytest.mark.parametrize("reason", BROKEN)
def test_a_rollout_stays_wedged_until_the_pod_that_cannot_start_is_deleted(space, database, reason):
    container, waiting = BROKEN[reason]
    claims = space.claims()
    set_mode(space, "report")
    roll_to(database, **container)
    broken = wait_for_the_broken_pod(database, lambda one: dig(one, "state", "waiting", "reason") == waiting)

    roll_to(database, workingDir="/tmp")  # the mended template is a third revision, which db-0 must get too
    space.event("Stuck", CHECK, "cannot start" if reason == "image" else "container db", seconds=PATIENCE_SECONDS)
    assert uid_of(database.pod("db-1")) == broken and not is_ready(database.pod("db-1"))
    assert "updatedReplicas" not in space.live()["status"]

    set_mode(space, None)
    space.event("Fixed", CHECK, seconds=PATIENCE_SECONDS)
    database.settle()

    assert space.live()["status"]["updatedReplicas"] == 2 and space.claims() == claims
    database.assert_no_row_is_lost()


def test_a_pod_that_runs_but_is_not_ready_is_only_reported(space, database):
    roll_to(database, readinessProbe={"exec": {"command": ["false"]}})
    running = wait_for_the_broken_pod(database, lambda one: dig(one, "state", "running"))

    roll_to(database)
    space.event("Stuck", CHECK, "may be recovering", seconds=PATIENCE_SECONDS)
    (found,) = space.audit(f"--check={CHECK}", "--after=0s", "--fix")["findings"]

    assert (found["name"], found["reason"], found["outcome"]) == ("db-1", "not-ready", "reported")
    database.assert_no_row_is_lost()
    assert uid_of(database.pod("db-1")) == running
