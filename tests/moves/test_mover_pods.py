"""What a mover's pod takes from its replica, and what it must not."""

import pytest

from tests.support.sets import claim
from unstuck.config.model import MoverSettings
from unstuck.formats import annotations
from unstuck.kube.objects import union
from unstuck.moves.pods import Errand, Placement, PodDesign
from unstuck.moves.state import MoverSpec, Moving
from unstuck.moves.transfers import Transfer
from unstuck_mover.protocol import Task

REPLICA = {
    "nodeName": "node-b",
    "serviceAccountName": "db",
    "priorityClassName": "databases",
    "hostIPC": True,
    "tolerations": [{"key": "databases", "operator": "Exists"}],
    "securityContext": {"runAsUser": 1, "fsGroup": 2000, "seLinuxOptions": {"level": "s0:c1,c2"}},
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}],
    "containers": [
        {"name": "exporter", "securityContext": {"runAsUser": 2}},
        {"name": "db", "securityContext": {"runAsUser": 999}, "volumeMounts": [{"name": "data"}]},
    ],
}
NO_LEVEL = union(REPLICA, {"securityContext": {"seLinuxOptions": {"level": ""}}})
DUE = [Transfer(claim("data-db-0"), claim(size="512Mi"), "staging")]
BESIDE = Errand("db-0-mover", (Task.COPY, Task.FINISH), DUE, DUE)
WRITER = Errand("db-0-mover", (Task.COPY, Task.FINISH), DUE, apart=True)
READER = Errand("db-0-reader", (Task.SERVE,), DUE, DUE, apart=True)


def mover(errand=BESIDE, like=REPLICA, as_root=False, settings=None, **more):
    design = PodDesign("shop", "db-0", like, Moving(MoverSpec.of(settings or MoverSettings())), "mark")
    return design.mover(errand, Placement({}), as_root=as_root, **more)


def containers_of(pod):
    return [*pod["spec"]["initContainers"], *pod["spec"]["containers"]]


def claims_of(pod):
    """Each with whether it is read-only as a volume, and as a mount."""
    mounts = {one["name"]: one["readOnly"] for one in pod["spec"]["containers"][0]["volumeMounts"]}
    found = ((one["name"], one.get("persistentVolumeClaim")) for one in pod["spec"]["volumes"])
    return {its["claimName"]: (its.get("readOnly", False), mounts[name]) for name, its in found if its}


@pytest.mark.parametrize("as_root", [False, True])
@pytest.mark.parametrize("errand", [BESIDE, READER])
def test_it_can_neither_write_to_the_live_volume_nor_have_its_group_or_label_changed(errand, as_root):
    pod = mover(errand, as_root=as_root)
    security = pod["spec"]["securityContext"]
    assert claims_of(pod)["data-db-0"] == (False, True)
    assert "fsGroup" not in security and security["supplementalGroups"] == [2000]
    assert (security["runAsUser"], security["seLinuxOptions"]) == (0 if as_root else 999, {"level": "s0:c1,c2"})


def test_one_with_only_new_volumes_has_the_fs_group():
    pod = mover(WRITER)
    assert claims_of(pod) == {"staging": (False, False)} and pod["spec"]["securityContext"]["fsGroup"] == 2000
    assert "staging" not in claims_of(mover(READER))


@pytest.mark.parametrize(
    ("errand", "like", "is_guarded"),
    [
        (BESIDE, NO_LEVEL, True),
        (READER, NO_LEVEL, True),
        (BESIDE, REPLICA, False),
        (WRITER, NO_LEVEL, False),
        (Errand("db-0-mover", (Task.FINISH,), DUE, DUE, live=False), NO_LEVEL, False),
    ],
)
def test_a_container_without_volumes_comes_first_if_selinux_could_lock_the_replica_out(errand, like, is_guarded):
    first = containers_of(mover(errand, like))[0]
    assert ("--no-level" in first["args"] and "volumeMounts" not in first) == is_guarded


def test_it_has_the_replicas_priority_and_tolerations_but_no_token_no_sidecar_and_no_label_of_the_set():
    pod = mover()
    labels, spec = pod["metadata"]["labels"], pod["spec"]
    assert (spec["priorityClassName"], spec["tolerations"]) == ("databases", REPLICA["tolerations"])
    assert spec["automountServiceAccountToken"] is False
    assert not {"serviceAccountName", "nodeName", "hostIPC"} & spec.keys()
    assert labels["sidecar.istio.io/inject"] == "false"
    assert [key for key in labels if "inject" not in key] == [annotations.MOVE]


def test_it_keeps_no_autoscaler_from_its_node():
    pod = mover(Errand("db-0-mover", (Task.CHECK,), DUE, (), DUE))
    notes = pod["metadata"]["annotations"]
    assert notes["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "true"
    assert "karpenter.sh/do-not-disrupt" not in notes and not any("emptyDir" in one for one in pod["spec"]["volumes"])
    assert "--unmounted=data-db-0" in containers_of(pod)[0]["args"]


def test_it_is_told_the_bandwidth_last():
    for container in containers_of(mover(settings=MoverSettings(bandwidth="50Mi"))):
        assert container["args"] == [container["name"], "data-db-0=536870912", "--bandwidth=52428800"]
    assert containers_of(mover())[0]["args"][-1] == "--bandwidth=0"
