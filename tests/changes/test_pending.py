"""What happens to a pending change between admission and the recreate."""

import json

import pytest

from tests.support import objects
from tests.support.sets import claim, db, sized
from unstuck.changes.statefulsets.rules import differences
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import annotations_of, dig, uid_of, with_value
from unstuck.kube.resources import APPLICATION, CLAIM, SECRET, STATEFUL_SET


@pytest.fixture
def paused(plant):
    plant.run(auditor=False).pause()
    return plant


def size_of(space, name="data-db-0"):
    return requested_size(space.api.get(CLAIM, space.name, name))


def test_a_pending_change_lasts_through_unrelated_writes_and_yields_to_a_newer_one(space, paused):
    space.start(db())
    space.apply(sized("2Gi"))
    asked = space.pending()
    space.kubectl("scale", "statefulset", "db", "--replicas=3")
    space.kubectl("label", "statefulset", "db", "team=a")
    space.kubectl("patch", "statefulset", "db", "-p", '{"spec":{"minReadySeconds":0,"replicas":2}}')
    assert space.pending() == asked
    assert "replaces" in space.apply(sized("3Gi")).stderr
    paused.start_auditor()
    live = space.settle()
    assert not differences.between(live, sized("3Gi")) and live["metadata"]["labels"] == {"team": "a"}


def test_removing_the_annotation_drops_the_change(space, paused):
    space.start(db())
    space.apply(sized("2Gi"))
    assert "cancelled" in space.kubectl("annotate", "statefulset", "db", f"{annotations.PENDING}-").stderr
    assert not space.pending() and size_of(space) == "1Gi"


@pytest.mark.parametrize("webhook_is_up", [True, False])
def test_a_template_change_under_a_held_one_drops_the_change(space, paused, webhook_is_up):
    uid = uid_of(space.start(db()))
    space.accept("restart-pods")
    assert "--wait and Healthy prove nothing" in space.apply(db(claim(), claim("wal"))).stderr
    if not webhook_is_up:
        paused.stop_webhook()
    space.kubectl("set", "image", "statefulset/db", "db=db:hotfix")
    assert bool(space.pending()) != webhook_is_up
    if not webhook_is_up:
        paused.start_auditor()
    space.event("ChangeDropped", "template changed")
    assert uid_of(space.settle()) == uid


@pytest.mark.parametrize("flags", [(), ("--server-side",)])
def test_a_newer_change_does_not_bring_back_what_the_earlier_one_removed(space, paused, flags):
    space.start(db(env={"OLD": "1", "BACK": "1"}), *flags)
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal")), *flags)
    space.apply(db(claim(), claim("wal"), image="db:2", env={"BACK": "1"}), *flags)
    container = space.pending()["template"]["spec"]["containers"][0]
    assert (container["image"], container["env"]) == ("db:2", [{"name": "BACK", "value": "1"}])


def with_grace(manifest, seconds):
    return with_value(manifest, ("spec", "template", "spec", "terminationGracePeriodSeconds"), seconds)


WAL = claim(), claim("wal")
TAKEN_BACK = {
    # the set, a change to it, and the manifest that follows while that change is pending
    "default-left-out-again": (db(), db(podManagementPolicy="Parallel"), db()),
    "default-in-a-held-template": (db(), with_grace(db(*WAL), 60), db(*WAL)),
    "claim-taken-back-but-not-the-rest": (db(env={"OLD": "1"}), db(*WAL), db()),
    "selector-taken-back-but-not-a-label": (
        db(labels={"app": "db", "v": "1"}),
        db(),
        db(labels={"app": "db", "v": "1"}),
    ),
}


@pytest.mark.parametrize("flags", [(), ("--server-side",)])
@pytest.mark.parametrize("case", TAKEN_BACK)
def test_the_set_ends_as_the_last_manifest_says_whatever_was_pending(space, paused, flags, case):
    before, change, last = TAKEN_BACK[case]
    space.start(before, *flags)
    space.accept("restart-pods")
    space.apply(change, *flags)
    space.apply(last, *flags)
    paused.start_auditor()
    fresh = space.kubectl("create", "--dry-run=server", "-o=json", manifest=last | {"metadata": {"name": "fresh"}})
    assert space.settle()["spec"] == json.loads(fresh.stdout)["spec"]


def test_a_server_side_dry_run_shows_a_difference_that_the_applier_owns(space, running):
    space.start(db(), "--server-side")
    flags = ("--server-side", "--dry-run=server", "-o=json", "--show-managed-fields")
    result = json.loads(space.apply(sized("2Gi"), *flags).stdout)
    entry = next(one for one in result["metadata"]["managedFields"] if one["operation"] == "Apply")
    assert f"f:{annotations.PENDING}" in entry["fieldsV1"]["f:metadata"]["f:annotations"]
    assert annotations.PENDING in annotations_of(result) and not space.pending()


def test_a_copy_is_void_and_a_newer_format_is_left_as_it_is(space, paused):
    space.start(db())
    space.apply(sized("2Gi"))
    asked = space.pending()
    copy = space.create(db(name="copy", annotations={annotations.PENDING: json.dumps(asked)}))
    newer = json.dumps(asked | {"version": 2})
    space.kubectl("annotate", "statefulset", "db", f"{annotations.PENDING}={newer}", "--overwrite")
    paused.start_auditor()
    space.event("ChangeBlocked", "format version 2")
    assert "format version 2" in space.apply(sized("3Gi"), check=False).stderr
    assert "format version 2" in space.unstuck("status", "-n", space.name).stdout
    assert annotations_of(space.live())[annotations.PENDING] == newer
    assert uid_of(space.live("copy")) == uid_of(copy) and size_of(space) == "1Gi"


@pytest.mark.parametrize("tool", ["helm", "argo-cd"])
def test_claims_grow_at_once_but_the_recreate_waits_for_the_deployer(space, running, tool):
    if tool == "helm":
        notes, says = {"meta.helm.sh/release-name": "shop"}, "shop is pending-upgrade"
        record = space.create(objects.helm_record(2, "pending-upgrade"))
    else:
        notes, says = (
            {"argocd.argoproj.io/tracking-id": f"clusters:apps/StatefulSet:{space.name}/db"},
            "clusters is syncing",
        )
        space.create(objects.application(space.name, "Running"))
    uid = uid_of(space.start(db(annotations=notes)))
    space.apply(sized("2Gi", annotations=notes))
    space.event("ChangeWaiting", says)
    assert size_of(space) == "2Gi" and uid_of(space.live()) == uid
    assert running.auditor.metric("unstuck_pending_changes") >= 1
    status = space.unstuck("status", "-n", space.name, "--wait", "--timeout=0s", "-o", "json")
    assert status.exit_code == 1 and says in json.loads(status.stdout)["changes"][0]["waiting"]

    if tool == "helm":
        space.api.patch(
            SECRET, space.name, record["metadata"]["name"], {"metadata": {"labels": {"status": "deployed"}}}
        )
    else:
        space.api.patch(APPLICATION, space.name, "clusters", {"status": {"operationState": {"phase": "Succeeded"}}})
    assert space.unstuck("status", "-n", space.name, "--wait").exit_code == 0
    assert uid_of(space.live()) != uid
    wait_for(lambda: running.auditor.metric("unstuck_pending_changes") == 0, "the gauge to fall")


def test_a_partitioned_rollout_is_waited_out(space, running):
    half = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
    space.start(db(**half))
    space.apply(db(image="db:2", **half))
    wait_for(lambda: dig(space.live(), "status", "currentReplicas") == 1, "the partition to be reached")
    first = space.pods()["db-0"]
    space.apply(sized("2Gi", image="db:2", **half))
    space.event("ChangeWaiting", "partitioned")
    assert space.pods()["db-0"] == first
    space.api.patch(STATEFUL_SET, space.name, "db", {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}})
    assert not differences.between(space.settle(), sized("2Gi"))


def test_a_growth_that_quota_refuses_says_so_and_is_retried(space, running):
    space.start(db())
    quota = space.create(objects.obj("v1", "ResourceQuota", "disk", spec={"hard": {"requests.storage": "3Gi"}}))
    wait_for(lambda: dig(space.get(quota), "status", "used"), "the quota to count")
    space.apply(sized("5Gi"))
    space.event("ChangeBlocked", "exceeded quota")
    space.kubectl("delete", "quota", "disk")
    space.settle()
    assert size_of(space) == "5Gi"


def test_a_growth_that_the_storage_has_not_finished_stays_under_way(space, running):
    space.start(db(replicas=3))
    space.start(db())
    space.kubectl("annotate", "pvc", "data-db-1", "data-db-2", "stand-in/resize=FileSystemResizePending")
    space.apply(sized("2Gi"))
    space.event("ChangeWaiting", "data-db-1", "FileSystemResizePending")
    wait_for(
        lambda: "FileSystemResizePending" in space.unstuck("status", "-n", space.name).stdout, "the status to say why"
    )
    # The claim of the replica that was scaled away has no pod to finish it, and holds nothing up.
    space.kubectl("annotate", "pvc", "data-db-1", "stand-in/resize-")
    space.finished()
    space.event("ChangeApplied")


def test_with_no_auditor_nothing_is_promised(space, plant):
    plant.run({"timings": {"leaseHandover": "500ms"}}, auditor=False).set_lease(None)
    space.start(db())
    assert "holds the Lease" in space.apply(sized("2Gi"), check=False).stderr


def test_config_governs_operators_sets_acceptances_and_the_rollback_window(space, plant):
    plant.run({"statefulsets": {"owners": ["ConfigMap"], "accept": ["restart-pods"], "rollbackWindow": "0s"}})
    for name, kind in (("handled", "ConfigMap"), ("left", "Secret")):
        owner = space.create(objects.obj("v1", kind, name))
        tie = [{"apiVersion": "v1", "kind": kind, "name": name, "uid": uid_of(owner), "controller": True}]
        before, after = (
            one | {"metadata": {"name": name, "ownerReferences": tie}}
            for one in (db(name=name), sized("2Gi", name=name, serviceName="x"))
        )
        space.start(before)
        answer = space.apply(after, check=False)
        if name == "left":
            assert "updates to statefulset spec for fields other than" in answer.stderr
        else:
            assert space.settle(name)["metadata"]["ownerReferences"] == tie
            assert "new-claims-only" in space.apply(before, check=False).stderr
