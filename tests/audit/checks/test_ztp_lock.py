"""The check `ztp-lock`."""

import pytest

from tests.audit.checks.expectations import FIX_ALL, judge
from tests.support.objects import LONG_AGO, application, job, soon, ztp_lock
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import parse_time, union

HOOK = "argocd.argoproj.io/hook"


def syncing_elsewhere(namespace=None, started=LONG_AGO, phase="Running", **hook):
    """An Application with another destination, and a PreSync hook in `namespace`."""
    hook |= {
        "group": "batch",
        "version": "v1",
        "kind": "Job",
        "namespace": namespace or "elsewhere",
        "name": "pre",
        "hookType": "PreSync",
    }
    return application("elsewhere", phase, started, "other", syncResult={"revision": "abc", "resources": [hook]})


def with_a_role_in(namespace):
    role = {"kind": "Role", "namespace": namespace, "name": "take-the-lock"}
    return union(syncing_elsewhere(), {"status": {"resources": [role]}})


def on_another_cluster(made):
    return union(made, {"spec": {"destination": {"name": "edge"}}})


CASES = {
    "sync-failed": (lambda ns: [application(ns, "Failed", finishedAt=soon(0))], "fixed"),
    "never-synced": (lambda ns: [application(ns)], "fixed"),
    "next-sync-waiting": (lambda ns: [application(ns, "Running", soon(3600))], "fixed"),
    "holder-still-syncing": (lambda ns: [application(ns, "Running")], "ignored"),
    "holder-between-retries": (lambda ns: [application(ns, "Running", finishedAt=soon(0))], "ignored"),
    "holder-terminating": (lambda ns: [application(ns, "Terminating")], "ignored"),
    "one-of-two-still-syncing": (
        lambda ns: [application(ns, "Failed"), application(ns, "Running", name="other")],
        "ignored",
    ),
    "post-sync-hook-running": (
        lambda ns: [application(ns, "Failed"), job("post", annotations={HOOK: "SyncFail, PostSync"})],
        "ignored",
    ),
    "no-application": (lambda ns: [], "reported"),
    "application-for-another-namespace": (lambda ns: [application("elsewhere", "Failed")], "reported"),
    "application-for-another-cluster": (lambda ns: [on_another_cluster(application(ns, "Failed"))], "reported"),
}
# Beside an Application that deploys to the lock's namespace, and whose sync has failed.
OTHER_SYNCS = {
    "hook-here": (syncing_elsewhere, "ignored"),
    "resource-here": (with_a_role_in, "ignored"),
    "hook-has-run-elsewhere": (lambda ns: syncing_elsewhere(hookPhase="Succeeded"), "reported"),
    "this-cluster-by-another-name": (
        lambda ns: on_another_cluster(application(ns, "Running", name="other")),
        "ignored",
    ),
    "hook-here-and-sync-over": (lambda ns: syncing_elsewhere(ns, phase="Failed", hookPhase="Succeeded"), "fixed"),
    "began-after-the-lock": (lambda ns: syncing_elsewhere(started=soon(3600), hookPhase="Succeeded"), "fixed"),
    "waits-for-its-own-lock": (lambda ns: syncing_elsewhere(hookPhase="Running"), "fixed"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_lock_is_deleted_only_if_no_sync_holds_it(space, case):
    others, expect = CASES[case]
    space.create(ztp_lock(), *others(space.name))
    judge(space, ztp_lock(), expect)


@pytest.mark.parametrize("case", OTHER_SYNCS)
def test_a_sync_with_another_destination_can_hold_the_lock(space, case):
    other, expect = OTHER_SYNCS[case]
    space.create(ztp_lock(), application(space.name, "Failed"), other(space.name))
    judge(space, ztp_lock(), expect)


@pytest.mark.parametrize("job_is_newer", [True, False])
def test_a_retry_that_waits_on_its_own_lock(space, job_is_newer):
    pre = job("pre", annotations={HOOK: "PreSync"})
    first, second = (ztp_lock(), pre) if job_is_newer else (pre, ztp_lock())
    began = parse_time(space.create(first)["metadata"]["creationTimestamp"])
    wait_for(lambda: parse_time(soon(0)) > began, "the next second")
    hook = {
        "group": "batch",
        "version": "v1",
        "kind": "Job",
        "namespace": space.name,
        "name": "pre",
        "hookType": "PreSync",
    }
    space.create(
        second, application(space.name, "Running", retryCount=1, syncResult={"revision": "abc", "resources": [hook]})
    )
    judge(space, ztp_lock(), "fixed" if job_is_newer else "ignored")


def test_an_excluded_namespace_still_counts_as_evidence(space):
    space.create(ztp_lock(), application(space.name, "Failed"))
    space.api.create(application(space.name, "Running"), space.api.namespace(f"{space.name}-argocd"))
    judge(space, ztp_lock(), "ignored", config=FIX_ALL | {"excludeNamespaces": ["*-argocd"]})
