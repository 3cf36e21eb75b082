"""No pod is replaced for a Helm release or an Argo CD sync that failed."""

import json

import pytest

from tests.support import objects
from tests.support.clients import CLIENTS, Helm
from tests.support.sets import claim, db, sized
from tests.support.staging import is_journal_write, once
from unstuck.changes.statefulsets.rules import differences
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, name_of, uid_of, with_value
from unstuck.kube.resources import APPLICATION, SECRET

RENAMED = db(claim("new"), mounts={"new": "/data"})
HELMS = {"annotations": {"meta.helm.sh/release-name": "shop"}}
FLUX_NAMESPACE = "helm.toolkit.fluxcd.io/namespace"
# Only where the test writes the deployer's records itself. Real Helm needs the default waits to finish its work.
STAGED = {"timings": {"deployerWithoutRollout": "1s", "deployerAftermath": "500ms"}}


def install_with_frozen_settings(space, program, accept="leave-data"):
    helm = Helm(space, program)
    settings(helm, "1")
    helm.deploy(db())
    space.accept(accept)
    settings(helm, "2")
    return helm


def settings(helm, value):
    frozen = objects.obj("v1", "ConfigMap", "settings", immutable=True, data={"a": value})
    (helm.chart / "templates" / "settings.yaml").write_text(json.dumps(frozen))


def fail_after_the_set(helm, manifest, *flags):
    failed = helm.deploy(manifest, "--timeout=60s", *flags, check=False)
    assert failed.returncode and "immutable" in failed.stderr


@pytest.mark.parametrize("program", ["helm3", "helm"])
@pytest.mark.parametrize("then", ["rollback", "mend"])
def test_a_failed_upgrade_replaces_no_pod_until_it_is_mended_or_rolled_back(space, running, program, then):
    helm = install_with_frozen_settings(space, program)
    uid, pods = uid_of(space.live()), space.pods()
    fail_after_the_set(helm, RENAMED)
    space.event("ChangeBlocked", "release db failed", "roll it back")
    assert (uid_of(space.live()), space.pods()) == (uid, pods)
    if then == "rollback":
        helm.roll_back(1)
    else:
        settings(helm, "1")
        helm.deploy(RENAMED)
    live = space.settle()
    assert not differences.between(live, db() if then == "rollback" else RENAMED)
    assert annotations.ACCEPT not in annotations_of(live) and (space.pods() == pods) == (then == "rollback")


@pytest.mark.parametrize(("program", "flag"), [("helm3", "--atomic"), ("helm", "--rollback-on-failure")])
def test_a_rollback_on_failure_disarms_the_acceptance(space, running, program, flag):
    helm = install_with_frozen_settings(space, program)
    uid, pods = uid_of(space.live()), space.pods()
    fail_after_the_set(helm, RENAMED, flag)
    assert (uid_of(space.settle()), space.pods()) == (uid, pods)
    assert "leave-data" in helm.deploy(RENAMED, check=False).stderr and not space.pending()


@pytest.mark.parametrize("client", ["apply", "server-side"])
def test_a_rollback_keeps_an_acceptance_only_if_its_manifest_has_it(space, plant, client):
    plant.run(auditor=False).pause()
    tool, standing = CLIENTS[client](space), {"annotations": {annotations.ACCEPT: "leave-data"}}
    tool.deploy(db())
    space.accept("leave-data")
    tool.deploy(RENAMED)
    tool.roll_back(1)
    assert annotations.ACCEPT not in annotations_of(space.live())
    for manifest in (db(None, **standing), db(**standing)):
        tool.deploy(manifest)
    assert annotations.ACCEPT in annotations_of(space.live()) and not space.pending()


def as_helm(space, manifest):
    space.apply(manifest, "--server-side", "--field-manager=helm")


def set_status(space, record, status):
    space.api.patch(SECRET, space.name, name_of(record), {"metadata": {"labels": {"status": status}}})


def test_data_is_left_behind_only_once_the_release_has_succeeded(space, plant):
    plant.run(STAGED)
    record = space.create(objects.helm_record(2, "pending-upgrade"))
    as_helm(space, db(**HELMS))
    uid = uid_of(space.settle())
    space.accept("leave-data")
    as_helm(space, db(claim("new"), mounts={"new": "/data"}, **HELMS))
    space.event("ChangeWaiting", "only once it has succeeded")
    assert uid_of(space.live()) == uid
    set_status(space, record, "deployed")
    assert not differences.between(space.settle(), RENAMED)


def test_a_release_that_fails_after_the_journal_is_written_holds_the_change(space, plant):
    plant.run(STAGED, relayed=True)
    record = space.create(objects.helm_record(2, "deployed"))
    as_helm(space, db(**HELMS))
    uid = uid_of(space.settle())
    space.accept("restart-pods")
    plant.relay.after = once(is_journal_write, lambda: set_status(space, record, "failed"))
    as_helm(space, db(claim(), claim("wal"), **HELMS))
    space.event("ChangeBlocked", "release shop failed")
    assert uid_of(space.live()) == uid


def test_a_rollback_whose_manifest_is_too_large_to_read_drops_the_change(space, plant):
    plant.run(STAGED)
    space.create(objects.helm_record(2, "failed"))
    as_helm(space, db(**HELMS))
    uid = uid_of(space.settle())
    space.accept("leave-data")
    as_helm(space, db(None, **HELMS))
    space.event("ChangeBlocked", "release shop failed")
    info = {"status": "deployed", "description": "Rollback to 1"}
    space.create(objects.helm_record(3, "deployed", info=info, manifest="#" * (9 << 20)))
    assert uid_of(space.settle()) == uid


def test_the_records_of_a_flux_release_with_a_target_namespace_are_found_beside_the_helm_release(space, plant):
    """Flux's helm-controller puts the target namespace into Helm's annotation, and its own into a label."""
    plant.run(STAGED)
    home = space.api.namespace(f"{space.name}-flux")
    record = space.api.create(objects.helm_record(2, "failed"), home)

    def by_flux(**spec):
        notes = HELMS["annotations"] | {"meta.helm.sh/release-namespace": space.name}
        manifest = with_value(db(annotations=notes, **spec), ("metadata", "labels"), {FLUX_NAMESPACE: home})
        space.apply(manifest, "--server-side", "--field-manager=helm-controller")
        return manifest

    by_flux()
    uid = uid_of(space.settle())
    space.accept("restart-pods")
    after = by_flux(serviceName="x")
    space.event("ChangeBlocked", "release shop failed")
    assert uid_of(space.live()) == uid
    space.api.patch(SECRET, home, name_of(record), {"metadata": {"labels": {"status": "deployed"}}})
    assert not differences.between(space.settle(), after)


def test_a_growth_is_made_though_its_release_failed(space, plant):
    plant.run(STAGED)
    space.create(objects.helm_record(2, "failed"))
    as_helm(space, db(**HELMS))
    space.settle()
    as_helm(space, sized("2Gi", **HELMS))
    assert not differences.between(space.settle(), sized("2Gi"))


def test_a_failed_argo_cd_sync_replaces_no_pod(space, plant):
    plant.run(STAGED)
    tracked = {"annotations": {"argocd.argoproj.io/tracking-id": f"clusters:apps/StatefulSet:{space.name}/db"}}
    flags = ("--server-side", "--field-manager=argocd-controller")
    space.create(objects.application(space.name, "Failed"))
    uid = uid_of(space.start(db(**tracked), *flags))
    space.accept("restart-pods")
    space.apply(db(claim(), claim("wal"), **tracked), *flags)
    space.event("ChangeBlocked", "Application clusters failed")
    assert uid_of(space.live()) == uid
    space.api.patch(APPLICATION, space.name, "clusters", {"status": {"operationState": {"phase": "Succeeded"}}})
    assert uid_of(space.settle()) != uid
