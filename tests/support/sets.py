"""StatefulSet manifests for tests."""


def claim(name="data", size="1Gi", labels=None, annotations=None, **spec):
    metadata = (
        {"name": name} | ({"labels": labels} if labels else {}) | ({"annotations": annotations} if annotations else {})
    )
    return {
        "metadata": metadata,
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec},
    }


def db(*claims, name="db", labels=None, image="db:1", mounts=None, volumes=None, env=None, annotations=None, **spec):
    """With no claim given it has one, `data`. Pass None for none."""
    claims = [one for one in claims or [claim()] if one]
    labels = labels or {"app": name}
    mounts = {one["metadata"]["name"]: "/" + one["metadata"]["name"] for one in claims} if mounts is None else mounts
    container = {"name": "db", "image": image}
    if mounts:
        container["volumeMounts"] = [{"name": volume, "mountPath": path} for volume, path in mounts.items()]
    if env:
        container["env"] = [{"name": key, "value": value} for key, value in env.items()]
    pod = {"containers": [container]} | ({"volumes": volumes} if volumes else {})
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name} | ({"annotations": annotations} if annotations else {}),
        "spec": {
            "replicas": 2,
            "serviceName": "db",
            "selector": {"matchLabels": dict(labels)},
            "template": {"metadata": {"labels": dict(labels)}, "spec": pod},
            **({"volumeClaimTemplates": claims} if claims else {}),
            **spec,
        },
    }


def sized(size, **more):
    return db(claim(size=size), **more)


SCRATCH = {"volumes": [{"name": "data", "emptyDir": {}}], "mounts": {"data": "/data"}}
DELETING = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Retain"}}
