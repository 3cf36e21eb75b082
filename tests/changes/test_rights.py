"""kube-unstuck lends its rights to nobody, and uses no more than the config allows."""

import json

import pytest

from tests.support.chart import rendered
from tests.support.objects import application, helm_record, kured, kured_holder, machine, pvc, ztp_lock
from tests.support.server_version import OWN_REFUSAL
from tests.support.sets import claim, db, sized
from unstuck.audit.checks import CHECKS
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import uid_of

PATCH_ONLY = ("apps", "statefulsets statefulsets/status", "get patch update")
RECREATE = ("apps", "statefulsets", "get patch create delete")
ALL_FIX = {check.id: {"mode": "fix", "after": "0s", "namespaces": ["test-*"]} for check in CHECKS}


def forged(space, **more):
    asked = {
        "version": 1,
        "uid": uid_of(space.live()),
        "fields": {"serviceName": "x"},
        "accepted": ["restart-pods"],
        **more,
    }
    return json.dumps({"metadata": {"annotations": {annotations.PENDING: json.dumps(asked)}}})


@pytest.mark.oldest
def test_a_user_who_may_only_patch_gets_nothing_done(space, running):
    uid, pods = uid_of(space.start(db())), space.pods()
    user = f"--kubeconfig={space.user('patcher', PATCH_ONLY)}"
    space.kubectl(user, "annotate", "statefulset", "db", f"{annotations.ACCEPT}=leave-data")

    def assert_refused(*arguments, manifest=None):
        def checked_answer():
            done = space.kubectl(user, *arguments, manifest=manifest, check=False)
            assert done.returncode
            # While the API server is slow to give the facts, the refusal is Kubernetes' own.
            return "could not check" not in done.stderr and done.stderr

        assert "may not delete statefulsets, create statefulsets" in wait_for(checked_answer, "the webhook's answer")

    for manifest in (sized("2Gi"), db(serviceName="x"), db(claim(), claim("wal"))):
        assert_refused("apply", manifest=manifest)
    for patch in (forged(space), forged(space, version=2), forged(space, fields={"selector": 7})):
        for route in ((), ("--subresource=status",)):
            assert_refused("patch", "statefulset", "db", "--type=merge", "-p", patch, *route)
    assert (uid_of(space.live()), space.pods(), space.pending()) == (uid, pods, None)


def test_each_change_needs_the_rights_for_its_own_writes(space, running):
    space.start(db())
    space.accept("restart-pods")
    user = f"--kubeconfig={space.user('recreator', RECREATE)}"
    assert "may not patch persistentvolumeclaims" in space.apply(sized("2Gi"), user, check=False).stderr
    assert "may not patch pods, delete pods" in space.apply(db(serviceName="x"), user, check=False).stderr
    understated = forged(space, changes=["pod-management"])
    assert "delete pods" in space.kubectl(user, "patch", "statefulset", "db", "-p", understated, check=False).stderr
    space.apply(db(podManagementPolicy="Parallel"), user)
    assert space.settle()["spec"]["podManagementPolicy"] == "Parallel"


def test_the_auditor_goes_by_the_acceptances_that_admission_recorded(space, running):
    uid = uid_of(space.start(db()))
    space.accept("restart-pods")
    space.kubectl("patch", "statefulset", "db", "-p", forged(space, accepted=[]))
    space.event("ChangeBlocked", "restart-pods")
    assert uid_of(space.live()) == uid
    space.kubectl("annotate", "statefulset", "db", f"{annotations.PENDING}-")


def test_plan_needs_only_read_access_and_says_what_it_assumed(space, running):
    space.start(db())
    kubeconfig = space.user("ci", ("*", "statefulsets persistentvolumeclaims", "get list"))
    done = space.unstuck("plan", "-f", "-", "-n", space.name, stdin=json.dumps(sized("2Gi")), kubeconfig=kubeconfig)
    assert done.exit_code == 0 and "1Gi -> 2Gi" in done.stdout and "No pod restarts" in done.stdout
    assert "Assumed: every storage class allows" in done.stdout and "every claim exists" not in done.stdout


@pytest.mark.oldest
def test_with_the_webhook_dead_ordinary_writes_succeed_and_pending_cannot_be_forged(space, plant):
    plant.run(auditor=False).pause()
    space.start(db())
    space.apply(sized("2Gi"))
    plant.stop_webhook()
    space.kubectl("label", "statefulset", "db", "while=pending")
    space.kubectl("annotate", "statefulset", "db", f"{annotations.PENDING}-")
    space.start(db(image="db:2", replicas=3))
    space.apply(db(claim(labels={"chart": "db-1"}), name="other"))
    space.kubectl("delete", "statefulset", "other")
    assert OWN_REFUSAL in space.apply(sized("2Gi"), check=False).stderr
    for route in ((), ("--subresource=status",)):
        assert (
            "failed calling webhook"
            in space.kubectl(
                "patch", "statefulset", "db", "--type=merge", "-p", forged(space), *route, check=False
            ).stderr
        )


def stage_findings(space, plant):
    """With no auditor running: under `after: 0s`, a claim that has yet to bind would be a finding of its own."""
    plant.stop()
    space.start(db(name="web"))
    space.create(
        application(space.name, "Failed"),
        ztp_lock(),
        helm_record(1, "pending-install"),
        kured(kured_holder()),
        machine(),
    )
    space.bound(pvc())


def our_requests(space, offset):
    lines = space.cluster.audit_log.read_bytes()[offset:].splitlines()[1:-1]
    return [
        entry for entry in map(json.loads, lines) if entry["user"]["username"].endswith(":kube-unstuck:kube-unstuck")
    ]


def test_in_mode_report_the_audit_log_shows_no_write_to_anything_else(space, plant):
    stage_findings(space, plant)
    offset = space.cluster.audit_log.stat().st_size
    plant.run({"mode": "report", "checks": ALL_FIX})
    assert "mode report" in space.apply(sized("2Gi", name="web"), check=False).stderr
    for check in ("ztp-lock", "helm-pending", "kured-lock", "openshift-machine", "orphaned-claim"):
        space.event("Stuck", check)
    assert len(space.events()) == 5

    requests = our_requests(space, offset)
    written = {
        (entry["objectRef"]["resource"], entry["objectRef"].get("namespace"))
        for entry in requests
        if entry["verb"] not in ("get", "list", "watch")
    }
    elsewhere = {resource for resource, namespace in written if namespace != "kube-unstuck"}
    assert "events" in elsewhere and elsewhere <= {
        "events",
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
    }
    assert not [entry for entry in requests if entry["annotations"]["authorization.k8s.io/decision"] != "allow"]


@pytest.mark.parametrize("check", ["helm-pending", "ztp-lock", "orphaned-claim"])
def test_a_check_alone_has_all_the_rights_that_it_needs(space, plant, check):
    checks = {one.id: {"mode": "off"} for one in CHECKS} | {check: ALL_FIX[check] | {"namespaces": [space.name]}}
    stage_findings(space, plant)
    plant.run({"statefulsets": {"mode": "off"}, "checks": checks}).wait_for_watches()
    assert space.event("Fixed", check) and len(space.events()) == 1


def test_the_pods_meet_the_restricted_level(space):
    space.kubectl("label", "namespace", space.name, "pod-security.kubernetes.io/enforce=restricted")
    spec = rendered("Deployment", {"certManager": {"enabled": True}})["spec"]["template"]["spec"] | {
        "serviceAccountName": "default"
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "restricted"}, "spec": spec}
    assert space.kubectl("create", "--dry-run=server", manifest=pod).stderr == "" and "runAsUser" not in json.dumps(
        spec
    )
    del spec["securityContext"]
    assert "violates PodSecurity" in space.kubectl("create", "--dry-run=server", manifest=pod, check=False).stderr
