"""Each incident is a generator. It stages the trouble and yields what plain Kubernetes does with it; once
kube-unstuck is installed it is resumed, and yields the cure as read back from the API server."""

import json
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from unstuck.demo.cluster import binaries, stand_in
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.relay import Call, Relay
from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.kube import topology
from unstuck.kube.objects import Json, annotations_of, created_at, dig, format_time, labels_of, name_of, uid_of
from unstuck.kube.resources import CLAIM, CONFIG_MAP, OPENSHIFT_MACHINE, POD, SECRET, STATEFUL_SET, VOLUME

FILES = Path(__file__).with_name("files")
Incident = Iterator[list[str]]
_LOCK = "openshift-ztp-lock"
_DISK = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise UnstuckError(otherwise)


def _error_of(cluster: Cluster, program: str, *arguments: str | Path) -> str:
    done = cluster.run(program, *arguments, check=False)
    _expect(done.returncode, f"{program} was expected to fail on plain Kubernetes, and did not")
    return done.stderr.strip().splitlines()[-1]


def _statefulset(name: str, claim: str, claim_metadata: Json) -> Json:
    labels = {"app.kubernetes.io/name": name}
    container = {"name": name, "image": f"{name}:1", "volumeMounts": [{"name": claim, "mountPath": "/data"}]}
    spec = {
        "serviceName": name,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        "volumeClaimTemplates": [{"metadata": {"name": claim, **claim_metadata}, "spec": _DISK}],
    }
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec}


def _start(cluster: Cluster, namespace: str, statefulset: Json) -> None:
    cluster.api.create(statefulset, namespace)
    name = name_of(statefulset)
    wait_for(
        lambda: dig(cluster.api.get(STATEFUL_SET, namespace, name), "status", "readyReplicas"), f"the pod of {name}"
    )


def _pod_uids(cluster: Cluster, namespace: str) -> list[str]:
    return list(map(uid_of, cluster.api.select(POD, namespace)))


def juju_migration(cluster: Cluster, _: Relay) -> Incident:
    api, key, name = cluster.api, "controller.juju.is/id", "prometheus-k8s"
    namespace = api.namespace("cos")
    _start(cluster, namespace, _statefulset(name, "database", {"annotations": {key: "old-controller"}}))
    pods, wanted = (
        _pod_uids(cluster, namespace),
        _statefulset(name, "database", {"annotations": {key: "new-controller"}}),
    )
    patch = ("-n", namespace, "patch", "statefulset", name, "--field-manager=juju", "-p", json.dumps(wanted))
    yield [_error_of(cluster, "kubectl", *patch)]

    answer = cluster.run("kubectl", *patch).stdout.strip()
    cluster.run("unstuck", "status", "-n", namespace, "--wait", "--timeout=60s")
    live = annotations_of(api.get(STATEFUL_SET, namespace, name)["spec"]["volumeClaimTemplates"][0])[key]
    _expect(
        live == "new-controller" and _pod_uids(cluster, namespace) == pods,
        "the set is not as asked, or a pod restarted",
    )
    yield [f"The same patch: {answer}", f"The claim template now has {key}={live}, and the pod has the same UID."]


def ztp_lock(cluster: Cluster, _: Relay) -> Incident:
    api = cluster.api

    def stage(namespace: str, sync_began: float) -> float:
        lock = api.create(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": _LOCK}}, api.namespace(namespace)
        )
        began = created_at(lock) + sync_began
        state = {"operation": {}, "phase": "Running", "startedAt": format_time(began)}
        application = {
            "metadata": {"name": "clusters"},
            "spec": {"project": "default", "destination": {"name": "in-cluster", "namespace": namespace}},
        }
        api.create(
            {
                "apiVersion": "argoproj.io/v1alpha1",
                "kind": "Application",
                **application,
                "status": {"operationState": state},
            },
            namespace,
        )
        return began

    began = stage("clusters-sub", 1)
    stage("policies-sub", -60)
    take = ("-n", "clusters-sub", "create", "configmap", _LOCK)
    wait_for(lambda: time.time() > began, "the next sync to begin")
    yield [f"The next sync's PreSync hook: {_error_of(cluster, 'kubectl', *take)}"]

    wait_for(lambda: not api.get(CONFIG_MAP, "clusters-sub", _LOCK), "the stale lock to go")
    answer = cluster.run("kubectl", *take).stdout.strip()
    _expect(api.get(CONFIG_MAP, "policies-sub", _LOCK), "a live lock was deleted")
    yield [
        f"The stale lock is gone, and the waiting sync gets it: {answer}",
        "The lock in policies-sub, whose holder is still syncing, stays.",
    ]


def malformed_machine(cluster: Cluster, _: Relay) -> Incident:
    api, key = cluster.api, "machine.openshift.io/instance-state"
    namespace = api.namespace("openshift-machine-api")
    error = 'failed to launch instance: InvalidAMIID.Malformed: Invalid id: "ami-0abc-typo"'
    made = {
        "apiVersion": OPENSHIFT_MACHINE.api_version,
        "kind": "Machine",
        "metadata": {"name": "worker-a"},
        "spec": {},
    }
    api.create({**made, "status": {"phase": "Provisioning", "errorMessage": error}}, namespace)
    # As its controller did: a write to the object, whose answer has the old status again.
    stuck = api.patch(OPENSHIFT_MACHINE, namespace, "worker-a", {"status": {"phase": "Failed"}})["status"]
    _expect(stuck["phase"] == "Provisioning", "the Machine is not stuck")
    yield [f"After its controller's write the phase is still {stuck['phase']}: {stuck['errorMessage']}"]

    wait_for(
        lambda: api.get(OPENSHIFT_MACHINE, namespace, "worker-a")["status"]["phase"] == "Failed", "the Machine to fail"
    )
    machine = api.get(OPENSHIFT_MACHINE, namespace, "worker-a")
    _expect(
        annotations_of(machine).get(key) and machine["status"]["errorMessage"] == error,
        "the annotation or the error is missing",
    )
    yield [
        f"The phase is {machine['status']['phase']}, {key} is {annotations_of(machine)[key]}, "
        "and the error message is kept."
    ]


def destroyed_model(cluster: Cluster, _: Relay) -> Incident:
    api = cluster.api
    namespace = api.namespace("kubeflow")
    for name, claim in (("katib-db", "database-2ee3af8e"), ("mariadb", "database-d6c8b0ed")):
        _start(cluster, namespace, _statefulset(name, claim, {"labels": {"app.kubernetes.io/managed-by": "juju"}}))
        api.delete(STATEFUL_SET, namespace, name)
    wait_for(lambda: not api.select(POD, namespace), "the model's pods to go")
    claims = api.select(CLAIM, namespace)
    _expect(len(claims) == 2, "the claims were not left behind")
    yield [f"{name_of(claim)} is {claim['status']['phase']}, with no workload." for claim in claims]

    wait_for(lambda: not api.select(CLAIM, namespace), "the claims to be set aside")
    volumes = [api.get(VOLUME, "", claim["spec"]["volumeName"]) for claim in claims]
    _expect(all(annotations.SET_ASIDE in annotations_of(volume) for volume in volumes), "a volume was not kept")
    cluster.run("unstuck", "restore", "-n", namespace, name_of(claims[0]))
    back = api.get(CLAIM, namespace, name_of(claims[0]))
    _expect(back["spec"]["volumeName"] == name_of(volumes[0]), "the claim came back on another volume")
    yield [
        f"Both claims are removed, and their volumes kept on {volumes[0]['spec']['persistentVolumeReclaimPolicy']}.",
        f"After `unstuck restore`, {name_of(back)} is {back['status']['phase']} to the same volume.",
    ]


def aborted_apply(cluster: Cluster, relay: Relay) -> Incident:
    api = cluster.api
    namespace = api.namespace("armada")
    api.create({"apiVersion": "v1", "kind": CLAIM.kind, "metadata": {"name": "scratch"}, "spec": _DISK}, namespace)
    mount = {"name": "scratch", "persistentVolumeClaim": {"claimName": "scratch"}}
    spec = {
        "nodeName": "node-a",
        "restartPolicy": "Never",
        "containers": [{"name": "job", "image": "job:1"}],
        "volumes": [mount],
    }
    api.create(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "cron-2"},
            "spec": spec,
            "status": {"phase": "Succeeded"},
        },
        namespace,
    )
    vanished = _error_of(cluster, "kubectl", "-n", namespace, "delete", "job", "cron-1")

    upgrade: tuple[str | Path, ...] = ("upgrade", "--install", "db", FILES / "db", "-n", namespace)
    cluster.run("helm", *upgrade)
    aborted = cluster.spawn("aborted-helm", [binaries.find("helm"), *upgrade, "--set=image=db:broken", "--wait"])
    record = "sh.helm.release.v1.db.v2"
    wait_for(lambda: api.get(SECRET, namespace, record), "the upgrade to begin")
    aborted.kill()
    api.delete(CLAIM, namespace, "scratch")
    blocked = _error_of(cluster, "helm", *upgrade)

    raced: list[Call] = []

    def vanish_first(call: Call) -> None:
        if (call.method, call.path) == ("DELETE", POD.path(namespace, "cron-2")) and not raced:
            api.delete(POD, namespace, "cron-2")
            raced.append(call)

    relay.before = vanish_first
    yield [f"Deleting a Job that has gone aborts the apply: {vanished}", f"The release is left pending: {blocked}"]

    wait_for(lambda: raced and not api.get(CLAIM, namespace, "scratch"), "the auditor to go for the finished pod")
    wait_for(lambda: labels_of(api.get(SECRET, namespace, record))["status"] == "failed", "the release to be released")
    answer = cluster.run("helm", *upgrade).stdout.splitlines()[0]
    yield [
        "The finished pod cron-2 vanished just before the auditor's DELETE arrived. That counts as done.",
        f"The pass went on and marked revision 2 failed. helm upgrade: {answer}",
    ]


def full_disk(cluster: Cluster, _: Relay) -> Incident:
    api = cluster.api
    namespace = api.namespace("shop")
    upgrade: tuple[str | Path, ...] = ("upgrade", "--install", "db", FILES / "db", "-n", namespace, "--wait")
    cluster.run("helm", *upgrade)
    pods = _pod_uids(cluster, namespace)
    yield [_error_of(cluster, "helm", *upgrade, "--set=size=5Gi")]

    answer = cluster.run("helm", *upgrade, "--set=size=5Gi").stdout.splitlines()[0]
    cluster.run("unstuck", "status", "-n", namespace, "--wait", "--timeout=60s")
    sizes = [claim["status"]["capacity"]["storage"] for claim in api.select(CLAIM, namespace)]
    _expect(sizes == ["5Gi"] * 3 and _pod_uids(cluster, namespace) == pods, "a claim did not grow, or a pod restarted")
    yield [
        f"The same upgrade: {answer}",
        f"The claims hold {', '.join(sizes)}, and all {len(pods)} pods have the same UID.",
    ]


def blocked_drain(cluster: Cluster, _: Relay) -> Incident:
    api, node = cluster.api, f"{stand_in.NODE_NAME}2"
    namespace, ledger = api.namespace("billing"), _statefulset("ledger", "data", {})
    for name in (node, f"{stand_in.NODE_NAME}3"):  # in a zone that the other incidents do not use
        api.call(stand_in.add_node(api.kube, name, "zone-b"))
    ledger["spec"]["template"]["spec"]["nodeSelector"] = {topology.ZONE: "zone-b"}
    _start(cluster, namespace, ledger)
    budget = ("create", "pdb", "ledger", "--min-available=1", "--selector=app.kubernetes.io/name=ledger")
    cluster.run("kubectl", "-n", namespace, *budget)
    refused = cluster.run("kubectl", "drain", node, "--timeout=2s", check=False)
    _expect(refused.returncode, "the drain was not blocked")
    yield [f"kubectl drain {node}: {next(line for line in refused.stderr.splitlines() if 'will retry' in line)}"]

    audit = cluster.run("unstuck", "audit", "--check=blocked-drain", "--after=0s", "-o", "json", check=False)
    found = json.loads(audit.stdout)["findings"]
    _expect(len(found) == 1, "the audit did not find the blocked drain")
    cluster.run("kubectl", *shlex.split(found[0]["remedy"].rpartition("kubectl ")[2]))
    answer = cluster.run("kubectl", "drain", node, "--timeout=60s").stdout.splitlines()[-1]
    yield [
        f"unstuck audit on the Node {node}: {found[0]['evidence']}.",
        f"Its advice: {found[0]['remedy']}",
        f"After that command, the same drain: {answer}",
    ]


INCIDENTS: dict[str, Callable[[Cluster, Relay], Incident]] = {
    "1. Juju re-applies a StatefulSet forever after a model migration": juju_migration,
    "2. A failed Argo CD sync leaves the ZTP lock behind": ztp_lock,
    "3. A Machine with a malformed AMI id stays Provisioning": malformed_machine,
    "4. A destroyed Juju model leaves its claims behind": destroyed_model,
    "5. An object vanishes, the apply aborts, and the Helm release stays pending": aborted_apply,
    "6. A disruption budget blocks a drain for ever": blocked_drain,
    "7. A full disk cannot be grown with helm upgrade": full_disk,
}
