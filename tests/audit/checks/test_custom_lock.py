"""The check `custom-lock`. Its config errors are in tests/config/test_config.py."""

import pytest

from tests.audit.checks.expectations import findings, judge
from tests.support.objects import LONG_AGO, job, obj, pod
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import condition_of
from unstuck.kube.resources import CONFIG_MAP, LEASE, POD

OWNER = "ci.example.com/owner"
LOCKS = [
    {"kind": "ConfigMap", "name": "deploy-lock", "holder": {"kind": "Pod", "from": "data.owner"}},
    {"kind": "Lease", "name": "migrate-*", "holder": {"kind": "Job", "from": "spec.holderIdentity"}},
    {"kind": "Lease", "name": "drain", "holder": {"kind": "Node", "from": f"metadata.annotations.{OWNER}"}},
    {"kind": "Lease", "name": "bounded", "holder": {"kind": "Pod", "from": "spec.holderIdentity"}, "maxAge": "1h"},
    {"kind": "Lease", "name": "nightly", "maxAge": "6h"},
    {"kind": "ConfigMap", "name": "nightly", "maxAge": "6h"},
    {"kind": "ConfigMap", "name": "instant-*", "maxAge": "0s"},
    {"kind": "ConfigMap", "name": "deploy-*", "maxAge": "0s"},
]
CONFIG = {"checks": {"custom-lock": {"mode": "fix", "after": "0s", "locks": LOCKS}}}
FREE = {"spec": {"holderIdentity": None}}
THEN = LONG_AGO.replace("Z", ".000000Z")


def config_map(name, **data):
    return obj("v1", "ConfigMap", name, data=data)


def lease(name, holder, annotations=None, **spec):
    return obj(LEASE.api_version, "Lease", name, annotations=annotations, spec={"holderIdentity": holder, **spec})


DEPLOY = config_map("deploy-lock", owner="deploy-7\n")
CASES = {
    # The lock, the objects around it, and what becomes of it.
    "pod-has-finished": (DEPLOY, [pod("deploy-7", phase="Failed")], "fixed"),
    "pod-is-gone": (DEPLOY, [pod("another", phase="Running")], "fixed"),
    "pod-runs": (DEPLOY, [pod("deploy-7", phase="Running")], "ignored"),
    "pod-is-pending": (DEPLOY, [pod("deploy-7")], "ignored"),
    "no-holder-named": (config_map("deploy-lock"), [], "reported"),
    "holder-is-no-name": (config_map("deploy-lock", owner="ci/deploy-7"), [], "reported"),
    "not-declared": (config_map("other-lock", owner="deploy-7"), [], "ignored"),
    "job-is-gone": (lease("migrate-db", "migrate"), [], "fixed", FREE),
    "job-is-suspended": (lease("migrate-db", "migrate"), [job("migrate", spec={"suspend": True})], "ignored"),
    "lease-is-free": (lease("migrate-db", ""), [], "ignored"),
    "node-is-gone": (
        lease("drain", "x", {OWNER: "node-gone"}),
        [],
        "fixed",
        FREE | {"metadata": {"annotations": {OWNER: None}}},
    ),
    "node-exists": (lease("drain", "x", {OWNER: "node-a"}), [], "ignored"),
    "too-old": (lease("nightly", "anyone", acquireTime=THEN), [], "fixed", FREE),
    "old-but-renewed": (lease("nightly", "anyone", acquireTime=THEN, renewTime="2099" + THEN[4:]), [], "ignored"),
    "too-old-with-a-live-holder": (lease("bounded", "slow", acquireTime=THEN), [pod("slow")], "reported"),
    "young": (config_map("nightly"), [], "ignored"),
    "past-its-time": (config_map("instant-1"), [], "fixed"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_declared_lock_is_released_only_if_nobody_holds_it(space, case):
    lock, others, *expected = CASES[case]
    judge(space, space.create(*others, lock), *expected, config=CONFIG)


def test_the_lock_of_a_job_that_has_failed_is_released(space):
    failed = space.create(job("migrate", spec={"activeDeadlineSeconds": 1}))
    wait_for(lambda: condition_of(space.get(failed), "Failed"), "the Job to fail")
    found = judge(space, space.create(lease("migrate-db", "migrate")), "fixed", FREE, CONFIG)
    assert found["reason"] == "holder-finished"


def test_a_lock_that_passes_to_a_live_holder_before_the_write_is_kept(space, plant):
    space.create(pod("deploy-8", phase="Running"), DEPLOY)

    def take_over(call):
        if call.method == "DELETE":
            space.api.patch(CONFIG_MAP, space.name, "deploy-lock", {"data": {"owner": "deploy-8"}})

    plant.relay.before = take_over
    kubeconfig = space.cluster.kubeconfig_for("relayed", server=plant.relay.url)
    (found,) = findings(space, "custom-lock", "--fix", kubeconfig=kubeconfig, config=CONFIG)
    assert found["outcome"] == "changed" and space.get(DEPLOY)


def test_a_holder_that_may_not_be_read_is_not_taken_to_be_gone(space):
    kubeconfig = space.user("locks-only", ("*", "namespaces configmaps leases jobs", "*"))
    space.create(DEPLOY, lease("migrate-db", "migrate"))
    report = space.audit("--check=custom-lock", "--fix", kubeconfig=kubeconfig, config=CONFIG)
    assert [one["name"] for one in report["findings"]] == ["migrate-db"] and space.get(DEPLOY)
    assert "permission to list pods" in report["skipped"][0]["why"]


def test_the_auditor_releases_a_lock_when_its_holder_ends_with_rights_on_that_name_alone(space, plant):
    space.create(pod("deploy-7", phase="Running"), DEPLOY)
    checks = {"custom-lock": CONFIG["checks"]["custom-lock"] | {"locks": LOCKS[:1]}, "helm-pending": {"mode": "off"}}
    plant.run({"checks": checks}).wait_for_watches()
    assert space.get(DEPLOY)
    space.api.patch(POD, space.name, "deploy-7", {"status": {"phase": "Succeeded"}}, "status")
    assert space.event("Fixed", "custom-lock", "Pod deploy-7") and not space.get(DEPLOY)
