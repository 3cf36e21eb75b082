"""When a field of the table is frozen, for the fields that are not always so, and which part of it is."""

from typing import Any

from unstuck.frozen.update import CHOSEN, SIZE, Update
from unstuck.kube.claims import CLASS_ANNOTATION
from unstuck.kube.objects import Json, annotations_of, condition_of, dig, quantity, with_value

_SCHEDULING = (
    *(("metadata", field) for field in ("labels", "annotations")),
    *(("spec", field) for field in ("nodeSelector", "tolerations", "schedulingGates")),
    ("spec", "affinity", "nodeAffinity"),
)
_MAY_CHANGE_ON_A_POD = ("activeDeadlineSeconds", "tolerations", "schedulingGates", "serviceAccount")
_RESTORED_BY_ADMISSION = ("priority", "preemptionPolicy")
_ALWAYS_TOLERATED = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")  # admission puts these back
_NOT_A_VOLUME_SOURCE = (
    *("accessModes", "capacity", "claimRef", "mountOptions", "nodeAffinity", "persistentVolumeReclaimPolicy"),
    *("storageClassName", "volumeAttributesClassName", "volumeMode"),
)


def marked_immutable(update: Update) -> bool:
    return update.old.get("immutable") is True


def _is_at_rest(update: Update) -> bool:
    """Whether a Job is suspended and has never started. From 1.36 on it may have, once all its pods have stopped."""
    job = update.old
    has_stopped = update.minor >= 36 and condition_of(job, "Suspended").get("status") == "True"
    is_idle = (has_stopped or not dig(job, "status", "startTime")) and not dig(job, "status", "active")
    return bool(dig(job, "spec", "suspend")) and is_idle


def _without(spec: Json, field: str) -> Json:
    """A pod's spec in which no container has this field."""
    lists = spec.keys() & {"containers", "initContainers"}
    return spec | {key: [with_value(container, (field,), None) for container in spec[key]] for key in lists}


def frozen_part_of_template(update: Update, template: Json) -> Json:
    """A Job that is at rest may still be told where to run, and from 1.36 on with which resources."""
    template = with_value(template, ("spec", "serviceAccount"), None)  # it repeats serviceAccountName
    if not _is_at_rest(update):
        return template
    if update.minor >= 36:
        template = template | {"spec": _without(template["spec"], "resources")}
    for path in _SCHEDULING:
        template = with_value(template, path, None)
    for path in (("metadata",), ("spec", "affinity")):
        template = with_value(template, path, dig(template, *path) or None)
    return template


def frozen_part_of_pod(update: Update, spec: Json) -> Json:
    """The images may change. So may a few other fields in one direction, and those have rows of their own."""
    kept = {key: dig(update.old, "spec", key) for key in _RESTORED_BY_ADMISSION}
    kept |= {key: value for key, value in spec.items() if key not in _MAY_CHANGE_ON_A_POD}
    return _without(kept, "image")


def deadline_is_put_off(update: Update) -> bool:
    old, new = update.both("spec", "activeDeadlineSeconds")
    return new is None or bool(new > old)


def own_tolerations(update: Update, tolerations: list[Json]) -> list[Json]:
    """How long a taint is tolerated may change."""
    own = (one for one in tolerations if one.get("key") not in _ALWAYS_TOLERATED)
    return [with_value(one, ("tolerationSeconds",), None) for one in own]


def loses_a_toleration(update: Update) -> bool:
    old, new = (own_tolerations(update, one or []) for one in update.both("spec", "tolerations"))
    return any(one not in new for one in old)


def gains_a_scheduling_gate(update: Update) -> bool:
    old, new = (gates or [] for gates in update.both("spec", "schedulingGates"))
    return any(gate not in old for gate in new)


def not_scaled_with_parallelism(update: Update) -> bool:
    spec = update.new["spec"]
    return bool(spec["completionMode"] != "Indexed" or spec.get("completions") != spec.get("parallelism"))


def has_a_class(update: Update) -> bool:
    """A claim without a class may be given one, once."""
    old, new = update.both("spec", "storageClassName")
    return old is not None or annotations_of(update.old).get(CLASS_ANNOTATION, new) != new


def class_not_moved_to_the_spec(update: Update) -> bool:
    old, new = update.both("spec", "storageClassName")
    before, after = update.both("metadata", "annotations", CLASS_ANNOTATION)
    return not (old is None and after is None and new == before)


def shrinks(update: Update) -> bool:
    """From 1.32 on, a request that the volume has not grown to yet may be lowered, but not to its capacity."""
    capacity = dig(update.old, "status", "capacity", "storage")
    recovers = update.minor >= 32 and capacity and quantity(dig(update.new, *SIZE)) > quantity(capacity)
    return update.growth() < 0 and not recovers


def grows_while_unbound(update: Update) -> bool:
    return update.growth() > 0 and not update.is_bound()


def grows_in_a_fixed_class(update: Update) -> bool:
    return update.growth() > 0 and update.is_bound() and not update.class_expands


def attributes_class_is_held(update: Update) -> bool:
    """It changes only on a bound claim. From 1.34 on it may be cleared, as long as the volume has not taken one on."""
    if not update.is_bound():
        return True
    in_effect = not update.from_a_cluster or dig(update.old, "status", "currentVolumeAttributesClassName")
    return not dig(update.new, "spec", "volumeAttributesClassName") and bool(in_effect or update.minor < 34)


def keeps_its_address(update: Update) -> bool:
    return "ExternalName" not in update.both("spec", "type")


def asks_for_another_address(update: Update) -> bool:
    """If the manifest leaves the address out, the server keeps the old one, even if that is None."""
    return keeps_its_address(update) and bool(dig(update.new, "spec", "clusterIP"))


def exposes_a_headless_service(update: Update) -> bool:
    """These types need an address, and a headless Service never gets one."""
    old, new = update.both("spec", "clusterIP")
    return old == (new or old) == "None" and update.new["spec"]["type"] in ("NodePort", "LoadBalancer")


def _differ_where_both_have_one(update: Update, field: str) -> bool:
    """A Service may gain or lose a second IP family."""
    old, new = update.both("spec", field)
    return keeps_its_address(update) and any(one != other for one, other in zip(old or (), new or (), strict=False))


def replaces_an_address(update: Update) -> bool:
    """A change that clusterIP shows too is named there."""
    old, new = update.both("spec", "clusterIP")
    return old == new and _differ_where_both_have_one(update, "clusterIPs")


def replaces_a_family(update: Update) -> bool:
    addresses = update.both("spec", "clusterIP")
    if not (frozen := "None" not in addresses and _differ_where_both_have_one(update, "ipFamilies")):
        return False
    if addresses[0] == CHOSEN and dig(update.old, "spec", "ipFamilies") == ["IPv4"]:
        update.assumed.append("the Service has an IPv4 address")
    return frozen


def replaces_a_range(update: Update) -> bool:
    """A ServiceCIDR may gain a range of the second IP family."""
    old, new = update.both("spec", "cidrs")
    return bool(old != new[:1])


def stays_a_load_balancer(update: Update) -> bool:
    return update.both("spec", "type") == ("LoadBalancer",) * 2


def asks_for_another_health_port(update: Update) -> bool:
    local = update.both("spec", "externalTrafficPolicy") == ("Local",) * 2
    return stays_a_load_balancer(update) and local and bool(dig(update.new, "spec", "healthCheckNodePort"))


def volume_source(update: Update, spec: Json) -> Any:
    if not dig(update.old, "spec", "csi", "controllerExpandSecretRef"):
        spec = with_value(spec, ("csi", "controllerExpandSecretRef"), None)  # it may be added
    return {key: value for key, value in spec.items() if key not in _NOT_A_VOLUME_SOURCE}
