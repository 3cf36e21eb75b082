"""Deployers that delete what has left the manifest, or what has no owner, right after we have admitted a change."""

import json
import shlex

import pytest

from tests.support.clients import CLIENTS
from tests.support.git_ops import TRACKED, ArgoCd, prunable, prune, tracked
from tests.support.moves import (
    MOVE,
    all_volumes,
    assert_nothing_left,
    budget,
    keeping_promises,
    plain,
    plain_claim,
    renamed,
    set_aside,
    signing,
    smaller,
    volumes_of,
)
from tests.support.objects import obj
from tests.support.plant import is_on_set
from tests.support.sets import DELETING, claim
from tests.support.staging import once
from tests.support.workloads import ACCEPTED, Workload
from unstuck.demo.cluster.processes import free_ports, wait_for
from unstuck.demo.cluster.stand_in_data import DATA
from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import TEMPLATE, annotations_of, claims_named_by, dig, labels_of, name_of, union, with_value
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, POD, STATEFUL_SET, VALIDATING_WEBHOOKS, VOLUME

HELMS = pytest.mark.parametrize("client", ["helm3", "helm4"])
LEAVE = {annotations.ACCEPT: "leave-data"}


def install(space, client, manifest):
    """Gives the tool and the volume. The claim is gone from the chart for the next upgrade."""
    helm = CLIENTS[client](space)
    file = helm.chart / "templates" / "claim.yaml"
    file.write_text(json.dumps(plain_claim()))
    helm.deploy(manifest)
    file.unlink()
    return helm, volumes_of(space)["files"]


def policy_of(space, volume):
    return dig(space.api.get(VOLUME, "", volume), "spec", "persistentVolumeReclaimPolicy")


def mounted(space):
    return claims_named_by(space.api.get(POD, space.name, "db-0"))


def wait_until_set_aside(space, *volumes):
    def listed():
        shown = json.loads(space.unstuck("status", "-n", space.name, "-o", "json").stdout)
        return all(volume in json.dumps(shown["setAside"]) for volume in volumes)

    wait_for(listed, "status to list the volumes as set aside")


@pytest.mark.usefixtures("running")
class TestAPlainClaimThatLeavesTheChart:
    @HELMS
    def test_it_stays_if_its_data_is_left_and_a_rollback_returns_to_it(self, space, client):
        helm, volume = install(space, client, plain())
        helm.deploy(signing(replicas=1, annotations=LEAVE))
        space.settle()
        assert volumes_of(space)["files"] == volume and "files" in space.claims() and mounted(space) == ["data-db-0"]

        if client == "helm3":  # which cannot roll back to any object that it has kept, but can adopt it in an upgrade
            (helm.chart / "templates" / "claim.yaml").write_text(json.dumps(plain_claim()))
            helm.deploy(plain())
        else:
            helm.roll_back(1)
        space.settle()
        assert (mounted(space), volumes_of(space)["files"]) == (["files"], volume)
        wait_for(lambda: policy_of(space, volume) == "Delete", "the volume to get its own policy back")

    @HELMS
    def test_its_volume_is_handed_on_with_no_pod_to_protect_it(self, space, client):
        helm, volume = install(space, client, plain(replicas=0))
        helm.deploy(signing(replicas=0, annotations=MOVE))
        space.settle()
        assert volumes_of(space) == {"data-db-0": volume}
        assert_nothing_left(space)

    @HELMS
    def test_a_template_at_another_path_needs_leave_data(self, space, client):
        helm, volume = install(space, client, plain())
        elsewhere = signing(replicas=1, mounts={"data": "/var/lib/db"}, annotations=ACCEPTED)
        refusal = helm.deploy(elsewhere, check=False).stderr
        assert "no longer mount the claim" in refusal and "leave-data" in refusal
        assert space.claims().keys() == {"files"} and policy_of(space, volume) == "Delete"

    @pytest.mark.parametrize(
        ("client", "template"),
        [("helm3", claim(size="2Gi")), ("helm4", claim()), ("helm3", claim(storageClassName="fixed"))],
        ids=["helm3-grown", "helm4", "helm3-another-class"],
    )
    def test_a_rollback_takes_todays_data_back_to_it(self, space, client, template):
        helm, _ = install(space, client, plain())
        helm.repeats = 2
        with space.replaying_pods() as moments:
            helm.deploy(signing(template, replicas=1, annotations=MOVE))
            space.settle()
            helm.roll_back(1)
            space.settle()
        files = space.api.get(CLAIM, space.name, "files")
        ran = {one["db-0"]["metadata"]["uid"] for one in moments if dig(one, "db-0", "status", "phase") == "Running"}
        assert len(ran) >= 3 and ran == set(annotations_of(space.volume(files))[DATA].split())
        assert list(volumes_of(space)) == mounted(space) == ["files"]
        assert_nothing_left(space)
        (helm.chart / "templates" / "claim.yaml").write_text(json.dumps(plain_claim(labels={"chart": "next"})))
        helm.deploy(plain())

    def test_a_rollback_gets_its_volume_back_although_the_claim_was_pruned_first(self, space):
        """Argo CD prunes before it applies, so no mark can save the claim."""
        volume = space.bound(plain_claim())["spec"]["volumeName"]
        space.start(plain())
        prune(space, [(CLAIM, "files")])
        space.start(signing(replicas=1, annotations=LEAVE))
        wait_until_set_aside(space, volume)

        space.bound(plain_claim())
        space.start(plain())
        assert (mounted(space), volumes_of(space)["files"]) == (["files"], volume)

    @pytest.mark.parametrize("sort", ["rolling", "recreate"])
    def test_that_of_a_deployment_stays_too(self, space, sort):
        web = Workload(space, sort)
        volumes = plain()["spec"]["template"]["spec"]["volumes"]
        helm, volume = install(space, "helm4", with_value(web.manifest(), (*TEMPLATE, "spec", "volumes"), volumes))
        helm.deploy(after := web.manifest({"name": "web"}, annotations=ACCEPTED), "--timeout=60s")
        web.settle(after)
        assert "files" in space.claims() and policy_of(space, volume) == "Retain"


def test_of_two_volumes_that_were_left_under_one_name_a_rollback_takes_the_newer(space, running):
    def with_wal(size):
        return signing(claim(), claim("wal", size), replicas=1, annotations=ACCEPTED)

    for size in ("1Gi", "2Gi"):
        space.start(with_wal(size))
        volume = volumes_of(space)["wal-db-0"]
        space.start(signing(replicas=1, annotations=LEAVE))
        prune(space, [(CLAIM, "wal-db-0")])
        wait_until_set_aside(space, volume)
    space.start(with_wal("2Gi"))
    assert volumes_of(space)["wal-db-0"] == volume and len(set_aside(space)) == 1


def test_the_volumes_of_an_update_that_is_admitted_and_never_stored_are_given_back(space, running, request):
    space.start(signing(claim(), claim("wal"), replicas=1))
    volume, dropped = volumes_of(space)["wal-db-0"], signing(replicas=1, annotations=LEAVE)
    unreachable = {
        "name": "unreachable.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{free_ports(1)[0]}"},
        "rules": [
            {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["statefulsets"], "operations": ["UPDATE"]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    space.api.create(obj(VALIDATING_WEBHOOKS.api_version, VALIDATING_WEBHOOKS.kind, space.name, webhooks=[unreachable]))
    request.addfinalizer(lambda: space.api.delete(VALIDATING_WEBHOOKS, "", space.name))
    wait_for(lambda: space.apply(dropped, "--dry-run=server", check=False).returncode, "the other webhook to count")

    assert "unreachable.example.com" in space.apply(dropped, check=False).stderr
    assert policy_of(space, volume) == "Retain" and not space.pending()
    space.api.patch(STATEFUL_SET, space.name, "db", {"spec": {"replicas": 2}}, "scale")  # so it never will be
    assert_nothing_left(space)


class TestWithNoAuditorAtWork:
    @pytest.fixture(autouse=True)
    def paused(self, plant):
        plant.run(auditor=False).pause()

    @pytest.mark.oldest
    def test_a_claim_that_is_pruned_all_the_same_is_set_aside_and_can_be_restored(self, space):
        volume = space.bound(plain_claim())["spec"]["volumeName"]
        space.start(plain(replicas=0))
        space.apply(signing(replicas=0, annotations=LEAVE), "--dry-run=server")
        assert policy_of(space, volume) == "Delete" and not set_aside(space)

        space.apply(signing(replicas=0, annotations=LEAVE))
        prune(space, [(CLAIM, "files")])
        wait_until_set_aside(space, volume)
        assert space.unstuck("restore", "-n", space.name, "files").exit_code == 0
        assert (volumes_of(space), policy_of(space, volume)) == ({"files": volume}, "Delete")

    def test_a_claim_that_is_gone_before_the_auditor_comes_is_still_handed_on(self, space, plant):
        volume = space.bound(plain_claim())["spec"]["volumeName"]
        space.start(plain(replicas=0))
        space.apply(signing(replicas=0, annotations=MOVE))
        prune(space, [(CLAIM, "files")])
        wait_for(lambda: not volumes_of(space), "the claim to go")
        plant.start_auditor()
        space.settle()
        assert volumes_of(space) == {"data-db-0": volume}
        assert_nothing_left(space)

    def test_a_cancelled_change_leaves_no_mark_and_keeps_a_retain_that_somebody_set_meanwhile(self, space, plant):
        space.start(signing(claim(), claim("wal", annotations={"argocd.argoproj.io/sync-options": "Delete=false"})))
        before, volumes = annotations_of(space.api.get(CLAIM, space.name, "wal-db-0")), volumes_of(space)
        space.apply(signing(annotations=LEAVE))
        assert [policy_of(space, volumes[f"{name}-db-0"]) for name in ("data", "wal")] == ["Delete", "Retain"]
        assert not any(annotations.SET_ASIDE in annotations_of(one) for one in all_volumes(space))
        space.kubectl("patch", "pv", volumes["wal-db-1"], '-p={"spec":{"persistentVolumeReclaimPolicy":"Retain"}}')
        space.kubectl("annotate", "statefulset", "db", f"{annotations.PENDING}-")

        plant.start_auditor()
        wait_for(lambda: not any(map(labels_of, all_volumes(space))), "the volumes to be as before")
        assert annotations_of(space.api.get(CLAIM, space.name, "wal-db-0")) == before
        assert [policy_of(space, volumes[f"wal-db-{n}"]) for n in range(2)] == ["Delete", "Retain"]


class TestArgoCdThatTracksByLabel:
    @pytest.fixture
    def argo(self, space, plant):
        """It prunes whatever it may after each write of the auditor, and before the workload is created again."""
        plant.run(relayed=True)
        tool = ArgoCd(space, server_side_apply=True)
        tool.pruned = []

        def prune_now(call):
            if call.is_write and not call.path.endswith(("/events", "/leases/kube-unstuck")):
                tool.pruned += (found := prunable(space))
                prune(space, found)

        plant.relay.after = prune_now
        plant.relay.before = lambda call: (
            prune_now(call) if call.method == "POST" and "/apis/apps/" in call.path else None
        )
        return tool

    def test_the_claims_of_a_dropped_template_stay_and_are_set_aside_if_they_are_deleted_later(self, space, argo):
        argo.sync(tracked(signing(claim(), claim("wal"))))
        space.settle()
        claims, volumes = space.claims(), volumes_of(space)
        argo.sync(tracked(signing(annotations=LEAVE)))
        space.settle()
        assert (argo.pruned, prunable(space), space.claims()) == ([], [], claims)
        unused = space.audit(config={"checks": {"unused-claim": {"after": "0s"}}})["findings"]
        assert [one["check"] for one in unused] == ["unused-claim"] * 2

        prune(space, [(CLAIM, "wal-db-0")])
        wait_for(
            lambda: annotations.SET_ASIDE in annotations_of(space.api.get(VOLUME, "", volumes["wal-db-0"])), "its mark"
        )
        argo.sync(tracked(signing(claim(), claim("wal"))))
        space.settle()
        assert volumes_of(space) == volumes
        assert_nothing_left(space)

    @pytest.mark.parametrize(
        "after",
        [renamed(**DELETING), signing(claim(size="512Mi", labels=TRACKED), **DELETING)],
        ids=["rename", "move"],
    )
    def test_nothing_is_pruned_in_a_rename_or_a_move(self, space, argo, after):
        argo.sync(tracked(signing(**DELETING)))
        space.settle()
        with keeping_promises(space):
            argo.sync(tracked(union(after, {"metadata": {"annotations": MOVE}})))
        assert argo.pruned == []

    @pytest.mark.parametrize("sort", ["rolling", "daemon"])
    def test_the_pods_of_other_kinds_are_not_pruned_during_the_recreate(self, space, argo, sort):
        web = Workload(space, sort)
        argo.sync(before := tracked(web.manifest()))
        web.settle(before)
        argo.sync(after := tracked(web.manifest({"name": "web"}, annotations=ACCEPTED)))
        web.settle(after)
        assert argo.pruned == []

    @pytest.mark.oldest
    def test_claims_that_are_pruned_all_the_same_during_the_recreate_come_back_under_running_pods(
        self, space, plant, argo
    ):
        argo.sync(tracked(signing()))
        space.settle()
        pods, volumes, marking = space.pods(), volumes_of(space), plant.relay.before
        regardless = once(
            lambda call: is_on_set(call, "POST"), lambda: prune(space, [(CLAIM, name) for name in volumes])
        )
        plant.relay.before = lambda call: marking(call) or regardless(call)
        argo.sync(tracked(signing(claim(size="2Gi"))))
        space.settle()
        assert regardless.done.is_set() and argo.pruned == []
        assert (space.pods(), volumes_of(space), space.claims().keys()) == (pods, volumes, volumes.keys())
        assert {requested_size(one) for one in space.api.select(CLAIM, space.name)} == {"2Gi"}
        assert_nothing_left(space)

    def test_a_claim_with_no_pod_that_is_pruned_while_the_set_is_away_is_back_before_the_set(self, space, plant, argo):
        argo.sync(tracked(signing()))
        space.settle()
        volumes = volumes_of(space)

        def lose_pod_and_claim():
            wait_for(lambda: not space.live(), "the set to go")
            prune(space, [(POD, "db-1"), (CLAIM, "data-db-1")])
            wait_for(lambda: not space.api.get(CLAIM, space.name, "data-db-1"), "the claim to go")

        plant.relay.after = regardless = once(lambda call: is_on_set(call, "DELETE"), lose_pod_and_claim)
        argo.sync(tracked(signing(claim(size="2Gi"))))
        space.settle()
        assert regardless.done.is_set() and volumes_of(space) == volumes
        assert_nothing_left(space)

    def test_replicas_whose_claims_are_pruned_all_the_same_before_their_turn_keep_their_data(self, space, argo):
        argo.sync(tracked(signing()))
        space.settle()
        old = volumes_of(space)
        budget(space, maxUnavailable=0)
        with keeping_promises(space):
            argo.sync(tracked(renamed(annotations=MOVE)))
            prune(space, [(CLAIM, name) for name in old])
            space.event("ChangeWaiting", "a disruption budget")
            space.api.delete(DISRUPTION_BUDGET, space.name, "db")
        assert {name_of(one) for one in all_volumes(space)} == set(old.values()) == set(volumes_of(space).values())


def test_a_claim_that_is_restored_is_not_for_argo_cd_to_prune(space, running):
    space.start(tracked(signing(replicas=1)))
    space.start(tracked(smaller(replicas=1, annotations=MOVE)))
    assert space.unstuck("restore", "-n", space.name, "data-db-0", "--as", "old").stderr == ""
    assert "old" in space.claims() and prunable(space) == []


def test_without_the_right_to_retain_a_volume_a_change_that_leaves_it_is_refused(space, plant):
    plant.run({"statefulsets": {"moveData": False}})
    space.start(signing(claim(), claim("wal"), replicas=1))
    refusal = space.apply(signing(replicas=1, annotations=LEAVE), check=False).stderr
    assert "wal-db-0" in refusal and not space.pending()
    space.cluster.run(*shlex.split(refusal.strip().splitlines()[-1]))
    space.start(signing(replicas=1, annotations=LEAVE))
    assert mounted(space) == ["data-db-0"]
