"""An object as the API server stores it: with its defaults, and without the empty values that Go does not keep.

Kubernetes compares an update with the old object only after both have taken this form. So a manifest that spells out a
default, or stops doing so, changes nothing.
"""

import base64
from collections.abc import Callable
from typing import Any

from unstuck.kube.objects import TEMPLATE, Json, dig, map_at, maps_at, text_at, with_value

# The keys of these mappings are the user's own, and an empty value in them counts.
FREE_MAPS = frozenset(
    {"labels", "annotations", "matchLabels", "nodeSelector", "parameters", "volumeAttributes"}
    | {"data", "binaryData", "stringData"}
)
# For Go these are pointers, so an empty one differs from a missing one.
_KEPT_WHEN_EMPTY = frozenset(
    {"storageClassName", "securityContext", "capabilities", "affinity", "lifecycle", "dnsConfig"}
    | {"labelSelector", "namespaceSelector"}
)
# And these are not, so false and 0 are the same as a missing value.
_DROPPED_WHEN_ZERO = frozenset(
    {"hostNetwork", "hostPID", "hostIPC", "readOnly", "stdin", "stdinOnce", "tty", "hostPort", "healthCheckNodePort"}
    | {"initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold", "divisor"}
)
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
# The defaults of a mapping, or of each item of a list, by the key that it stands under.
_NESTED: dict[str, Json] = {
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
    "ports": {"protocol": "TCP"},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "serviceAccountToken": {"expirationSeconds": 3600},
    "onPodConditions": {"status": "True"},
    "roleRef": {"apiGroup": "rbac.authorization.k8s.io"},
    "iscsi": {"iscsiInterface": "default"},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "azureDisk": {"cachingMode": "ReadWrite", "fsType": "ext4", "kind": "Shared"},
}
_POD = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "terminationGracePeriodSeconds": 30,
}
JOB_LABELS = {prefix + key for prefix in ("", "batch.kubernetes.io/") for key in ("controller-uid", "job-name")}


def stored(kind: str, obj: Json) -> Json:
    obj = _tidied(obj, "")
    for field, value in _DEFAULTS.get(kind, {}).items():
        obj = _filled(obj, field, value)
    return _DERIVED[kind](obj) if kind in _DERIVED else obj


def pod_template(template: Json) -> Json:
    return _with_pod_defaults(_tidied(template, ""))


def _filled(obj: Json, field: str, value: Any) -> Json:
    path = tuple(field.split("."))
    return with_value(obj, path, value) if dig(obj, *path) is None else obj


def _tidied(value: Any, under: str) -> Any:
    if isinstance(value, list):
        return [_tidied(item, under) for item in value]
    if not isinstance(value, dict):
        return value
    if under in FREE_MAPS:
        return {key: item for key, item in value.items() if item is not None}
    tidy = {key: _tidied(item, key) for key, item in value.items()}
    tidy = _NESTED.get(under, {}) | {key: item for key, item in tidy.items() if not _is_nothing(key, item)}
    if under in ("containers", "initContainers"):
        tidy.setdefault("imagePullPolicy", _pull_policy(text_at(tidy, "image")))
    for source in ("secret", "configMap", "downwardAPI", "projected") if under == "volumes" else ():
        if map_at(tidy, source):
            tidy[source] = {"defaultMode": 0o644} | tidy[source]
    return _filled(tidy, "spec.volumeMode", "Filesystem") if under == "volumeClaimTemplate" else tidy


def _is_nothing(key: str, value: Any) -> bool:
    if value in ("", {}, []):
        return key not in _KEPT_WHEN_EMPTY
    return value is None or (key in _DROPPED_WHEN_ZERO and value in (0, "0"))


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _with_pod_defaults(pod: Json) -> Json:
    spec = _POD | map_at(pod, "spec")
    # `serviceAccount` is an old name of the same field. The server writes both, and restores one from the other.
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec |= {"serviceAccountName": account, "serviceAccount": account}
    return pod | {"spec": spec}


def _job(job: Json) -> Json:
    if dig(job, "spec", "parallelism") is None:
        job = _filled(_filled(job, "spec.completions", 1), "spec.parallelism", 1)
    job = with_value(job, TEMPLATE, _with_pod_defaults(map_at(job, *TEMPLATE)))
    if dig(job, "spec", "manualSelector"):
        return job
    # The generated labels hold the Job's UID, which no manifest knows, so they are left out on both sides.
    for path in (("spec", "selector", "matchLabels"), ("spec", "template", "metadata", "labels")):
        job = with_value(job, path, {key: item for key, item in map_at(job, *path).items() if key not in JOB_LABELS})
    tidy: Json = _tidied(job, "")
    return tidy


def _claim(claim: Json) -> Json:
    source = dig(claim, "spec", "dataSource") or dig(claim, "spec", "dataSourceRef")
    if dig(source, "namespace"):
        return claim
    return _filled(_filled(claim, "spec.dataSource", source), "spec.dataSourceRef", source)


def _service(service: Json) -> Json:
    first, every = dig(service, "spec", "clusterIP"), dig(service, "spec", "clusterIPs")
    return _filled(_filled(service, "spec.clusterIP", every and every[0]), "spec.clusterIPs", first and [first])


def _device_claim(obj: Json, spec: tuple[str, ...]) -> Json:
    path = (*spec, "devices", "requests")
    return with_value(obj, path, list(map(_device_request, maps_at(obj, *path))) or None)


def _device_request(request: Json) -> Json:
    if "deviceClassName" in request:  # v1beta1 has no `exactly`
        request = {"name": request.get("name"), "exactly": with_value(request, ("name",), None)}
    if exactly := map_at(request, "exactly"):
        return request | {"exactly": _device_choice(exactly)}
    return request | {"firstAvailable": list(map(_device_choice, maps_at(request, "firstAvailable")))}


def _device_choice(choice: Json) -> Json:
    choice = {"allocationMode": "ExactCount"} | choice
    tolerations = [{"operator": "Equal"} | one for one in maps_at(choice, "tolerations")]
    choice = with_value(choice, ("tolerations",), tolerations or None)
    return choice | {"count": choice.get("count") or 1} if choice["allocationMode"] == "ExactCount" else choice


def _encoded(obj: Json, field: str) -> Json:
    """Base64 may be wrapped over several lines, and is the same value then."""
    return {key: "".join(str(text).split()) for key, text in map_at(obj, field).items()}


def _secret(secret: Json) -> Json:
    plain = {key: base64.b64encode(str(text).encode()).decode() for key, text in map_at(secret, "stringData").items()}
    return secret | {"data": _encoded(secret, "data") | plain, "stringData": None}


_DEFAULTS: dict[str, Json] = {
    "Job": {"spec.completionMode": "NonIndexed"},
    "Pod": {"spec.enableServiceLinks": True},
    "PersistentVolumeClaim": {"spec.volumeMode": "Filesystem"},
    "PersistentVolume": {"spec.volumeMode": "Filesystem"},
    "Service": {"spec.type": "ClusterIP"},
    "Secret": {"type": "Opaque"},
    "StorageClass": {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
    "PriorityClass": {"value": 0, "preemptionPolicy": "PreemptLowerPriority"},
    "CSIDriver": {"spec.attachRequired": True, "spec.volumeLifecycleModes": ["Persistent"]},
}
_DERIVED: dict[str, Callable[[Json], Json]] = {
    "Job": _job,
    "Pod": _with_pod_defaults,
    "PersistentVolumeClaim": _claim,
    "Service": _service,
    "ResourceClaim": lambda claim: _device_claim(claim, ("spec",)),
    "ResourceClaimTemplate": lambda template: _device_claim(template, ("spec", "spec")),
    "Secret": _secret,
    "ConfigMap": lambda config_map: config_map | {"binaryData": _encoded(config_map, "binaryData")},
}
