"""What a mover's pod takes from its replica, and what it must not."""

import pytest

from tests.support.sets import claim
from unstuck.config.model import MoverSettings
from unstuck.formats import annotations
from unstuck.moves.pods import PodDesign
from unstuck.moves.state import MoverSpec, Moving
from unstuck.moves.transfers import Transfer
from unstuck_mover.protocol import Task

REPLICA = {
    "nodeName": "node-b",
    "serviceAccountName": "db",
    "tolerations": [{"key": "databases", "operator": "Exists"}],
    "securityContext": {"runAsUser": 1, "fsGroup": 2000, "seLinuxOptions": {"level": "s0:c1,c2"}},
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}],
    "containers": [
        {"name": "exporter", "securityContext": {"runAsUser": 2}},
        {"name": "db", "securityContext": {"runAsUser": 999}, "volumeMounts": [{"name": "data"}]},
    ],
}


def mover(*tasks, as_root=False, settings=None, **spec):
    design = PodDesign("shop", "db-0", REPLICA, Moving(MoverSpec.of(settings or MoverSettings())), "mark")
    transfer = Transfer(claim("data-db-0", **spec), claim(size="512Mi"), "staging")
    return design.mover([transfer], tasks or (Task.COPY, Task.FINISH), "", as_root=as_root)


def claims_of(pod):
    return [one["persistentVolumeClaim"] for one in pod["spec"]["volumes"] if "persistentVolumeClaim" in one]


@pytest.mark.parametrize("as_root", [False, True])
def test_it_can_neither_write_to_the_live_volume_nor_have_it_relabelled(as_root):
    pod = mover(as_root=as_root)
    security = pod["spec"]["securityContext"]
    assert claims_of(pod) == [{"claimName": "data-db-0", "readOnly": True}, {"claimName": "staging"}]
    assert (security["fsGroup"], security["seLinuxOptions"]) == (2000, {"level": "s0:c1,c2"})
    assert security["runAsUser"] == (0 if as_root else 999)


def test_it_goes_through_the_scheduler_to_the_replicas_node():
    spec = mover()["spec"]
    (term,) = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert "nodeName" not in spec and term["matchFields"][0]["values"] == ["node-b"]
    assert spec["tolerations"] == REPLICA["tolerations"]


def test_it_has_no_token_no_sidecar_and_no_label_of_the_set():
    pod = mover()
    labels = pod["metadata"]["labels"]
    assert pod["spec"]["automountServiceAccountToken"] is False and "serviceAccountName" not in pod["spec"]
    assert labels["sidecar.istio.io/inject"] == "false"
    assert [key for key in labels if "inject" not in key] == [annotations.MOVE]


def test_it_does_not_mount_a_claim_for_one_pod_only_while_the_replica_has_it():
    one_pod = {"accessModes": ["ReadWriteOncePod"]}
    assert claims_of(mover(Task.CHECK, **one_pod)) == [{"claimName": "staging"}]
    assert len(claims_of(mover(Task.FINISH, **one_pod))) == 2


def test_it_is_told_the_bandwidth_last_and_needs_no_disk_of_the_node():
    spec = mover(settings=MoverSettings(bandwidth="50Mi"))["spec"]
    for container in (*spec["initContainers"], *spec["containers"]):
        assert container["args"] == [container["name"], "data-db-0=536870912", "--bandwidth=52428800"]
    assert mover()["spec"]["containers"][0]["args"][-1] == "--bandwidth=0"
    assert not [one for one in spec["volumes"] if "emptyDir" in one]
