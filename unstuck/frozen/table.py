"""The one table of kinds, their frozen fields and the remedies.

tests/plan/test_frozen_fields.py holds every row against a real API server, and docs/plan.md repeats the table.
In a remedy, {delete} stands for the command that deletes the object.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from unstuck.frozen import conditions as when
from unstuck.frozen.shapes import POD_TEMPLATE, RESOURCES, SELECTOR, TEXTS
from unstuck.frozen.update import Update
from unstuck.kube import resources, selectors
from unstuck.kube.claims import CLASS_ANNOTATION
from unstuck.kube.resources import Resource

RBAC = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class FrozenField:
    change: str  # its name in the output
    field: str
    shape: Any = str
    when: Callable[[Update], bool] = lambda _: True  # asked only if the field differs
    part: Callable[[Update, Any], Any] = lambda _, value: value  # what of the value is compared
    once_set: bool = False  # it may be given a value while it has none
    since: int = 0  # before this minor version, a server drops the field unless a feature gate is on
    secret: bool = False
    remedy: str = ""  # if that of the kind does not fit

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.field.split(".", 2 if self.field.startswith("metadata.") else -1))


@dataclass(frozen=True)
class FrozenKind:
    resource: Resource
    fields: tuple[FrozenField, ...]
    remedy: str = ""
    required: tuple[str, ...] = ()  # a manifest without one of these is only a patch
    also_reads: Any = None  # the shape of the other fields that are looked at


def _cluster_wide(api_version: str, kind: str) -> Resource:
    return Resource(api_version, kind, kind.lower() + ("es" if kind.endswith("s") else "s"), namespaced=False)


def _workload(resource: Resource) -> FrozenKind:
    return FrozenKind(
        resource,
        (_SELECTOR,),
        f"Keep the old selector. Or give the {resource.kind} a new name, and delete the old one when the new one can "
        "take over: {delete}",
        ("spec.selector", "spec.template"),
        {"spec": {"template": POD_TEMPLATE}},
    )


def _binding(resource: Resource) -> FrozenKind:
    return FrozenKind(
        resource,
        (FrozenField("role", "roleRef", TEXTS),),
        "Give the binding a new name, so that its subjects are never without rights, and then delete the old one: "
        "{delete}",
        ("roleRef",),
    )


def _devices(kind: str) -> FrozenKind:
    return FrozenKind(
        Resource("resource.k8s.io/v1", kind, f"{kind.lower()}s"),
        (FrozenField("spec", "spec", dict),),
        _NEW_NAME.format(kind=kind, users="pod templates"),
        ("spec",),
    )


def _content(change: str, field: str, *, secret: bool = False) -> FrozenField:
    return FrozenField(change, field, TEXTS, when.marked_immutable, secret=secret)


_SELECTOR = FrozenField("selector", "spec.selector", SELECTOR, part=lambda _, value: selectors.as_text(value) or None)
_IMMUTABLE = FrozenField("immutable", "immutable", bool, when.marked_immutable)
_SIZE = "spec.resources.requests.storage"
_COPY = "make a claim under a new name and copy the data into it."
_NEW_NAME = "Keep the old value, or give the {kind} a new name and use that name in the {users}."

_KINDS = (
    *map(_workload, (resources.DEPLOYMENT, resources.DAEMON_SET, resources.REPLICA_SET)),
    FrozenKind(
        resources.JOB,
        (
            FrozenField("template", "spec.template", POD_TEMPLATE, part=when.frozen_part_of_template),
            _SELECTOR,
            FrozenField("completions", "spec.completions", int, when.not_scaled_with_parallelism),
            FrozenField("completion-mode", "spec.completionMode"),
            FrozenField("pod-failure-policy", "spec.podFailurePolicy", dict),
            FrozenField("backoff-limit-per-index", "spec.backoffLimitPerIndex", int),
            FrozenField("managed-by", "spec.managedBy"),
            FrozenField("success-policy", "spec.successPolicy", dict, since=31),
        ),
        "Give the Job a new name. Or delete it once it has finished, and the next apply runs it again: {delete}",
        ("spec.template.spec.containers",),
        {"spec": {"parallelism": int, "suspend": bool, "manualSelector": bool}},
    ),
    FrozenKind(
        resources.POD,
        (
            FrozenField("pod-spec", "spec", POD_TEMPLATE["spec"], part=when.frozen_part_of_pod),
            FrozenField("deadline", "spec.activeDeadlineSeconds", int, when.deadline_is_put_off, once_set=True),
            FrozenField("tolerations", "spec.tolerations", [dict], when.loses_a_toleration, when.own_tolerations),
            FrozenField("scheduling-gates", "spec.schedulingGates", [TEXTS], when.gains_a_scheduling_gate),
        ),
        "Give the Pod a new name, and delete the old one when nothing in it is needed any more: {delete}",
        ("spec.containers",),
    ),
    FrozenKind(
        resources.CLAIM,
        (
            FrozenField("storage-class", "spec.storageClassName", str, when.has_a_class),
            FrozenField(
                "storage-class", f"metadata.annotations.{CLASS_ANNOTATION}", str, when.class_not_moved_to_the_spec
            ),
            FrozenField("access-modes", "spec.accessModes", [str]),
            FrozenField("volume-mode", "spec.volumeMode"),
            FrozenField("volume-name", "spec.volumeName", once_set=True),
            FrozenField("selector", "spec.selector", SELECTOR, part=_SELECTOR.part),
            FrozenField("data-source", "spec.dataSource", TEXTS),
            FrozenField("data-source", "spec.dataSourceRef", TEXTS),
            FrozenField("limits", "spec.resources.limits", dict),
            FrozenField(
                "shrink",
                _SIZE,
                None,
                when.shrinks,
                remedy=f"A claim cannot shrink. Ask for the size that it has now, or {_COPY}",
            ),
            FrozenField(
                "grow-unbound",
                _SIZE,
                None,
                when.grows_while_unbound,
                remedy="Only a bound claim can grow. Keep the old size until it is bound, or give it a new name.",
            ),
            FrozenField(
                "grow",
                _SIZE,
                None,
                when.grows_in_a_fixed_class,
                remedy="The claim has no StorageClass that allows volume expansion. Set allowVolumeExpansion on its "
                f"class if the driver supports that, or keep the old size, or {_COPY}",
            ),
            FrozenField(
                "attributes-class",
                "spec.volumeAttributesClassName",
                str,
                when.attributes_class_is_held,
                since=34,
                remedy="The attributes class can change only while the claim is bound, and only to another class. "
                "Keep the old one, or name another once the claim is bound.",
            ),
        ),
        f"Keep the old value, or {_COPY}",
        ("spec.accessModes", _SIZE),
        {"spec": {"resources": RESOURCES}, "status": {"capacity": RESOURCES["requests"]}},
    ),
    FrozenKind(
        resources.SERVICE,
        (
            FrozenField("cluster-ip", "spec.clusterIP", str, when.asks_for_another_address),
            FrozenField("cluster-ip", "spec.clusterIPs", [str], when.replaces_an_address),
            FrozenField(
                "headless",
                "spec.type",
                str,
                when.exposes_a_headless_service,
                remedy="A headless Service cannot have this type. Add a Service under a new name beside it.",
            ),
            FrozenField("ip-families", "spec.ipFamilies", [str], when.replaces_a_family),
            FrozenField("load-balancer-class", "spec.loadBalancerClass", str, when.stays_a_load_balancer),
            FrozenField("health-check-port", "spec.healthCheckNodePort", int, when.asks_for_another_health_port),
        ),
        "Keep the old value, or add a Service under a new name and move the clients to it. A Service that is deleted "
        "loses its addresses and its load balancer.",
        also_reads={"spec": {"type": str, "selector": TEXTS}},
    ),
    FrozenKind(
        Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
        (FrozenField("address-type", "addressType"),),
        "Add an EndpointSlice under a new name, and then delete the old one: {delete}",
        ("addressType",),
    ),
    FrozenKind(
        _cluster_wide("networking.k8s.io/v1", "ServiceCIDR"),
        (FrozenField("ranges", "spec.cidrs", [str], when.replaces_a_range),),
        "Keep the old ranges, and add a ServiceCIDR under a new name for the new ones.",
        ("spec.cidrs",),
    ),
    _devices("ResourceClaim"),
    _devices("ResourceClaimTemplate"),
    FrozenKind(
        resources.QUOTA,
        (FrozenField("scopes", "spec.scopes", [str], part=lambda _, scopes: sorted(set(scopes))),),
        "Add a ResourceQuota under a new name, and then delete the old one: {delete}",
    ),
    _binding(Resource(f"{RBAC}/v1", "RoleBinding", "rolebindings")),
    _binding(_cluster_wide(f"{RBAC}/v1", "ClusterRoleBinding")),
    FrozenKind(
        resources.CONFIG_MAP,
        (_IMMUTABLE, _content("data", "data"), _content("data", "binaryData")),
        "The ConfigMap is marked as immutable. " + _NEW_NAME.format(kind="ConfigMap", users="pods that read it"),
    ),
    FrozenKind(
        resources.SECRET,
        (FrozenField("type", "type"), _IMMUTABLE, _content("data", "data", secret=True)),
        _NEW_NAME.format(kind="Secret", users="objects that read it"),
        also_reads={"stringData": TEXTS},
    ),
    FrozenKind(
        resources.STORAGE_CLASS,
        (
            FrozenField("provisioner", "provisioner"),
            FrozenField("parameters", "parameters", TEXTS),
            FrozenField("reclaim-policy", "reclaimPolicy"),
            FrozenField("binding-mode", "volumeBindingMode"),
        ),
        "Add a class under a new name for new claims. Or delete the class and apply again, which leaves the existing "
        "volumes as they are: {delete}",
        ("provisioner",),
        {"allowVolumeExpansion": bool},
    ),
    FrozenKind(
        resources.VOLUME,
        (
            FrozenField("volume-source", "spec", dict, part=when.volume_source),
            FrozenField("volume-mode", "spec.volumeMode"),
            FrozenField("node-affinity", "spec.nodeAffinity", dict, once_set=True),
        ),
        "Keep the old value, or add a PersistentVolume and a claim under new names and copy the data.",
        ("spec.capacity", "spec.accessModes"),
    ),
    FrozenKind(
        _cluster_wide("storage.k8s.io/v1", "VolumeAttributesClass"),
        (FrozenField("driver", "driverName"), FrozenField("parameters", "parameters", TEXTS)),
        _NEW_NAME.format(kind="class", users="claims"),
        ("driverName",),
    ),
    FrozenKind(
        _cluster_wide("storage.k8s.io/v1", "CSIDriver"),
        (
            FrozenField("attach-required", "spec.attachRequired", bool),
            FrozenField("lifecycle-modes", "spec.volumeLifecycleModes", [str]),
        ),
        "Keep the old value. Or delete the CSIDriver while none of its volumes is being attached or mounted, and apply "
        "again at once: {delete}",
    ),
    FrozenKind(
        _cluster_wide("scheduling.k8s.io/v1", "PriorityClass"),
        (FrozenField("value", "value", int), FrozenField("preemption-policy", "preemptionPolicy")),
        _NEW_NAME.format(kind="class", users="pod templates"),
    ),
    FrozenKind(
        _cluster_wide("networking.k8s.io/v1", "IngressClass"),
        (FrozenField("controller", "spec.controller"),),
        _NEW_NAME.format(kind="class", users="Ingresses"),
        ("spec.controller",),
    ),
    FrozenKind(
        _cluster_wide("node.k8s.io/v1", "RuntimeClass"),
        (FrozenField("handler", "handler"),),
        _NEW_NAME.format(kind="class", users="pod templates"),
        ("handler",),
    ),
    FrozenKind(
        _cluster_wide("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        (FrozenField("scope", "spec.scope"), FrozenField("kind", "spec.names.kind")),
        "Keep the old value, or define the resource under another name or group and copy its objects. Deleting a "
        "CustomResourceDefinition deletes all of its objects.",
        ("spec.scope", "spec.names.kind"),
    ),
    # Nothing in a budget is frozen. It is here so that its manifests are read.
    FrozenKind(resources.DISRUPTION_BUDGET, (), also_reads={"spec": {"selector": SELECTOR}}),
)
KINDS = {kind.resource.kind: kind for kind in _KINDS}
