"""`unstuck grow` on a real control plane, and the deploys that follow it."""

import json

import pytest

from tests.support import plain
from tests.support.clients import CLIENTS
from tests.support.moves import MOVE
from tests.support.objects import obj
from tests.support.plain import uploads
from tests.support.server_version import MINOR
from tests.support.sets import claim, db, sized
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.formats.annotations import GROWN_FROM
from unstuck.history import reading
from unstuck.history.record import Phase, Type
from unstuck.kube.claims import requested_size
from unstuck.kube.expansion import ON_THE_NODE
from unstuck.kube.objects import annotations_of, condition_of, dig, name_of
from unstuck.kube.resources import CLAIM, POD, QUOTA


def grow(space, *arguments, **more):
    return space.unstuck("grow", "-n", space.name, "--timeout=30s", *arguments, **more)


def requests(space):
    return {name_of(one): requested_size(one) for one in space.api.select(CLAIM, space.name)}


def states(done):
    return {one["name"]: one["state"] for one in json.loads(done.stdout)["claims"]}


def records(space):
    found = space.api.call(reading.select(space.api.kube, space.name, lambda one: one.spec.type is Type.GROW))
    return [(one.spec.object.name, one.status.phase) for one in found]


@pytest.mark.parametrize("client", ["helm3", "helm4"])
def test_helm_goes_on_with_the_old_size_and_with_the_new(running, space, client):
    helm = CLIENTS[client](space)

    def deploy(size, plain_size):
        (helm.chart / "templates" / "uploads.yaml").write_text(json.dumps(uploads(plain_size, annotations=MOVE)))
        done = helm.deploy(sized(size, annotations=MOVE, **plain.mounting("uploads")), "--timeout=60s")
        assert annotations.PENDING not in annotations_of(space.get(uploads()))
        space.settle()
        return done

    deploy("1Gi", "1Gi")
    claims, pods = space.claims(), space.pods()
    for name, field in (("data", "spec.volumeClaimTemplates[data].spec"), ("uploads", "spec")):
        done = grow(space, "db", "2048Mi", "--claim", name)
        assert done.exit_code == 0 and "the Helm release db" in done.stdout
        assert f"  {field}.resources.requests.storage: 2048Mi\n" in done.stdout

    assert "put 2Gi into its manifest" in deploy("1Gi", "1Gi").stderr
    assert set(requests(space).values()) == {"2Gi"}
    deploy("2048Mi", "2048Mi")
    assert requested_size(space.live()["spec"]["volumeClaimTemplates"][0]) == "2Gi"
    deploy("2048Mi", "3Gi")
    assert requests(space) == {"data-db-0": "2Gi", "data-db-1": "2Gi", "uploads": "3Gi"}
    assert (space.claims(), space.pods()) == (claims, pods)
    assert records(space) == [("db", Phase.SUCCEEDED)] * 2


def test_an_admin_grows_one_template_of_an_operators_set(space):
    space.bound(uploads(name="data-db-5"))
    space.bound(uploads("9Gi", name="data-db-6"))
    manifest = db(claim(), claim("wal"))
    manifest["metadata"]["labels"] = {"application": "spilo"}
    space.start(manifest)
    admin = space.admin()
    asks = wait_for(
        lambda: "forbidden" not in (done := grow(space, "db", "3Gi", kubeconfig=admin)).stderr and done, "the role"
    )
    assert asks.exit_code == 2 and "--claim data, --claim wal" in asks.stderr

    quota = space.create(obj("v1", QUOTA.kind, "disk", spec={"hard": {"requests.storage": "18Gi"}}))
    wait_for(lambda: dig(space.get(quota), "status", "used", "requests.storage") == "14Gi", "the quota to count")
    before, no_room = requests(space), grow(space, "db", "3Gi", "--claim=data", kubeconfig=admin)
    assert no_room.exit_code == 2 and "from 18Gi to 20Gi" in no_room.stderr and requests(space) == before
    space.api.delete(QUOTA, space.name, name_of(quota))

    done = wait_for(
        lambda: (done := grow(space, "sts/db", "3Gi", "--claim=data", "-ojson", kubeconfig=admin)).stdout and done,
        "the API server to forget the quota",
    )
    grown = ("data-db-0", "data-db-1", "data-db-5")
    assert done.exit_code == 0 and states(done) == dict.fromkeys(grown, "grown") | {"data-db-6": "large-enough"}
    assert requests(space) == before | dict.fromkeys(grown, "3Gi")
    assert json.loads(done.stdout)["manifest"]["field"] == "spec.volume.size"
    assert (
        "volumeClaimTemplates" not in grow(space, "pvc/wal-db-0", "2Gi").stdout and requests(space)["wal-db-1"] == "1Gi"
    )

    smaller = grow(space, "db", "2Gi", "--claim=data")
    assert smaller.exit_code == 2 and "data-db-0 has 3Gi already" in smaller.stderr


def test_a_class_that_cannot_expand_changes_nothing_although_a_move_is_accepted(running, space):
    space.bound(uploads(name="data-db-1", storageClassName="fixed"))
    space.start(db())
    plain.start(space, uploads(annotations=MOVE, storageClassName="fixed"))
    for named, to_annotate in (("db", "sts db"), ("deploy/web", "pvc uploads")):
        done = grow(space, named, "2Gi")
        assert done.exit_code == 2 and '"fixed" does not allow volume expansion' in done.stderr
        assert f"{to_annotate} {annotations.ACCEPT}=move-data --kubeconfig=" in done.stderr
    assert set(requests(space).values()) == {"1Gi"} and not records(space)
    assert annotations.PENDING not in annotations_of(space.get(uploads()))


def test_a_move_that_is_pending_does_not_hold_the_growth_up(running, space):
    plain.start(space)
    running.pause()
    space.apply(uploads(annotations=MOVE, storageClassName="fixed"))
    done = grow(space, "deploy/web", "2Gi")
    assert done.exit_code == 0 and "is under way" in done.stderr
    running.start_auditor()
    moved = plain.bound(space, uploads())
    assert annotations_of(moved)[GROWN_FROM] == "1Gi"
    assert (moved["spec"]["storageClassName"], requested_size(moved)) == ("fixed", "2Gi")


def test_it_says_why_a_volume_has_not_grown(running, space):
    plain.start(space, uploads(annotations={"stand-in/resize": ON_THE_NODE}))
    space.bound(uploads(name="idle", annotations={"stand-in/resize": ON_THE_NODE}))
    assert states(grow(space, "pvc/idle", "2Gi", "-ojson")) == {"idle": "on-next-mount"}

    assert grow(space, "deploy/web", "20Gi", "--timeout=0s").exit_code == 1
    wait_for(lambda: condition_of(space.get(uploads()), ON_THE_NODE), "the driver to wait for the node")
    late = grow(space, "deploy/web", "20Gi", "--timeout=0s")
    assert late.exit_code == 1 and ON_THE_NODE in late.stdout and "restart the pod" in late.stdout

    infeasible = {"status": {"allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}}}
    space.api.patch(CLAIM, space.name, "uploads", infeasible, "status")
    refused = grow(space, "deploy/web", "20Gi", "-ojson")
    assert refused.exit_code == 1 and states(refused) == {"uploads": "refused"}
    assert records(space) == [("idle", Phase.SUCCEEDED), ("web", Phase.FAILED)]

    grow(space, "deploy/web", "2Gi", "--timeout=0s")
    assert requests(space)["uploads"] == ("2Gi" if MINOR >= 32 else "20Gi")


def test_it_grows_the_ephemeral_volumes_of_a_workloads_pods(space):
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}
    space.create(plain.web(volumes=[volume]))
    (pod,) = wait_for(lambda: space.api.select(POD, space.name), "the pod")
    name = f"{name_of(pod)}-scratch"
    wait_for(lambda: dig(space.api.get(CLAIM, space.name, name), "status", "phase") == "Bound", "its claim to bind")
    for named, size in (("deploy/web", "2Gi"), (f"pod/{name_of(pod)}", "3Gi")):
        assert states(grow(space, named, size, "-ojson")) == {name: "grown"}
