"""What arrives on the new volume. The replica is a small program that owns a tree of odd files."""

import json
from pathlib import Path

import pytest

from tests.node import edits_between_rounds, odd_files
from tests.node.installation import PATIENCE_SECONDS, eventually, ready_once
from tests.support.moves import assert_nothing_left, budget, set_aside, volumes_of
from tests.support.objects import obj
from tests.support.sets import claim, db
from unstuck.kube.objects import dig
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, NAMESPACE, POD

PROGRAM = ["python", "-c", Path(odd_files.__file__).read_text()]
# The image's own user, of whom the pod template says nothing.
RESTRICTED = {
    "runAsNonRoot": True,
    "fsGroup": 2000,
    "fsGroupChangePolicy": "OnRootMismatch",
    "seccompProfile": {"type": "RuntimeDefault"},
}


class Files:
    def __init__(self, space, options, security):
        self.space, self._option, self._security = space, options, security

    def pod(self, task, claim_name=None):
        container = {
            "name": "db",
            "image": self._option("image"),
            "command": [*PROGRAM, task, "/data"],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "startupProbe": ready_once("test", "-e", "/tmp/ready"),
        }
        if self._security.get("runAsNonRoot"):
            container["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}] if claim_name else []
        return {"containers": [container], "securityContext": self._security, "volumes": volumes}

    def apply(self, size, storage_class=None, **spec):
        manifest = db(
            claim(size=size, storageClassName=storage_class or self._option("storage_class"), **spec), replicas=1
        )
        manifest["spec"]["template"]["spec"] = self.pod("serve")
        self.space.apply(manifest)

    def settle(self):
        timeout = f"--timeout={PATIENCE_SECONDS}s"
        shown = self.space.unstuck("status", "-n", self.space.name, "--wait", timeout)
        self.space.kubectl("rollout", "status", "statefulset/db", timeout)
        return shown

    def execute(self, *command):
        return self.space.kubectl("exec", "db-0", "--", *command).stdout

    def listing(self):
        return json.loads(self.execute(*PROGRAM, "listing", "/data"))

    def copy_while_it_runs(self, storage_class):
        """Returns when the live copy is done, and a disruption budget keeps the replica from stopping."""
        budget(self.space, maxUnavailable=0)
        self.space.accept("move-data")
        self.apply("400Mi", storage_class)
        self.space.event("disruption budget", seconds=PATIENCE_SECONDS)  # the live copy has ended

    def let_it_stop(self):
        self.space.api.delete(DISRUPTION_BUDGET, self.space.name, "db")
        return self.settle()


@pytest.fixture
def files(request, space, pytestconfig):
    level = getattr(request, "param", "restricted")
    space.api.patch(NAMESPACE, "", space.name, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}})
    return Files(space, pytestconfig.getoption, RESTRICTED if level == "restricted" else {"runAsUser": 0})


@pytest.mark.parametrize("files", ["restricted", "baseline"], indirect=True)
def test_every_attribute_arrives_and_so_does_a_write_through_mmap(space, files, other_class):
    files.apply("1Gi")
    files.settle()
    old, untouched = volumes_of(space), files.listing()

    files.copy_while_it_runs(other_class)
    assert files.listing() == untouched, "the mover has changed the live volume"
    files.execute("sh", "-c", "kill -USR1 1")
    eventually(lambda: files.execute("head", "-c5", "/data/tree/mapped") == "later", "the write through mmap")
    before, at_the_top = files.listing(), set(files.execute("ls", "-A", "/data").split())

    assert files.let_it_stop().exit_code == 0
    assert files.listing() == before and len(before) > 20
    # From XFS to ext4, this shows that the new volume's own lost+found has gone.
    assert set(files.execute("ls", "-A", "/data").split()) <= at_the_top
    assert set_aside(space) == set(old.values()) != set(volumes_of(space).values())


def test_a_byte_that_is_changed_in_the_copy_is_caught_and_the_replica_keeps_its_old_volume(space, files, other_class):
    files.apply("1Gi")
    files.settle()
    old, before = volumes_of(space), files.listing()
    files.copy_while_it_runs(other_class)

    (staging,) = volumes_of(space).keys() - old
    space.create(obj("v1", POD.kind, "fault", spec=files.pod("flip_a_byte", staging) | {"restartPolicy": "Never"}))
    eventually(lambda: dig(space.api.get(POD, space.name, "fault"), "status", "phase") == "Succeeded", "the fault")
    space.api.delete(POD, space.name, "fault")

    shown = files.let_it_stop()
    assert shown.exit_code == 1 and "the copy of '/tree/plain' in data-db-0" in shown.stderr
    assert (volumes_of(space), files.listing()) == (old, before)
    assert_nothing_left(space)


def test_unstuck_move_takes_a_claim_for_one_pod_only_to_its_templates_class(space, files, other_class):
    one_pod = {"accessModes": ["ReadWriteOncePod"]}
    files.apply("1Gi", **one_pod)
    files.settle()
    space.accept("new-claims-only")
    files.apply("400Mi", other_class, **one_pod)
    files.settle()
    old, before = volumes_of(space), files.listing()

    moved = space.unstuck("move", "-n", space.name, "db")

    assert moved.exit_code == 0 and "db-0: done, down for" in moved.stderr, moved.output
    assert files.listing() == before and set_aside(space) == set(old.values())
    assert_nothing_left(space)


@pytest.mark.parametrize("in_memory", [False, True])
def test_no_edit_between_two_rounds_is_missed(space, files, pytestconfig, in_memory):
    """On tmpfs a write through mmap moves no time at all, so it stands for the file systems that cannot be trusted."""
    spec, seeds = files.pod("", "data") | {"restartPolicy": "Never"}, 25
    program = Path(edits_between_rounds.__file__).read_text()
    spec["containers"][0]["command"] = ["python", "-c", program, PROGRAM[-1], "/data", str(seeds)]
    if in_memory:
        spec["volumes"] = [{"name": "data", "emptyDir": {"medium": "Memory"}}]
    else:
        space.create(
            obj("v1", CLAIM.kind, "data", spec=claim(storageClassName=pytestconfig.getoption("storage_class"))["spec"])
        )

    space.create(obj("v1", POD.kind, "edits", spec=spec))

    eventually(lambda: dig(space.api.get(POD, space.name, "edits"), "status", "phase") in ("Succeeded", "Failed"), "it")
    said = space.kubectl("logs", "edits").stdout
    assert dig(space.api.get(POD, space.name, "edits"), "status", "phase") == "Succeeded", said
    assert [(files > 10, differing) for _, files, differing in json.loads(said)] == [(True, [])] * seeds
