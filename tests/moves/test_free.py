"""`unstuck free`, and the auditor's expiry of the same volumes."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import old_volumes
from tests.support.objects import pvc
from tests.support.old_volumes import MOVED, moved, old, set_aside
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES
from unstuck.audit.only_copy import Assessment
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Mode
from unstuck.history import reading
from unstuck.kube.objects import with_annotation, with_value
from unstuck.kube.resources import CLAIM, VOLUME
from unstuck.moves.freeing import letting_go
from unstuck.moves.freeing.choosing import Wish, choose

SPARE, ONLY = Assessment("it has a copy", CLAIMS.compact(old_volumes.claim())), Assessment("its copy is gone")
UNDER_WAY, NAMED = Assessment("its move is under way", passing=True), Wish({"pvc-a"})
RETAINED = old(record={"reclaim_policy": "Retain"})


def by_hand(volume):
    return with_annotation(volume, "pv.kubernetes.io/provisioned-by", None)


@pytest.mark.parametrize(
    ("volume", "assessment", "wish", "why_kept", "warnings"),
    [
        (old(), SPARE, Wish(older_than=60), "", 0),
        (old(), SPARE, Wish({"pvc-a"}, older_than=61), "for only 1m", 0),
        (old(), SPARE, Wish({"pvc-a"}, "other"), "not in the namespace other", 0),
        (old(), SPARE, Wish({"pvc-a"}, storage_class="gp3"), 'its class is "gp2"', 0),
        (old(), ONLY, Wish(retained_too=True), "unstuck free pv/pvc-a", 0),
        (old(), ONLY, NAMED, "", 1),
        (old(), UNDER_WAY, Wish(), "Run this again", 0),
        (old(), UNDER_WAY, NAMED, "", 1),
        (old(phase="Bound"), UNDER_WAY, NAMED, "a claim has it", 0),
        (old(phase="Available"), ONLY, NAMED, "a claim has it", 0),
        (with_annotation(old(), annotations.RECLAIM_POLICY, "Delete"), UNDER_WAY, NAMED, "wait for that", 0),
        (with_annotation(old(), annotations.SET_ASIDE, '{"version":2}'), ONLY, NAMED, "upgrade", 0),
        (with_annotation(old(), annotations.MODE, "off"), SPARE, Wish(), "protects it", 0),
        (with_annotation(old(), annotations.MODE, "off"), SPARE, NAMED, "", 0),
        (RETAINED, SPARE, Wish(), "add --retained", 0),
        (RETAINED, SPARE, Wish(retained_too=True), "", 1),
        (RETAINED, ONLY, NAMED, "", 2),
        (by_hand(old()), SPARE, Wish(), "", 0),
        (by_hand(RETAINED), SPARE, NAMED, "no provisioner", 0),
        (with_value(by_hand(old()), ("spec", "csi"), None), SPARE, NAMED, "kubectl delete pv pvc-a", 0),
    ],
)
def test_what_is_freed_and_what_must_be_named(volume, assessment, wish, why_kept, warnings):
    choice = choose(VOLUMES.compact(volume), assessment, wish, Mode.FIX, MOVED + 60)
    assert why_kept in choice.why_kept and (bool(choice.why_kept), len(choice.warnings)) == (bool(why_kept), warnings)


def test_agreeing_to_a_named_volume_with_a_copy_is_not_agreeing_to_the_only_one():
    spare, only = (choose(VOLUMES.compact(old()), one, NAMED, Mode.FIX, MOVED) for one in (SPARE, ONLY))
    assert only.covers(spare) and not spare.covers(only)


@pytest.fixture
def space(space, plant):
    plant.run(auditor=False)  # for the CRD
    return space


def free(space, *arguments, **more):
    done = space.unstuck("free", "-n", space.name, "-o", "json", *arguments, **more)
    return done.exit_code, {one["volume"]: one["outcome"] for one in json.loads(done.stdout)["volumes"]}


def policy_of(space, name):
    return space.api.get(VOLUME, "", name).get("spec", {}).get(stored.POLICY)


def test_it_frees_what_has_a_copy_and_the_only_copy_when_that_is_named(space):
    first, second, orphan = moved(space), moved(space), set_aside(space, space.bound(pvc()))
    listed = {first: "would-free", second: "would-free", orphan: "kept"}
    assert free(space) == free(space, "--dry-run", "--yes") == (1, listed)
    unasked = space.unstuck("free", "-n", space.name, stdin="y\n")
    assert "no terminal" in unasked.stderr and f"unstuck free pv/{orphan} --kubeconfig=" in unasked.stdout
    assert free(space, "--yes", "--older-than=1h") == (0, {})
    assert free(space, "--yes", config={"excludeNamespaces": [space.name]}) == (1, dict.fromkeys(listed, "kept"))
    refused = space.unstuck("free", "-n", space.name, "--yes", kubeconfig=space.admin())
    assert refused.exit_code == 2 and "persistentvolumes" in refused.stderr
    in_use = space.unstuck("free", "--yes", space.get(pvc("files"))["spec"]["volumeName"], first)
    assert in_use.exit_code == 2 and "is not set aside" in in_use.stderr
    assert {policy_of(space, one) for one in listed} == {"Retain"}

    assert free(space, "--yes", "--class=fixed") == (0, {second: "freed"})
    assert free(space, "--yes") == (1, {first: "freed", orphan: "kept"})
    named = space.unstuck("free", "--yes", f"pv/{orphan}")
    assert named.exit_code == 0 and "may be the only copy" in named.stdout and "Freed 1 volume (1Gi)." in named.stdout
    assert not any(policy_of(space, one) for one in listed) and space.volume(space.get(pvc("files")))
    records = space.api.call(reading.select(space.api.kube, space.name))
    assert [(one.spec.type, one.spec.object.name) for one in records] == [
        ("Free", one) for one in (second, first, orphan)
    ]


def test_it_asks_at_a_terminal_and_reads_everything_again_after_the_answer(space):
    spare, last = moved(space), moved(space, "uploads")

    def answer(word, meanwhile=lambda: None):
        ours, its = os.openpty()
        command = [sys.executable, "-m", "unstuck", "free", "-n", space.name, "--kubeconfig", space.cluster.kubeconfig]
        with subprocess.Popen(command, stdin=its, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
            asked = b""
            while b"Go on?" not in asked:
                more = os.read(child.stderr.fileno(), 4096)
                assert more, asked
                asked += more
            meanwhile()
            os.write(ours, word)
            said = child.communicate()[0].decode()
        for descriptor in (ours, its):
            os.close(descriptor)
        assert child.returncode == 1 and spare.encode() in asked and b"2 volumes (2Gi)" in asked
        return said

    answer(b"\n")
    assert policy_of(space, spare) == "Retain"
    said = answer(b"y\n", lambda: space.api.delete(CLAIM, space.name, "uploads"))
    assert f"{last} is not freed: it has changed since it was listed: it may be the only copy" in said
    assert (policy_of(space, spare), policy_of(space, last)) == (None, "Retain")


def test_a_restore_that_begins_right_before_the_write_keeps_its_volume(space, plant):
    name = moved(space)

    def restore(call):
        if call.method == "PATCH":
            space.api.patch(VOLUME, "", name, {"spec": {"claimRef": {"name": "look", "uid": None}}})

    plant.relay.before = restore
    relayed = space.cluster.kubeconfig_for("relayed", server=plant.relay.url)
    assert free(space, "--yes", name, kubeconfig=relayed) == (1, {name: "kept"})
    assert policy_of(space, name) == "Retain"


def test_a_volume_that_its_provisioner_does_not_delete_is_not_called_freed(space, monkeypatch):
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, stored.POLICY: "Delete"}
    spec |= {"csi": {"driver": "down.example.com", "volumeHandle": "1"}, "storageClassName": ""}
    name = f"{space.name}-disk"
    metadata = {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": "down.example.com"}}
    space.api.create({"apiVersion": "v1", "kind": VOLUME.kind, "metadata": metadata, "spec": spec})
    set_aside(space, space.bound(pvc("files", {"volumeName": name, "storageClassName": ""})))
    monkeypatch.setattr(letting_go, "WAIT_SECONDS", 0)
    assert free(space, "--yes", name) == free(space) == (1, {name: "deleting"})
    assert "it is being freed" in space.unstuck("volumes", "-n", space.name).stdout
    assert "is being freed" in space.unstuck("restore", "-n", space.name, "files").stderr


def test_the_auditor_frees_after_keep_old_for_unless_the_copy_has_lost_its_claim(space, plant):
    spare, last = moved(space), moved(space, "uploads")
    space.api.delete(CLAIM, space.name, "uploads")
    plant.run({"statefulsets": {"mode": "off"}, "moves": {"keepOldFor": "0s"}})
    wait_for(lambda: not policy_of(space, spare), "the old volume to be freed")
    wait_for(lambda: plant.auditor.metric("unstuck_findings", namespace=space.name, reason="only-copy"), "a finding")
    assert policy_of(space, last) == "Retain"
