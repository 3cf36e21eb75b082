"""What each check fixes, reports and leaves alone, with every check in mode fix and `after: 0s`."""

import gzip
import json

import pytest

from tests.support.objects import (
    BAD_AMI,
    KURED,
    LOCK_INFO,
    LONG_AGO,
    application,
    capi_condition,
    capi_machine,
    cron_job,
    helm_payload,
    helm_record,
    job,
    kured,
    machine,
    obj,
    pod,
    pvc,
    soon,
    state_lock,
    workload,
    ztp_lock,
)
from tests.support.sets import claim
from unstuck.cluster.processes import wait_for
from unstuck_core import annotations
from unstuck_core.checks import CHECKS
from unstuck_core.kube.resources import CLAIM, NAMESPACE, VOLUME
from unstuck_core.objects import annotations_of, contains, dig, is_deleting, name_of, parse_time, uid_of

FIX_ALL = {"budget": {"fixes": 100}, "checks": {check.id: {"mode": "fix", "after": "0s"} for check in CHECKS}}
GONE = None
HOOK = "argocd.argoproj.io/hook"


@pytest.fixture(autouse=True)
def _no_auditor(plant):
    plant.stop_auditor()


def judge(space, target, expect, then=GONE, config=FIX_ALL):
    before = space.get(target)
    report = space.audit("--fix", config=config)
    found = [one for one in report["findings"] if (one["kind"], one["name"]) == (target["kind"], name_of(target))]
    assert report["skipped"] == []
    assert [one["outcome"] for one in found] == ([] if expect == "ignored" else [expect]), found
    if expect != "fixed":
        after = space.get(target)
        assert (uid_of(after), is_deleting(after), annotations_of(after)) == (
            uid_of(before),
            is_deleting(before),
            annotations_of(before),
        )
        assert all(after.get(key) == before.get(key) for key in ("spec", "data")) and dig(
            after, "status", "phase"
        ) == dig(before, "status", "phase")
    elif then is GONE:
        wait_for(lambda: not space.get(target), "the target to go")
    else:
        assert contains(space.get(target), then)
    return found and found[0]


ZTP = {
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
}


@pytest.mark.parametrize("case", ZTP)
def test_ztp_lock(space, case):
    others, expect = ZTP[case]
    space.create(ztp_lock(), *others(space.name))
    judge(space, ztp_lock(), expect)


@pytest.mark.parametrize("job_is_newer", [True, False])
def test_a_ztp_retry_that_waits_on_its_own_lock(space, job_is_newer):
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


FAILED = {"metadata": {"labels": {"status": "failed"}}}
MIGRATE = [{"name": "migrate", "kind": "Job"}]
NO_LOCK = {"metadata": {"annotations": {KURED: None}}}
GONE_NODE = {"nodeID": "node-gone", "metadata": {"unschedulable": False}}
UNLOCKED = {"metadata": {"annotations": {LOCK_INFO: None}}, "spec": {"holderIdentity": None}}
LEADER = obj(
    "coordination.k8s.io/v1",
    "Lease",
    "operator-lock",
    spec={"holderIdentity": "gone-pod", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"},
)
LOCKS = {
    # the target first, then what stands beside it
    "helm-install-killed": ([helm_record(1, "pending-install")], "fixed", FAILED),
    "helm-rollback-killed-not-gzipped": ([helm_record(3, "pending-rollback", zipped=False)], "fixed", FAILED),
    "helm-pending-but-not-newest": ([helm_record(9, "pending-upgrade"), helm_record(10, "deployed")], "ignored"),
    "helm-hook-still-running": ([helm_record(2, "pending-upgrade", hooks=MIGRATE), job("migrate")], "ignored"),
    "helm-another-job-running": ([helm_record(2, "pending-upgrade", hooks=MIGRATE), job("other")], "fixed", FAILED),
    "helm-uninstalling": ([helm_record(2, "uninstalling")], "reported"),
    "helm-by-flux": (
        [helm_record(2, "pending-upgrade", manifest="labels:\n  helm.toolkit.fluxcd.io/name: shop")],
        "reported",
    ),
    "kured-node-replaced": ([kured(GONE_NODE)], "fixed", NO_LOCK),
    "kured-node-alive": ([kured({"nodeID": "node-a"})], "ignored"),
    "kured-locked-by-hand": ([kured({"nodeID": "manual"})], "ignored"),
    "kured-lock-that-expires": ([kured(GONE_NODE | {"TTL": 10**12})], "ignored"),
    "kured-shared-lock": (
        [kured({"maxOwners": 2, "locks": [GONE_NODE, {"nodeID": "node-a"}]})],
        "fixed",
        {"metadata": {"annotations": {KURED: '{"maxOwners":2,"locks":[{"nodeID":"node-a"}]}'}}},
    ),
    "leader-election-lease": ([LEADER], "ignored"),
    "terraform-pod-finished": ([state_lock("me@runner"), pod("runner", phase="Failed")], "fixed", UNLOCKED),
    "terraform-pod-running": ([state_lock("me@runner"), pod("runner", phase="Running")], "reported"),
    "terraform-on-a-laptop": ([state_lock("me@laptop")], "reported"),
    "terraform-not-held": ([state_lock("me@laptop", holder=None)], "ignored"),
}

MACHINE_FAILED = {
    "metadata": {"annotations": {"machine.openshift.io/instance-state": "Unknown"}},
    "status": {"phase": "Failed", "errorReason": "InvalidConfiguration", "errorMessage": BAD_AMI},
}
IN_A_CONDITION = {
    "errorMessage": None,
    "providerStatus": {"conditions": [{"type": "MachineCreation", "status": "False", "message": BAD_AMI}]},
}
REMEDIATE = {
    "metadata": {"annotations": {"cluster.x-k8s.io/remediate-machine": ""}},
    "status": {"phase": "Provisioning"},
}
PAUSED = [capi_condition("Paused", "True")]
MACHINES = {
    "malformed-image": ([machine()], "fixed", MACHINE_FAILED),
    "malformed-image-in-a-provider-condition": ([machine(status=IN_A_CONDITION)], "fixed", MACHINE_FAILED),
    "waiting-for-a-free-host": (
        [machine(status={"errorReason": "InsufficientResources", "errorMessage": "no host is free"})],
        "reported",
    ),
    "missing-image": (
        [machine(status={"errorMessage": "InvalidAMIID.NotFound: the image does not exist"})],
        "reported",
    ),
    "control-plane": ([machine(labels={"machine.openshift.io/cluster-api-machine-role": "master"})], "reported"),
    "paused": ([machine(annotations={"cluster.x-k8s.io/paused": ""})], "reported"),
    "paused-by-condition": ([machine(status={"conditions": PAUSED})], "reported"),
    "skip-remediation": ([machine(annotations={"cluster.x-k8s.io/skip-remediation": ""})], "reported"),
    "has-a-provider-id": ([machine(spec={"providerID": "aws:///i-1"})], "reported"),
    "has-a-node": ([machine(status={"nodeRef": {"name": "node-a"}})], "reported"),
    "has-an-address": ([machine(status={"addresses": [{"type": "InternalDNS", "address": "a"}]})], "reported"),
    **{
        f"has-a-{key}": ([machine(status={"providerStatus": {key: "1"}})], "reported")
        for key in ("instanceId", "taskRef", "vmId")
    },
    "provisioned-with-no-node": ([machine(status={"phase": "Provisioned"})], "reported"),
    "running": ([machine(status={"phase": "Running", "nodeRef": {"name": "node-a"}})], "ignored"),
    "running-with-its-node-gone": (
        [machine(status={"phase": "Running", "nodeRef": {"name": "node-gone"}})],
        "reported",
    ),
    "capi-malformed-image": ([capi_machine()], "fixed", REMEDIATE),
    "capi-out-of-quota": (
        [capi_machine({"conditions": [capi_condition("InfrastructureReady", "False", "quota")]})],
        "reported",
    ),
    "capi-control-plane": ([capi_machine(labels={"cluster.x-k8s.io/control-plane": ""})], "reported"),
    "capi-paused": ([capi_machine(annotations={"cluster.x-k8s.io/paused": ""})], "reported"),
    "capi-skip-remediation": ([capi_machine(annotations={"cluster.x-k8s.io/skip-remediation": ""})], "reported"),
    "capi-has-a-node": ([capi_machine({"nodeRef": {"name": "node-a"}})], "reported"),
    "capi-running": ([capi_machine({"phase": "Running"})], "ignored"),
}


@pytest.mark.parametrize("case", [*LOCKS, *MACHINES])
def test_locks_and_machines(space, case):
    objects, *expected = (LOCKS | MACHINES)[case]
    space.create(*objects)
    judge(space, objects[0], *expected)


def test_a_cluster_api_that_serves_only_v1beta1(space, plant):
    stuck, calls = space.create(capi_machine()), []
    plant.relay.before = lambda call: 404 if "cluster.x-k8s.io/v1beta2" in call.path else calls.append(call)
    kubeconfig = space.cluster.kubeconfig_for("relayed", server=plant.relay.url)
    (finding,) = space.audit("--after=0s", kubeconfig=kubeconfig)["findings"]
    assert (finding["name"], finding["reason"]) == (name_of(stuck), "incurable")
    assert any(
        call.path.endswith(f"v1beta1/namespaces/{space.name}/machines") and "x-k8s" in call.path for call in calls
    )


def test_a_deleting_machine_names_the_hook_it_waits_for(space):
    hooks = {"lifecycleHooks": {"preTerminate": [{"name": "BackUp", "owner": "backup-operator"}]}}
    stuck = space.create(machine(spec=hooks, status={"phase": "Deleting"}))
    assert "BackUp (owner backup-operator)" in judge(space, stuck, "reported")["evidence"]


def test_failing_a_release_keeps_every_other_field(space):
    record = helm_record(2, "pending-upgrade", config={"big": 2**70, "ratio": 1.5, "text": "ü"}, future=[1])
    space.create(record)
    judge(space, record, "fixed", FAILED)
    expected = helm_payload(record)
    expected["info"]["status"] = "failed"
    assert helm_payload(space.get(record)) == expected


NAME = "data-db-3"
IN_USE = {
    "running-pod": [pod("user", NAME, "Running")],
    "pending-pod": [pod("user", NAME)],
    **{kind: [workload(kind, "user", NAME)] for kind in ("Deployment", "ReplicaSet", "DaemonSet")},
    "StatefulSet": [workload("StatefulSet", "user", NAME, {"serviceName": "user"})],
    "suspended-job": [job("user", NAME, {"suspend": True})],
    "used-once-a-month": [cron_job("backup", NAME)],
    "scaled-down-replica": [
        workload("StatefulSet", "db", spec={"serviceName": "db", "volumeClaimTemplates": [claim()]})
    ],
    "being-cloned": [
        pvc("clone", {"storageClassName": "none", "dataSource": {"kind": "PersistentVolumeClaim", "name": NAME}})
    ],
}
MARKS = [
    ("annotations", "meta.helm.sh/release-name", "shop"),
    ("annotations", "argocd.argoproj.io/tracking-id", "app:/PersistentVolumeClaim:a/b"),
    ("labels", "kustomize.toolkit.fluxcd.io/name", "apps"),
    ("labels", "helm.toolkit.fluxcd.io/name", "shop"),
    ("annotations", "helm.sh/resource-policy", "keep"),
    ("annotations", "argocd.argoproj.io/sync-options", "Replace=true, Prune=false"),
    ("annotations", "argocd.argoproj.io/sync-options", "Delete=false"),
    ("annotations", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("labels", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("labels", "cnpg.io/cluster", "main-pg"),
    ("labels", "strimzi.io/cluster", "kafka"),
    ("labels", "kubevirt.io/created-by", "vm"),
    ("annotations", "cdi.kubevirt.io/storage.contentType", "kubevirt"),
    ("labels", "app", "containerized-data-importer"),
    ("labels", "component", "singleuser-storage"),
    ("labels", "velero.io/backup-name", "nightly"),
    ("labels", "app.kubernetes.io/created-by", "volsync"),
    ("labels", "tekton.dev/pipeline", "build"),
    ("labels", "team", "data"),  # through keepLabels
    ("annotations", annotations.MODE, "off"),
]


@pytest.mark.parametrize("case", IN_USE)
def test_a_claim_that_something_names_is_in_use(space, case):
    space.create(*IN_USE[case])
    judge(space, space.bound(pvc()), "ignored")


def test_a_claim_that_is_owned_declared_or_marked_is_in_use(space):
    owner = space.create(obj("v1", "ConfigMap", "owner"))
    space.create(
        pvc(
            metadata={
                "ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid_of(owner)}]
            }
        )
    )
    space.create(
        *(pvc(f"data-marked-{index}", **{where: {key: value}}) for index, (where, key, value) in enumerate(MARKS))
    )
    space.bound(
        pvc(
            "data-plain-0",
            labels={"team": "web", "app": "web"},
            annotations={"argocd.argoproj.io/sync-options": "Prune=true"},
        )
    )
    config = {"checks": {"orphaned-claim": {"keepLabels": ["team in (data, ml)"]}}}
    assert [one["name"] for one in space.audit("--after=0s", config=config)["findings"]] == ["data-plain-0"]


@pytest.mark.parametrize(
    ("target", "others", "check", "expect"),
    [
        (pvc("database-2ee3af8e-katib-db-0", labels={"juju-app": "katib-db"}), [], "orphaned-claim", "fixed"),
        (
            pvc(labels={"app.kubernetes.io/managed-by": "Helm"}),
            [pod("done", NAME, "Succeeded")],
            "orphaned-claim",
            "reported",
        ),
        (pvc(annotations={annotations.MODE: "report"}), [], "orphaned-claim", "reported"),
        (pvc(labels={"app.kubernetes.io/managed-by": "some-operator"}), [], "unused-claim", "reported"),
        (pvc("uploads"), [], "unused-claim", "reported"),
        (pvc("backup-2024"), [], "unused-claim", "reported"),
        (pvc(), [workload("StatefulSet", "db", spec={"serviceName": "db"})], "unused-claim", "reported"),
    ],
    ids=[
        "destroyed-model",
        "only-a-finished-pod",
        "mode-report",
        "operator",
        "no-number",
        "no-set-name",
        "template-dropped",
    ],
)
def test_a_claim_that_is_not_in_use(space, target, others, check, expect):
    bound = space.bound(target)
    if others:
        space.create(*others)
    # A finished pod would keep the deleted claim terminating, which is the next check's business.
    config = {"mode": "report"} if others and others[0]["kind"] == "Pod" else FIX_ALL
    assert judge(space, bound, expect, config=config)["check"] == check
    assert (annotations.SET_ASIDE in annotations_of(space.volume(bound))) == (expect == "fixed")


def test_an_orphan_that_never_bound_is_just_deleted(space):
    assert judge(space, space.create(pvc(spec={"storageClassName": "none"})), "fixed")["reason"] == "never-bound"


@pytest.mark.parametrize(
    ("phases", "expect"), [(["Succeeded", "Failed"], "fixed"), (["Succeeded", "Running"], "ignored")]
)
def test_a_terminating_claim(space, phases, expect):
    space.create(*(pod(f"build-{index}", NAME, phase) for index, phase in enumerate(phases)))
    bound = space.bound(pvc())
    space.api.delete(CLAIM, space.name, NAME)
    judge(space, bound, expect)
    assert len(space.pods()) == (0 if expect == "fixed" else 2)


def test_a_released_volume_is_reported(space):
    bound = space.bound(pvc("uploads"))
    space.api.patch(VOLUME, "", bound["spec"]["volumeName"], {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    space.api.delete(CLAIM, space.name, "uploads")
    wait_for(lambda: space.volume(bound)["status"]["phase"] == "Released", "the volume to be released")
    found = space.audit("--fix", config=FIX_ALL)["findings"]
    assert [(one["check"], one["name"], one["outcome"]) for one in found] == [
        ("released-volume", bound["spec"]["volumeName"], "reported")
    ]
    assert space.audit()["findings"] == []


def test_malformed_objects_spoil_only_themselves(space):
    no_status = machine("no-status")
    del no_status["status"]
    space.create(
        helm_record(1, "pending-install", "corrupt", payload=b"\x1f\x8b\x08 not gzip"),
        helm_record(1, "pending-install", "bomb", payload=gzip.compress(b" " * (200 << 20))),
        helm_record(1, "pending-install", "not-a-release", payload=b"[1]"),
        kured("{not json", "garbled"),
        kured({"locks": [1, None, {"nodeID": 7}]}, "odd"),
        state_lock("!not json"),
        no_status,
        machine("odd-status", status={"errorMessage": None, "providerStatus": {"conditions": [1, {"message": 2}]}}),
        helm_record(1, "pending-install"),
        kured(GONE_NODE),
        machine(),
    )
    report = space.audit("--fix", config=FIX_ALL)
    outcomes = {one["name"].removeprefix("sh.helm.release.v1."): one["outcome"] for one in report["findings"]}
    spoilt = [
        "corrupt.v1",
        "bomb.v1",
        "not-a-release.v1",
        "garbled",
        "lock-tfstate-default-app",
        "no-status",
        "odd-status",
    ]
    assert outcomes == dict.fromkeys(spoilt, "reported") | dict.fromkeys(["shop.v1", "kured", "worker-a"], "fixed")
    assert "64 MiB" in json.dumps(report) and report["skipped"] == []


@pytest.mark.parametrize(
    ("config", "namespace_mode", "expect"),
    [
        ({"mode": "report"}, None, "reported"),
        ({"checks": {"kured-lock": {"namespaces": ["other-*"]}}}, None, "reported"),
        ({"checks": {"kured-lock": {"mode": "report"}}}, None, "reported"),
        ({"checks": {"kured-lock": {"mode": False}}}, None, "ignored"),
        ({"excludeNamespaces": ["test-*"]}, None, "ignored"),
        ({"budget": {"fixes": 0}}, None, "postponed"),
        ({}, "report", "reported"),
        ({}, "off", "ignored"),
        ({}, None, "fixed"),
    ],
)
def test_modes_only_lower(space, config, namespace_mode, expect):
    space.api.patch(NAMESPACE, "", space.name, {"metadata": {"annotations": {annotations.MODE: namespace_mode}}})
    judge(space, space.create(kured(GONE_NODE | {"created": LONG_AGO})), expect, NO_LOCK, config)


def test_an_excluded_namespace_still_counts_as_evidence(space):
    space.create(ztp_lock(), application(space.name, "Failed"))
    space.api.create(application(space.name, "Running"), space.api.namespace(f"{space.name}-argocd"))
    judge(space, ztp_lock(), "ignored", config=FIX_ALL | {"excludeNamespaces": ["*-argocd"]})


def test_a_checks_own_keys_extend_it(space):
    space.create(ztp_lock("my-lock"), application(space.name), machine(status={"errorMessage": "no such flavour"}))
    config = {"checks": {"ztp-lock": {"names": ["my-lock"]}, "openshift-machine": {"incurable": ["no such flavour"]}}}
    assert [one["outcome"] for one in space.audit("--fix", "--after=0s", config=config)["findings"]] == [
        "fixed",
        "fixed",
    ]
