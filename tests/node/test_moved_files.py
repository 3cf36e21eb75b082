"""What arrives on the new volume. The replica is a small program that owns a tree of odd files."""

import json
from pathlib import Path

import pytest

from tests.mover import odd_files, random_run
from tests.node import small_volume
from tests.node.installation import PATIENCE_SECONDS, eventually, ready_once
from tests.support.moves import assert_nothing_left, budget, set_aside, volumes_of
from tests.support.objects import obj
from tests.support.sets import claim, db
from unstuck.formats.annotations import MAX_DOWN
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
    space.kubectl("annotate", "statefulset/db", f"{MAX_DOWN}=1s")
    space.accept("move-data")
    files.apply("400Mi", other_class)
    space.event("ChangeBlocked", "its estimated time down", seconds=PATIENCE_SECONDS)  # the live copy has ended

    (staging,) = volumes_of(space).keys() - old
    space.create(obj("v1", POD.kind, "fault", spec=files.pod("flip_a_byte", staging) | {"restartPolicy": "Never"}))
    eventually(lambda: dig(space.api.get(POD, space.name, "fault"), "status", "phase") == "Succeeded", "the fault")
    space.api.delete(POD, space.name, "fault")

    space.kubectl("annotate", "--overwrite", "statefulset/db", f"{MAX_DOWN}=5m")
    shown = files.settle()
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


def run_in_a_pod(space, files, volumes, program, *arguments):
    """With each volume under its name. Gives what it has printed."""
    spec = files.pod("") | {"restartPolicy": "Never", "volumes": [{"name": name, **it} for name, it in volumes.items()]}
    spec["containers"][0] |= {
        "command": ["python", "-c", Path(program.__file__).read_text(), *arguments],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in volumes],
        "startupProbe": None,
    }
    space.create(obj("v1", POD.kind, "program", spec=spec))

    def phase():
        return dig(space.api.get(POD, space.name, "program"), "status", "phase")

    eventually(lambda: phase() in ("Succeeded", "Failed"), "the program to end")
    said = space.kubectl("logs", "program").stdout
    assert phase() == "Succeeded", said
    return json.loads(said)


def new_claim(space, name, size, storage_class):
    space.create(obj("v1", CLAIM.kind, name, spec=claim(size=size, storageClassName=storage_class)["spec"]))
    return {"persistentVolumeClaim": {"claimName": name}}


def test_no_random_edit_is_missed_by_a_mover_that_is_not_root(space, files, pytestconfig):
    """On tmpfs a write through mmap moves no time at all, so it stands for the file systems that cannot be trusted."""
    disk = new_claim(space, "disk", "1Gi", pytestconfig.getoption("storage_class"))
    volumes = {"disk": disk, "memory": {"emptyDir": {"medium": "Memory"}}}
    found = run_in_a_pod(space, files, volumes, random_run, "15", "/disk", "/memory")
    assert [faults for _, faults in found] == [[]] * 30 and sum(names for names, _ in found) > 200


def test_a_small_volume_takes_files_that_change_folder_but_is_never_filled(space, files, other_class):
    volumes = {"new": new_claim(space, "new", "64Mi", other_class), "old": {"emptyDir": {}}}
    moved, filled = run_in_a_pod(space, files, volumes, small_volume)
    assert moved == "" and "more than 95%" in filled
