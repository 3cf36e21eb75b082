"""The objects that the checks are about."""

import base64
import gzip
import json
import time

from unstuck.kube.objects import format_time

LONG_AGO = "2020-01-01T00:00:00Z"
BAD_AMI = 'failed to launch instance: InvalidAMIID.Malformed: Invalid id: "ami-0abc-typo"'
KURED = "weave.works/kured-node-lock"
UNSERVED_NODE = "node-b"
LOCK_INFO = "app.terraform.io/lock-info"


def obj(api_version, kind, name, labels=None, annotations=None, metadata=None, **rest):
    meta = {"name": name, "labels": labels or {}, "annotations": annotations or {}, **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, **rest}


def soon(seconds):
    return format_time(time.time() + seconds)


def pod_spec(claim=None, restart="Never", **more):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else []
    return {"restartPolicy": restart, "containers": [{"name": "main", "image": "main:1"}], "volumes": volumes, **more}


def pod(name, claim=None, phase=None, **meta):
    """On a node that the stand-in does not serve, so that it stays as it is made."""
    return obj(
        "v1",
        "Pod",
        name,
        spec=pod_spec(claim, nodeName=UNSERVED_NODE),
        **meta,
        **({"status": {"phase": phase}} if phase else {}),
    )


def ended_pod(name, claim=None, at=LONG_AGO):
    main = {"name": "main", "image": "main:1", "imageID": "", "ready": False, "restartCount": 0}
    main["state"] = {"terminated": {"exitCode": 1, "finishedAt": at}}
    return pod(name, claim) | {"status": {"phase": "Failed", "containerStatuses": [main]}}


def pvc(name="data-db-3", spec=None, **meta):
    """By default, with the label that the StatefulSet `db` would have given it."""
    meta = {"labels": {"app": "db"}} | meta
    disk = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return obj("v1", "PersistentVolumeClaim", name, spec=disk | (spec or {}), **meta)


def workload(kind, name, claim=None, spec=None, **meta):
    """One that makes no pod."""
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(claim, "Always", nodeSelector={"none": "here"})}
    idle = {} if kind == "DaemonSet" else {"replicas": 0}
    return obj(
        "apps/v1",
        kind,
        name,
        spec={"selector": {"matchLabels": {"app": name}}, "template": template, **idle, **(spec or {})},
        **meta,
    )


def job(name, claim=None, spec=None, **meta):
    return obj("batch/v1", "Job", name, spec={"template": {"spec": pod_spec(claim)}, **(spec or {})}, **meta)


def cron_job(name, claim):
    spec = {"schedule": "0 3 1 * *", "suspend": True, "jobTemplate": {"spec": {"template": {"spec": pod_spec(claim)}}}}
    return obj("batch/v1", "CronJob", name, spec=spec)


def ztp_lock(name="openshift-ztp-lock", **meta):
    return obj("v1", "ConfigMap", name, **meta)


def application(namespace, phase=None, started=LONG_AGO, name="clusters", **state):
    spec = {"project": "default", "destination": {"namespace": namespace, "name": "in-cluster"}}
    status = {"operationState": {"operation": {}, "phase": phase, "startedAt": started, **state}} if phase else {}
    return obj("argoproj.io/v1alpha1", "Application", name, spec=spec, status=status)


def helm_record(revision, status, name="shop", payload=None, zipped=True, **fields):
    release = {"name": name, "version": revision, "info": {"status": status, "description": "in progress"}, **fields}
    text = json.dumps(release).encode()
    packed = base64.b64encode(payload or (gzip.compress(text) if zipped else text))
    labels = {"owner": "helm", "name": name, "version": str(revision), "status": status}
    data = {"release": base64.b64encode(packed).decode()}
    return obj("v1", "Secret", f"sh.helm.release.v1.{name}.v{revision}", labels, type="helm.sh/release.v1", data=data)


def helm_payload(secret):
    return json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))


def kured_holder(node="node-gone", created=LONG_AGO):
    """An entry of the lock, as kured writes it."""
    return {"nodeID": node, "metadata": {"unschedulable": False}, "created": created, "TTL": 0}


def kured(lock, name="kured"):
    return workload("DaemonSet", name, annotations={KURED: lock if isinstance(lock, str) else json.dumps(lock)})


def state_lock(who, holder="1234", name="lock-tfstate-default-app", created=LONG_AGO):
    info = who if who.startswith("!") else json.dumps({"ID": holder, "Who": who, "Created": created})
    return obj(
        "coordination.k8s.io/v1", "Lease", name, {"tfstate": "true"}, {LOCK_INFO: info}, spec={"holderIdentity": holder}
    )


def machine(name="worker-a", spec=None, status=None, **meta):
    """By default, stuck on a malformed image id."""
    status = {"phase": "Provisioning", "errorMessage": BAD_AMI} | (status or {})
    return obj(
        "machine.openshift.io/v1beta1",
        "Machine",
        name,
        spec={"providerSpec": {}, **(spec or {})},
        status=status,
        **meta,
    )


def capi_condition(kind, status, message=""):
    return condition(kind, status, message=message)


def capi_machine(status=None, **meta):
    spec = {
        "clusterName": "prod",
        "bootstrap": {"dataSecretName": "boot"},
        "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "AWSMachine", "name": "worker-a"},
    }
    status = {"phase": "Provisioning", "conditions": [capi_condition("InfrastructureReady", "False", BAD_AMI)]} | (
        status or {}
    )
    return obj("cluster.x-k8s.io/v1beta2", "Machine", "worker-a", spec=spec, status=status, **meta)


def condition(kind, status, reason="Because", message="", at=LONG_AGO):
    return {"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": at}


def node(name, ready="True", **more):
    """No kubelet serves it, unless its name begins with `node-a`."""
    return obj("v1", "Node", name, status={"conditions": [condition("Ready", ready)]}, **more)


def volume(name, namespace, claim, **spec):
    """One that is reserved for a claim, and that no driver serves."""
    fixed = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "claimRef": {"namespace": namespace, "name": claim},
        "local": {"path": "/mnt/disk"},
    }
    return obj("v1", "PersistentVolume", name, spec=fixed | spec)


def on_host(host):
    """A volume's node affinity."""
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [host]}]}
    return {"required": {"nodeSelectorTerms": [term]}}


def unscheduled(name, claim, **spec):
    """A pod that the stand-in leaves without a Node, since no Node fits it."""
    return obj("v1", "Pod", name, spec=pod_spec(claim, nodeSelector={"none": "here"}, **spec))


def api_service(namespace):
    spec = {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": {"namespace": namespace, "name": "metrics-server"}, "insecureSkipTLSVerify": True}
    return obj("apiregistration.k8s.io/v1", "APIService", "v1beta1.metrics.k8s.io", spec=spec)


def service(name, **spec):
    return obj("v1", "Service", name, spec={"ports": [{"port": 443}], **spec})


def budget(name="keep-db", selector=None, **spec):
    chosen = {"matchLabels": {"app": "db"}} if selector is None else selector
    return obj("policy/v1", "PodDisruptionBudget", name, spec={"selector": chosen, **spec})
