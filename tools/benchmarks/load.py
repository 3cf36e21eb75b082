"""Objects of the size that charts really make."""

from unstuck.kube.objects import Json, with_value

LABELS = {"app.kubernetes.io/name": "db", "app.kubernetes.io/component": "primary", "app.kubernetes.io/part-of": "shop"}
_DRIVER = "disks.example.com"


def pod_spec(variables: int) -> Json:
    probe = {"exec": {"command": ["/bin/sh", "-c", "exec pg_isready -U postgres -h 127.0.0.1 -p 5432"]}}
    container = {
        "name": "db",
        "image": "postgres:16.4",
        "env": [
            {"name": f"DATABASE_SETTING_{index}", "value": f"value-of-setting-{index}"} for index in range(variables)
        ],
        "ports": [{"name": "sql", "containerPort": 5432}],
        "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    return {"containers": [container]}


def claim(name: str, size: str = "1Gi") -> Json:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return {"metadata": {"name": name, "labels": LABELS}, "spec": spec}


def statefulset(name: str, size: str, replicas: int) -> Json:
    labels = {**LABELS, "app.kubernetes.io/instance": name}
    spec = {
        "replicas": replicas,
        "serviceName": name,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod_spec(28)},
        "volumeClaimTemplates": [claim("data", size)],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"},
    }
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name, "labels": labels}, "spec": spec}


def workload(kind: str, name: str, replicas: int) -> Json:
    """A StatefulSet, or a Deployment or a DaemonSet with the same pod template."""
    made = statefulset(name, "1Gi", replicas)
    if kind == "StatefulSet":
        return made
    spec = {
        key: made["spec"][key] for key in ("selector", "template", *(("replicas",) if kind == "Deployment" else ()))
    }
    spec["template"]["spec"]["volumes"] = [{"name": "data", "emptyDir": {}}]
    return made | {"kind": kind, "spec": spec}


def plain_object(kind: str, name: str) -> Json:
    """A claim, a Job or a Service, as a chart has them beside its workload."""
    pod = pod_spec(28) | {"restartPolicy": "Never", "volumes": [{"name": "data", "emptyDir": {}}]}
    specs = {
        "PersistentVolumeClaim": claim(name)["spec"],
        "Job": {"template": {"metadata": {"labels": LABELS}, "spec": pod}},
        "Service": {"selector": LABELS, "ports": [{"port": 5432}]},
    }
    metadata = {"name": name, "labels": LABELS}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "v1",
        "kind": kind,
        "metadata": metadata,
        "spec": specs[kind],
    }


def pod(name: str, claim_name: str | None) -> Json:
    volume = {"persistentVolumeClaim": {"claimName": claim_name}} if claim_name else {"emptyDir": {}}
    spec = {**pod_spec(4), "nodeName": "node-a", "volumes": [{"name": "data", **volume}]}
    return {"metadata": {"name": name, "labels": LABELS}, "spec": spec}


def bound_claim(namespace: str, name: str) -> Json:
    made = with_value(claim(name), ("spec", "volumeName"), f"{namespace}-{name}")
    return made | {"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}}


def volume(namespace: str, claim_name: str) -> Json:
    name = f"{namespace}-{claim_name}"
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": _DRIVER, "volumeHandle": name},
        "claimRef": {"namespace": namespace, "name": claim_name},
    }
    return {"metadata": {"name": name}, "spec": spec}


def attachment(namespace: str, claim_name: str, node_name: str) -> Json:
    name = f"{namespace}-{claim_name}"
    spec = {"attacher": _DRIVER, "nodeName": node_name, "source": {"persistentVolumeName": name}}
    return {"metadata": {"name": f"csi-{name}"}, "spec": spec, "status": {"attached": True}}


def node(name: str) -> Json:
    labels = {f"node.example.com/property-{index}": f"value-{index}" for index in range(20)}
    return {"metadata": {"name": name, "labels": labels | {"kubernetes.io/hostname": name}}}


def service(name: str) -> Json:
    selector = LABELS | {"app.kubernetes.io/instance": name}
    return {"metadata": {"name": name, "labels": LABELS}, "spec": {"clusterIP": "None", "selector": selector}}


def endpoint_slice(service_name: str) -> Json:
    endpoints = [{"addresses": [f"192.0.2.{index}"], "conditions": {"ready": True}} for index in range(1, 11)]
    metadata = {"name": service_name, "labels": {"kubernetes.io/service-name": service_name}}
    return {"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints}
