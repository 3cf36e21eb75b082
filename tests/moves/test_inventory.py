"""`unstuck volumes`."""

import json

import msgspec
import pytest

from tests.support.moves import MOVE, signing, smaller, steer, wait_until_held
from tests.support.objects import cron_job, pvc, workload
from tests.support.old_volumes import set_aside
from unstuck.moves.inventory.listed import Metadata
from unstuck.moves.inventory.manifests import ManifestSource, source_of

HELM = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "apps"}
INSTANCE = {"app.kubernetes.io/instance": "store"}
FLUX = {"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "flux"}


@pytest.mark.parametrize(
    ("metadata", "source"),
    [
        ({"labels": INSTANCE}, None),
        ({"annotations": HELM, "labels": INSTANCE}, ManifestSource("Helm", "release", "apps", "shop")),
        ({"annotations": HELM, "labels": FLUX}, ManifestSource("Flux", "HelmRelease", "flux", "db")),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "all"}}, ManifestSource("Flux", "Kustomization", "", "all")),
        (
            {"annotations": HELM | {"argocd.argoproj.io/tracking-id": "team_store:apps/StatefulSet:shop/db"}},
            ManifestSource("Argo CD", "Application", "team", "store"),
        ),
        (
            {"labels": INSTANCE, "managedFields": [{"manager": "argocd-controller"}]},
            ManifestSource("Argo CD", "Application", "", "store"),
        ),
        (
            {"annotations": HELM, "ownerReferences": [{"kind": "Prometheus", "name": "main", "controller": True}]},
            ManifestSource("operator", "Prometheus", "shop", "main"),
        ),
    ],
)
def test_the_manifest_to_edit_is_that_of_the_outermost_tool(metadata, source):
    assert source_of(msgspec.convert({"name": "db", "namespace": "shop"} | metadata, Metadata)) == source


def volumes(space, *flags, **more):
    done = space.unstuck("volumes", "-n", space.name, "-o", "json", *flags, **more)
    return done.exit_code, json.loads(done.stdout)


def test_it_lists_claims_with_their_workloads_and_then_what_is_set_aside(space, plant):
    plant.stop_auditor()
    hostile = {"meta.helm.sh/release-name": "shop\x1b[2J\x9b"}
    space.bound(pvc("uploads", {"storageClassName": "fixed"}, annotations=hostile))
    space.create(workload("Deployment", "web", "uploads"), cron_job("backup", "uploads"))
    orphan = set_aside(space, space.bound(pvc()))

    table = space.unstuck("volumes", "-n", space.name)
    rows = [" ".join(line.split()) for line in table.stdout.splitlines()]
    assert table.exit_code == 0 and "(all) 1 (1Gi) 0 0 1 (1Gi)" in rows
    assert rows[1] == r"uploads 1Gi fixed Bound Deployment/web, CronJob/backup Helm release shop\x1b[2J\x9b"
    assert rows[4].startswith(f"{orphan} data-db-3 1Gi standard") and "may be its claim was orphaned" in rows[4]
    everywhere = space.unstuck("volumes", "-A", "-o", "json").stdout
    assert everywhere.isascii() and orphan in everywhere
    for storage_class, expected in (("fixed", (1, 0)), ("standard", (0, 1))):
        listed = volumes(space, "--class", storage_class)[1]
        assert (len(listed["claims"]), len(listed["setAside"])) == expected

    admin = space.admin()
    status, listed = volumes(space, kubeconfig=admin)
    assert (status, listed["setAside"], listed["totals"]["setAside"]) == (0, None, None)
    assert listed["claims"][0]["manifest"]["name"] == hostile["meta.helm.sh/release-name"]
    assert "list persistentvolumes" in space.unstuck("volumes", "-n", space.name, kubeconfig=admin).stderr


def test_it_follows_a_move_whose_old_volumes_are_freed_only_after_its_end(space, running):
    space.start(signing(replicas=2, annotations=HELM))
    steer(space, "data-db-1", "wait:finish")
    space.apply(smaller(replicas=2, annotations=MOVE | HELM))
    wait_until_held(space, "db-1")

    status, listed = volumes(space)
    steps = {one["name"]: one["move"]["step"] for one in listed["claims"]}
    assert (status, steps) == (1, {"data-db-0": "done", "data-db-1": "finish-copy"})
    assert {one["manifest"]["name"] for one in listed["claims"]} == {"shop"}
    assert listed["totalsByClass"]["fixed"]["staging"]["count"] == 1
    assert [one["mayBeOnlyCopy"] for one in listed["setAside"]] == [True]
    early = space.unstuck("free", "-n", space.name, "--yes")
    assert early.exit_code == 1 and "still under way" in early.stdout and "Freed" not in early.stdout

    steer(space, "data-db-1", None)
    space.settle()
    done = space.unstuck("free", "-n", space.name, "--class=standard", "--yes")
    assert done.exit_code == 0 and "Freed 2 volumes (2Gi)." in done.stdout
    status, listed = volumes(space, "--class=standard")
    assert (status, listed["claims"], listed["setAside"]) == (0, [], [])
