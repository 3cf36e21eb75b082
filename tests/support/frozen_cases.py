"""Updates of objects with frozen fields, and of look-alikes that are legal, with what `plan` must say of each."""

import json
from dataclasses import dataclass, field

from unstuck.frozen.table import KINDS
from unstuck.frozen.update import CLASS_ANNOTATION


@dataclass
class Case:
    name: str
    old: dict
    patch: dict  # a JSON merge patch that makes the new manifest
    refused: str = ""  # the fields that plan names, or nothing if the update is legal
    change: str = ""  # its name, where several rows share the field
    status: dict = field(default_factory=dict)  # set on the live object
    meanwhile: dict = field(default_factory=dict)  # what another client does to it
    only_live: bool = False  # the old manifest alone gives another answer
    needs_record: bool = False  # and so does an export that does not show who set which field
    since: int = 0
    kubectl: bool = False  # also try it with client-side apply

    def manifests(self, prefix="", namespace=None):
        old = patched(self.old, {"metadata": {"name": prefix + self.name, "namespace": namespace}})
        if old["kind"] == "CustomResourceDefinition":
            group = f"{prefix}{self.name}.example.com"
            old = patched(old, {"metadata": {"name": f"things.{group}"}, "spec": {"group": group}})
        return old, patched(old, self.patch)


NULL = object()  # a null that stays in the manifest


def patched(obj, patch):
    if not isinstance(patch, dict):
        return None if patch is NULL else patch
    merged = dict(obj) if isinstance(obj, dict) else {}
    for key, value in patch.items():
        merged[key] = patched(merged.get(key), value)
        if value is None:
            del merged[key]
    return merged


def named(done):
    """The fields that plan's JSON names, by the name of the object."""
    return {one["name"]: [change["field"] for change in one["changes"]] for one in json.loads(done.stdout)["others"]}


def make(kind, **fields):
    return {"apiVersion": KINDS[kind].resource.api_version, "kind": kind, "metadata": {}, **fields}


def spec(**fields):
    return {"spec": fields}


def pod(**fields):
    return spec(template=spec(**fields))


def main(**fields):
    return pod(containers=[{"name": "main", "image": "main:1", **fields}])


def notes(**annotations):
    return spec(template={"metadata": {"annotations": annotations}})


def size(amount):
    return spec(resources={"requests": {"storage": amount}})


def workload(kind, **more):
    labels = {"app": kind.lower(), "version": "1"}
    template = patched(
        main()["spec"]["template"], {"metadata": {"labels": labels}, **spec(nodeSelector={"no": "node"})}
    )
    return make(kind, **spec(selector={"matchLabels": labels}, template=template, **more))


def job(*patches):
    """No kubelet serves its node, so it never finishes."""
    made = patched(make("Job", **main()), pod(restartPolicy="Never", nodeName="nowhere"))
    for patch in patches:
        made = patched(made, patch)
    return made


def claim(**fields):
    return patched(make("PersistentVolumeClaim", **spec(accessModes=["ReadWriteOnce"], **fields)), size("2Gi"))


def service(**fields):
    return make("Service", **spec(ports=[{"port": 80}], **fields))


def binding(kind):
    return make(kind, roleRef={"kind": "ClusterRole", "name": "first"})


def volume(**fields):
    made = spec(capacity={"storage": "1Gi"}, accessModes=["ReadWriteOnce"], storageClassName="unused", **fields)
    return make("PersistentVolume", **patched(made, spec(csi={"driver": "disks.example.com", "volumeHandle": "a"})))


def devices(**exactly):
    return spec(devices={"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", **exactly}}]})


def ranges(*numbers):
    """Of the family that the test cluster gives no Service."""
    return spec(cidrs=[f"fd00:{number}::/120" for number in numbers])


def on_node(name):
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [name]}]}
    return {"nodeSelectorTerms": [term]}


def policy(code):
    rule = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [code]}}
    return spec(podFailurePolicy={"rules": [rule, {"action": "Ignore", "onPodConditions": [DISRUPTED]}]})


DISRUPTED = {"type": "DisruptionTarget", "status": "True"}
UNVERSIONED = spec(selector={"matchLabels": {"version": None}})
IDLE = spec(parallelism=0, completions=2)
INDEXED = patched(IDLE, spec(completionMode="Indexed"))
SUSPENDED = spec(suspend=True)
A, B = {"name": "A", "value": "1"}, {"name": "B", "value": "2"}
BARE_POD = patched(make("Pod", **main(env=[A])["spec"]["template"]), spec(nodeSelector={"no": "node"}))
TAINTS, GATES = [{"key": key, "operator": "Exists"} for key in "ab"], [{"name": "gate"}]
LIMITED = patched(BARE_POD, spec(activeDeadlineSeconds=900, tolerations=TAINTS[:1], schedulingGates=GATES))
GPU, GPUS = make("ResourceClaim", **devices()), make("ResourceClaimTemplate", spec=devices())
COUNT = "spec.devices.requests[gpu].exactly.count"
MAIN, SIZE = "spec.template.spec.containers[main]", "spec.resources.requests.storage"
STAMP = "spec.template.metadata.annotations.rendered"
TERSE = job(
    IDLE,
    main(
        ports=[{"containerPort": 53}],
        env=[{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}, {"name": "EMPTY"}],
        readinessProbe={"httpGet": {"port": 53}},
        resources={"requests": {"cpu": 0.5, "memory": "1Gi"}},
        volumeMounts=[{"name": "conf", "mountPath": "/conf"}],
    ),
    pod(volumes=[{"name": "conf", "configMap": {"name": "conf"}}, {"name": "tmp", "emptyDir": {}}]),
)
SPELT_OUT = patched(
    main(
        ports=[{"containerPort": 53, "protocol": "TCP"}],
        env=[
            {"name": "POD", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}},
            {"name": "EMPTY", "value": ""},
        ],
        readinessProbe={"httpGet": {"port": 53, "path": "/"}, "periodSeconds": 10, "initialDelaySeconds": 0},
        resources={"requests": {"cpu": "500m", "memory": "1024Mi"}, "limits": {}},
        volumeMounts=[{"name": "conf", "mountPath": "/conf", "readOnly": False}],
        imagePullPolicy="IfNotPresent",
        args=[],
    ),
    pod(
        volumes=[{"name": "conf", "configMap": {"name": "conf", "defaultMode": 420}}, {"name": "tmp", "emptyDir": {}}],
        dnsPolicy="ClusterFirst",
        securityContext={},
        hostNetwork=False,
        tolerations=[],
    ),
)
BY_HAND = spec(manualSelector=True, selector={"matchLabels": {"a": "1"}}, template={"metadata": {"labels": {"a": "1"}}})
STANDARD, UNBOUND = claim(storageClassName="standard"), claim(storageClassName="missing")
SOURCE = {"kind": "PersistentVolumeClaim", "name": "first"}
ANNOTATED = patched(claim(), {"metadata": {"annotations": {CLASS_ANNOTATION: "missing"}}})
QUICK = claim(storageClassName="standard", volumeAttributesClassName="quick")
HEADLESS = service(clusterIP="None")
BALANCER = service(type="LoadBalancer", loadBalancerClass="example.com/first", externalTrafficPolicy="Local")
ALIAS = spec(type="ExternalName", externalName="example.com")
SEALED = make("ConfigMap", immutable=True, data={"a": "1", "b": ""}, binaryData={"c": "YQ=="})
SECRET = make("Secret", immutable=True, data={"a": "b2xkLXBhc3N3b3Jk", "b": "YQ=="})
PLAIN_SECRET = make("Secret", immutable=True, stringData={"a": "old-password", "b": "a"})
CLASS = make("StorageClass", provisioner="disks.example.com", parameters={"type": "ssd", "zone": "a"})
ATTRIBUTES = make("VolumeAttributesClass", driverName="disks.example.com", parameters={"iops": "1"})
DRIVER, PRIORITY = make("CSIDriver", **spec(attachRequired=True)), make("PriorityClass", value=5)
VERSION = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
CRD = make(
    "CustomResourceDefinition",
    **spec(scope="Namespaced", names={"plural": "things", "kind": "Thing"}, versions=[VERSION]),
)

CASES = [
    Case("deployment-selector", workload("Deployment", replicas=0), UNVERSIONED, "spec.selector", kubectl=True),
    Case("deployment-image", workload("Deployment", replicas=0), main(image="main:2")),
    Case("daemon-set-selector", workload("DaemonSet"), UNVERSIONED, "spec.selector"),
    Case("replica-set-selector", workload("ReplicaSet", replicas=0), UNVERSIONED, "spec.selector"),
    Case("pod-unchanged", BARE_POD, {}, kubectl=True),
    Case("pod-image", BARE_POD, main(image="main:2", env=[A])["spec"]["template"], kubectl=True),
    Case("pod-variable", BARE_POD, main(env=[A, B])["spec"]["template"], "spec.containers[main].env[B]", kubectl=True),
    Case("pod-spells-out-defaults", BARE_POD, spec(restartPolicy="Always", dnsPolicy="ClusterFirst")),
    Case("pod-goes-the-open-way", LIMITED, spec(activeDeadlineSeconds=800, tolerations=TAINTS, schedulingGates=None)),
    Case("pod-deadline", LIMITED, spec(activeDeadlineSeconds=999), "spec.activeDeadlineSeconds"),
    Case("pod-toleration", LIMITED, spec(tolerations=TAINTS[1:]), "spec.tolerations", kubectl=True),
    Case("pod-gate", BARE_POD, spec(schedulingGates=GATES), "spec.schedulingGates[gate]"),
    Case("service-range", make("ServiceCIDR", **ranges(1)), ranges(2), "spec.cidrs", since=33),
    Case("device-count", GPU, devices(count=2), COUNT, since=34),
    Case("device-template-count", GPUS, {"spec": devices(count=2)}, f"spec.{COUNT}", since=34, kubectl=True),
    Case("device-template-unchanged", GPUS, {}, since=34, kubectl=True),
    Case("device-template-defaults", GPUS, {"spec": devices(count=1, allocationMode="ExactCount")}, since=34),
    Case("slice-family", make("EndpointSlice", addressType="IPv4"), {"addressType": "IPv6"}, "addressType"),
    Case(
        "quota-scopes",
        make("ResourceQuota", **spec(scopes=["BestEffort"])),
        spec(scopes=["NotBestEffort"]),
        "spec.scopes",
    ),
    Case("quota-limits", make("ResourceQuota", **spec(scopes=["Terminating"])), spec(hard={"pods": "100"})),
    Case("job-unchanged", job(), {}, kubectl=True),
    Case("job-stamped-when-rendered", job(IDLE, notes(rendered="10:00")), notes(rendered="10:05"), STAMP),
    Case("job-drops-annotation", job(IDLE, notes(rendered="1", a="1")), notes(rendered=None), STAMP, kubectl=True),
    Case("job-image", job(IDLE), main(image="main:2"), f"{MAIN}.image"),
    Case("job-drops-variable", job(IDLE, main(env=[A, B])), main(env=[A]), f"{MAIN}.env[B]", kubectl=True),
    Case("job-drops-arguments", job(IDLE, main(args=["a"])), main(), f"{MAIN}.args", kubectl=True),
    Case("job-reorders-variables", job(IDLE, main(env=[A, B])), main(env=[B, A]), f"{MAIN}.env", kubectl=True),
    Case("job-spells-out-defaults", TERSE, SPELT_OUT, kubectl=True),
    Case("job-drops-defaults", patched(TERSE, SPELT_OUT), TERSE),
    Case("job-drops-dns-default", job(IDLE, pod(dnsPolicy="ClusterFirst")), pod(dnsPolicy=None), kubectl=True),
    Case(
        "job-drops-pull-policy",
        job(IDLE, main(imagePullPolicy="Always")),
        main(),
        f"{MAIN}.imagePullPolicy",
        kubectl=True,
    ),
    Case("job-drops-account", job(IDLE, pod(serviceAccountName="a")), pod(serviceAccountName=None), kubectl=True),
    Case("job-gains-nulls", job(IDLE), pod(nodeSelector=NULL, volumes=NULL, affinity=NULL), kubectl=True),
    Case("job-gains-null-selector", job(IDLE), spec(selector=NULL), "spec.selector", kubectl=True),
    Case("job-gains-empty-context", job(IDLE), main(securityContext={}), f"{MAIN}.securityContext", kubectl=True),
    Case("job-gains-empty-affinity", job(IDLE), pod(affinity={}), "spec.template.spec.affinity", kubectl=True),
    Case("job-mutable-fields", job(IDLE), spec(backoffLimit=1, activeDeadlineSeconds=900)),
    Case("job-gains-parallelism", job(SUSPENDED), spec(parallelism=3), kubectl=True),
    Case(
        "job-selector",
        job(IDLE, BY_HAND, spec(template={"metadata": {"labels": {"b": "2"}}})),
        spec(selector={"matchLabels": {"b": "2"}}),
        "spec.selector",
    ),
    Case("job-completions", job(IDLE), spec(completions=3), "spec.completions"),
    Case("job-drops-completions", job(IDLE), spec(completions=None), "spec.completions", kubectl=True),
    Case("indexed-job-scales", job(INDEXED, SUSPENDED), spec(completions=3, parallelism=3)),
    Case("indexed-job-completions", job(INDEXED), spec(completions=3), "spec.completions"),
    Case("job-mode", job(IDLE), INDEXED, "spec.completionMode"),
    Case("job-failure-policy", job(IDLE, policy(1)), policy(2), "spec.podFailurePolicy.rules"),
    Case("job-same-failure-policy", job(IDLE, policy(1)), {}),
    Case(
        "job-per-index",
        job(INDEXED, spec(backoffLimitPerIndex=1)),
        spec(backoffLimitPerIndex=2),
        "spec.backoffLimitPerIndex",
    ),
    Case("job-manager", job(IDLE), spec(managedBy="example.com/queue"), "spec.managedBy"),
    # An older server drops the field from a new Job, and then refuses it in an update.
    Case("job-same-manager", job(IDLE, spec(managedBy="example.com/queue")), {}, since=32),
    Case(
        "job-success",
        job(INDEXED),
        spec(successPolicy={"rules": [{"succeededCount": 1}]}),
        "spec.successPolicy.rules",
        since=31,
    ),
    Case(
        "suspended-job-is-placed",
        job(SUSPENDED),
        patched(
            notes(queue="a"),
            pod(
                nodeSelector={"zone": "a"},
                tolerations=[{"operator": "Exists"}],
                affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": on_node("a")}},
            ),
        ),
    ),
    Case("suspended-job-image", job(SUSPENDED), main(image="main:2"), f"{MAIN}.image"),
    Case("running-job-is-placed", job(IDLE), pod(nodeSelector={"zone": "a"}), "spec.template.spec.nodeSelector.zone"),
    Case(
        "job-with-additions",
        job(SUSPENDED, notes(a="1")),
        {},
        meanwhile=patched(notes(added="1"), spec(suspend=False)),
        needs_record=True,
        kubectl=True,
    ),
    Case(
        "claim-unchanged", claim(), spec(volumeMode="Filesystem") | {"metadata": {"labels": {"a": "1"}}}, kubectl=True
    ),
    Case("claim-same-size", claim(), size("2048Mi")),
    Case("claim-grows", claim(), size("3Gi")),
    Case("claim-gets-another-class", STANDARD, spec(storageClassName="fixed"), "spec.storageClassName"),
    Case("claim-gains-null-class", claim(), spec(storageClassName=NULL), "spec.storageClassName", kubectl=True),
    Case("claim-gets-empty-class", claim(), spec(storageClassName=""), "spec.storageClassName"),
    Case("claim-names-default-class", claim(), spec(storageClassName="standard"), only_live=True),
    Case(
        "claim-drops-class",
        STANDARD,
        spec(storageClassName=None),
        "spec.storageClassName",
        needs_record=True,
        kubectl=True,
    ),
    Case(
        "claim-class-annotation",
        ANNOTATED,
        {"metadata": {"annotations": {CLASS_ANNOTATION: "other"}}},
        f"metadata.annotations.{CLASS_ANNOTATION}",
    ),
    Case(
        "claim-moves-class-to-spec",
        ANNOTATED,
        {"metadata": {"annotations": None}, **spec(storageClassName="missing")},
    ),
    Case("claim-access", UNBOUND, spec(accessModes=["ReadWriteMany"]), "spec.accessModes"),
    Case("claim-mode", UNBOUND, spec(volumeMode="Block"), "spec.volumeMode"),
    Case("claim-volume", claim(), spec(volumeName="other"), "spec.volumeName"),
    Case("claim-empty-volume", claim(), spec(volumeName=""), "spec.volumeName", kubectl=True),
    Case("unbound-claim-names-volume", UNBOUND, spec(volumeName="other"), only_live=True),
    Case("claim-selector", UNBOUND, spec(selector={"matchLabels": {"a": "1"}}), "spec.selector"),
    Case(
        "claim-source",
        patched(UNBOUND, spec(dataSource=SOURCE)),
        spec(dataSource={"name": "b"}),
        "spec.dataSource.name",
    ),
    Case(
        "claim-source-ref",
        patched(UNBOUND, spec(dataSourceRef=SOURCE)),
        spec(dataSourceRef={"name": "b"}),
        "spec.dataSourceRef.name",
    ),
    Case("claim-drops-source", patched(UNBOUND, spec(dataSource=SOURCE)), spec(dataSource=None), kubectl=True),
    Case("claim-limit", UNBOUND, spec(resources={"limits": {"storage": "9Gi"}}), "spec.resources.limits.storage"),
    Case("claim-shrinks", claim(), size("1Gi"), SIZE, "shrink"),
    Case("claim-has-grown", claim(), {}, SIZE, meanwhile=size("5Gi"), only_live=True, kubectl=True),
    Case(
        "claim-recovers",
        patched(claim(), {"metadata": {"annotations": {"stand-in/resize": "Resizing"}}}),
        size("3Gi"),
        meanwhile=size("200Ti"),
        since=32,
    ),
    Case("unbound-claim-grows", UNBOUND, size("3Gi"), SIZE, "grow-unbound", only_live=True),
    Case("fixed-claim-grows", claim(storageClassName="fixed"), size("3Gi"), SIZE, "grow", only_live=True),
    Case("claim-gains-attributes", STANDARD, spec(volumeAttributesClassName="quick")),
    Case(
        "unbound-claim-gains-attributes",
        UNBOUND,
        spec(volumeAttributesClassName="quick"),
        "spec.volumeAttributesClassName",
        only_live=True,
        since=34,
    ),
    Case(
        "claim-clears-attributes",
        QUICK,
        spec(volumeAttributesClassName=None),
        "spec.volumeAttributesClassName",
        status={"currentVolumeAttributesClassName": "quick"},
        since=34,
    ),
    Case("service-empty-address", service(), spec(clusterIP="", type="NodePort"), kubectl=True),
    Case("service-becomes-headless", service(), spec(clusterIP="None"), "spec.clusterIP", kubectl=True),
    Case("service-gets-address", HEADLESS, spec(clusterIP="10.96.0.9"), "spec.clusterIP"),
    Case("service-drops-none", HEADLESS, spec(clusterIP=None), kubectl=True),
    Case("headless-becomes-balancer", HEADLESS, spec(clusterIP=None, type="LoadBalancer"), "spec.type", kubectl=True),
    Case("headless-becomes-node-port", HEADLESS, spec(clusterIP=None, type="NodePort"), "spec.type", kubectl=True),
    Case("headless-keeps-none-on-a-node-port", HEADLESS, spec(type="NodePort"), "spec.type"),
    Case("service-addresses", service(), spec(clusterIPs=["10.96.0.9"]), "spec.clusterIPs"),
    Case("service-family", service(), spec(ipFamilies=["IPv6"]), "spec.ipFamilies"),
    Case("service-names-family", service(), spec(ipFamilies=["IPv4"], ipFamilyPolicy="PreferDualStack")),
    Case("service-becomes-alias", HEADLESS, spec(**ALIAS["spec"], clusterIP=None)),
    Case("alias-becomes-headless", patched(service(), ALIAS), spec(type=None, externalName=None, clusterIP="None")),
    Case("balancer-class", BALANCER, spec(loadBalancerClass="example.com/second"), "spec.loadBalancerClass"),
    Case(
        "balancer-drops-class",
        BALANCER,
        spec(loadBalancerClass=None),
        "spec.loadBalancerClass",
        needs_record=True,
        kubectl=True,
    ),
    Case("service-becomes-balancer", service(), {"spec": BALANCER["spec"]}),
    Case("balancer-health-port", BALANCER, spec(healthCheckNodePort=30001), "spec.healthCheckNodePort"),
    Case("balancer-unchanged", BALANCER, {}),
    Case("binding-role", binding("RoleBinding"), {"roleRef": {"kind": "Role"}}, "roleRef.kind"),
    Case("binding-group", binding("RoleBinding"), {"roleRef": {"apiGroup": "rbac.authorization.k8s.io"}}),
    Case("cluster-binding-role", binding("ClusterRoleBinding"), {"roleRef": {"name": "second"}}, "roleRef.name"),
    Case("config-map-data", SEALED, {"data": {"a": "2"}}, "data.a"),
    Case("config-map-drops-key", SEALED, {"data": {"b": None}}, "data.b", kubectl=True),
    Case("config-map-binary", SEALED, {"binaryData": {"c": "Yg=="}}, "binaryData.c"),
    Case("config-map-unsealed", SEALED, {"immutable": None}, "immutable", kubectl=True),
    Case("config-map-label", SEALED, {"metadata": {"labels": {"a": "1"}}}),
    Case("config-map-is-sealed", make("ConfigMap", data={"a": "1"}), {"immutable": True, "data": {"a": "2"}}),
    Case("secret-type", make("Secret"), {"type": "example.com/token"}, "type"),
    Case("secret-names-type", make("Secret", data={"a": "YQ=="}), {"type": "Opaque", "data": {"a": "Yg=="}}),
    Case("secret-unsealed", SECRET, {"immutable": False}, "immutable"),
    Case("secret-data", PLAIN_SECRET, {"stringData": {"a": "new-password"}}, "data.a", kubectl=True),
    Case("secret-drops-key", SECRET, {"data": {"a": None}}, "data.a", kubectl=True),
    Case("secret-drops-plain-key", PLAIN_SECRET, {"stringData": {"a": None}}, kubectl=True),
    Case("secret-same-in-plain", SECRET, {"data": {"a": None}, "stringData": {"a": "old-password"}}, kubectl=True),
    Case("class-provisioner", CLASS, {"provisioner": "other.example.com"}, "provisioner"),
    Case("class-drops-parameter", CLASS, {"parameters": {"zone": None}}, "parameters.zone", kubectl=True),
    Case("class-reclaim", CLASS, {"reclaimPolicy": "Retain"}, "reclaimPolicy"),
    Case("class-binding", CLASS, {"volumeBindingMode": "WaitForFirstConsumer"}, "volumeBindingMode"),
    Case("class-expands", CLASS, {"allowVolumeExpansion": True, "reclaimPolicy": "Delete", "mountOptions": ["ro"]}),
    Case("volume-source", volume(), spec(csi={"volumeHandle": "b"}), "spec.csi.volumeHandle"),
    Case("volume-mode", volume(), spec(volumeMode="Block"), "spec.volumeMode"),
    Case(
        "volume-moves",
        volume(nodeAffinity={"required": on_node("a")}),
        spec(nodeAffinity={"required": on_node("b")}),
        "spec.nodeAffinity.required.nodeSelectorTerms",
    ),
    Case(
        "volume-mutable-fields",
        volume(),
        spec(
            capacity={"storage": "2Gi"},
            nodeAffinity={"required": on_node("a")},
            csi={"controllerExpandSecretRef": {"name": "a", "namespace": "a"}},
        ),
    ),
    Case("attributes-driver", ATTRIBUTES, {"driverName": "other.example.com"}, "driverName", since=34),
    Case("attributes-parameters", ATTRIBUTES, {"parameters": {"iops": "2"}}, "parameters.iops", since=34),
    Case("driver-attach", DRIVER, spec(attachRequired=False), "spec.attachRequired"),
    Case("driver-modes", DRIVER, spec(volumeLifecycleModes=["Ephemeral"]), "spec.volumeLifecycleModes"),
    Case("driver-pod-info", DRIVER, spec(podInfoOnMount=True, attachRequired=None)),
    Case("priority-value", PRIORITY, {"value": 6}, "value"),
    Case("priority-preemption", PRIORITY, {"preemptionPolicy": "Never"}, "preemptionPolicy"),
    Case("priority-description", PRIORITY, {"description": "low", "preemptionPolicy": "PreemptLowerPriority"}),
    Case(
        "ingress-controller",
        make("IngressClass", **spec(controller="a.io/a")),
        spec(controller="a.io/b"),
        "spec.controller",
    ),
    Case("runtime-handler", make("RuntimeClass", handler="a"), {"handler": "b"}, "handler"),
    Case("crd-scope", CRD, spec(scope="Cluster"), "spec.scope"),
    Case("crd-kind", CRD, spec(names={"kind": "Item"}), "spec.names.kind"),
]

# What becomes of these depends on the tool, so they have no verdict of their own.
NULL_CASES = [
    Case("class-stays-null", patched(claim(), spec(storageClassName=NULL)), {}),
    Case("class-becomes-null", STANDARD, spec(storageClassName=NULL)),
    Case("class-is-named", patched(claim(), spec(storageClassName=NULL)), spec(storageClassName="standard")),
    Case("volume", patched(claim(), spec(volumeName=NULL)), {}),
    Case("source", patched(UNBOUND, spec(dataSource=SOURCE, dataSourceRef=NULL)), {}),
    Case("address", patched(service(), spec(clusterIP=NULL, clusterIPs=NULL, ipFamilies=NULL)), {}),
    Case("selector", job(IDLE, spec(selector=NULL)), {}),
    Case("labels", job(IDLE, spec(template={"metadata": {"labels": NULL}})), {}),
    Case("annotations", job(IDLE, spec(template={"metadata": {"annotations": NULL}})), {}),
    Case("completions", job(SUSPENDED, spec(completions=NULL)), {}),
    Case("volumes", patched(BARE_POD, spec(volumes=NULL)), {}),
    Case("restored", patched(BARE_POD, spec(tolerations=NULL, serviceAccountName=NULL, priority=NULL)), {}),
]
