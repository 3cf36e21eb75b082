"""Changes by the requests that Argo CD and Flux send. They must end in sync, and then send nothing more."""

import shlex

import pytest

from tests.support import objects
from tests.support.git_ops import TOOLS, ArgoCd, Kustomization
from tests.support.plant import is_on_set
from tests.support.random_run.appliers import Rejected
from tests.support.sets import claim, db, sized
from tests.support.staging import once, unseen
from tests.support.workloads import ACCEPTED, Workload
from unstuck.changes.statefulsets.rules import differences
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, uid_of
from unstuck.kube.resources import APPLICATION

every_tool = pytest.mark.parametrize("tool", TOOLS)
VERSIONED = {"app": "db", "version": "1"}


def assert_in_sync(space, tool, manifest):
    live = space.settle()
    assert not differences.between(live, manifest) and not tool.sync(manifest)
    assert "kube-unstuck" not in {entry["manager"] for entry in live["metadata"]["managedFields"]}
    return live


@every_tool
def test_a_growth_and_its_revert_end_in_sync(space, running, tool):
    tool = TOOLS[tool](space)
    tool.sync(db())
    space.settle()
    claims = space.claims()
    for manifest in (sized("2Gi"), db()):
        assert tool.sync(manifest)
        assert_in_sync(space, tool, manifest)
    assert space.claims() == claims


@every_tool
def test_a_refused_selector_goes_through_after_the_printed_command_even_if_a_reconcile_comes_first(
    space, running, tool
):
    tool, web = TOOLS[tool](space), Workload(space)
    before, after = web.manifest(), web.manifest({"name": "web"})
    tool.sync(before)
    web.settle(before)
    with pytest.raises(Rejected, match="field is immutable") as refusal:
        tool.sync(after)
    space.cluster.run(*shlex.split(str(refusal.value).strip().splitlines()[-1]))
    assert not tool.sync(before)
    for manifest in (after, before):
        assert tool.sync(manifest)
        assert annotations.ACCEPT not in annotations_of(web.settle(manifest)) and not tool.sync(manifest)


def test_an_acceptance_that_flux_takes_over_from_kubectl_counts_for_the_apply_that_removes_it(space, running):
    flux = Kustomization(space)
    flux.sync(db())
    space.settle()
    space.accept("restart-pods")
    flux.sync(db(serviceName="x"))
    assert_in_sync(space, flux, db(serviceName="x"))


@every_tool
def test_an_acceptance_in_git_stays_until_it_is_removed_there(space, running, tool):
    tool, accepted = TOOLS[tool](space), db(serviceName="x", annotations=ACCEPTED)
    tool.sync(db())
    space.settle()
    tool.sync(accepted)
    assert_in_sync(space, tool, accepted)
    if isinstance(tool, Kustomization):
        assert tool.sync(db(serviceName="x"))
    with pytest.raises(Rejected, match="restart-pods"):
        tool.sync(db(serviceName="y"))


@every_tool
def test_leave_data_that_stays_in_git_counts_for_one_change(space, running, tool):
    def with_claims(*names, accept="leave-data"):
        return db(*map(claim, names), replicas=0, annotations={annotations.ACCEPT: accept} if accept else None)

    tool = TOOLS[tool](space)
    for manifest in (with_claims(*"abcd", accept=""), with_claims(*"abc")):
        tool.sync(manifest)
        assert_in_sync(space, tool, manifest)
    with pytest.raises(Rejected, match=f"counts only once.*{annotations.ACCEPT}=leave-data:c"):
        tool.sync(with_claims(*"ab"))
    with pytest.raises(Rejected):
        tool.sync(with_claims("a", accept="leave-data:c"))
    named, without = with_claims(*"ab", accept="leave-data:c"), with_claims(*"ab", accept="")
    for manifest in (named, without, with_claims(*"ab"), with_claims("a")):
        tool.sync(manifest)
        assert_in_sync(space, tool, manifest)


@every_tool
@pytest.mark.parametrize("after", [sized("2Gi", labels=VERSIONED), db()], ids=["growth", "dropped-label"])
def test_while_a_change_is_pending_healing_repeats_it_and_a_revert_cancels_it(space, plant, tool, after):
    plant.run(auditor=False).pause()
    tool, before = TOOLS[tool](space), db(labels=VERSIONED)
    tool.sync(before)
    uid = uid_of(space.settle())
    space.kubectl("annotate", "sts/db", f"{annotations.ACCEPT}=restart-pods", "--field-manager=flux-client-side-apply")
    tool.sync(after)
    pending = space.pending()
    tool.sync(after)
    assert pending and space.pending() == pending
    assert tool.sync(before)
    assert uid_of(assert_in_sync(space, tool, before)) == uid


def test_a_set_that_healing_creates_in_the_gap_can_be_reverted_too(space, plant):
    plant.run(relayed=True)
    argo = ArgoCd(space, server_side_apply=True)
    argo.sync(db())
    space.settle()
    plant.relay.before = healing = once(
        lambda call: is_on_set(call, "POST"), unseen(plant, lambda: argo.sync(sized("2Gi")))
    )
    for manifest in (sized("2Gi"), db()):
        argo.sync(manifest)
        assert_in_sync(space, argo, manifest)
    assert healing.done.is_set()


def patch_application(space, patch):
    space.api.patch(APPLICATION, space.name, "clusters", patch)


def test_a_change_waits_for_a_sync_that_is_only_requested(space, plant):
    plant.run(relayed=True)
    argo = ArgoCd(space, server_side_apply=True)
    space.create(objects.application(space.name) | {"operation": {"sync": {}}})
    argo.sync(db())
    uid = uid_of(space.settle())
    argo.sync(sized("2Gi"))
    space.event("ChangeWaiting", "Application clusters is syncing")
    patch_application(space, {"operation": None})
    assert uid_of(space.settle()) != uid


def test_a_failed_sync_holds_a_change_only_until_the_application_is_in_sync_at_a_later_commit(space, plant):
    plant.run(relayed=True)
    argo, web = ArgoCd(space, server_side_apply=True), Workload(space, "daemon")
    space.create(objects.application(space.name, "Failed", syncResult={"revision": "one"}))
    patch_application(space, {"status": {"sync": {"status": "Synced", "revision": "one"}}})
    argo.sync(web.manifest())
    uid = uid_of(web.settle(web.manifest()))
    argo.sync(after := web.manifest({"name": "web"}, annotations=ACCEPTED))
    space.event("ChangeBlocked", "Application clusters failed")
    assert uid_of(web.live()) == uid
    patch_application(space, {"status": {"sync": {"revision": "two"}}})
    web.settle(after)


def results(space, **statuses):
    """A sync's result, with all that Argo CD's CRD requires of one."""
    web = {"version": "v1", "namespace": space.name, "name": "web"}
    groups = {"DaemonSet": "apps", "Service": ""}
    resources = [web | {"group": groups[kind], "kind": kind, "status": status} for kind, status in statuses.items()]
    return {"revision": "one", "resources": resources}


@pytest.mark.parametrize(
    ("failure", "synced", "then"),
    [
        ({"phase": "Failed"}, {}, "revert"),
        ({"phase": "Running", "finishedAt": objects.LONG_AGO}, {}, "revert"),
        ({"phase": "Running"}, {"DaemonSet": "Synced", "Service": "SyncFailed"}, "mend"),
    ],
    ids=["retries-spent", "retry-waits", "attempt-fails"],
)
def test_a_failed_attempt_holds_a_change_until_the_next_gets_to_the_workload(space, plant, failure, synced, then):
    plant.run(relayed=True)
    argo, web = ArgoCd(space, server_side_apply=True), Workload(space, "daemon")
    space.create(objects.application(space.name, syncResult=results(space, **synced), **failure))
    argo.sync(before := web.manifest())
    uid = uid_of(web.settle(before))
    argo.sync(after := web.manifest({"name": "web"}, annotations=ACCEPTED))
    space.event("ChangeBlocked", "Application clusters failed")
    begun = {"phase": "Running", "finishedAt": None, "syncResult": None}
    patch_application(space, {"status": {"operationState": begun}})
    space.event("ChangeWaiting", "has not got to this DaemonSet")
    assert uid_of(web.live()) == uid
    argo.sync(wanted := before if then == "revert" else after)
    patch_application(space, {"status": {"operationState": {"syncResult": results(space, DaemonSet="Synced")}}})
    assert (uid_of(web.settle(wanted)) == uid) == (then == "revert")
