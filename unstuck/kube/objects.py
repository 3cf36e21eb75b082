"""Reading and editing Kubernetes objects as raw JSON."""

import hashlib
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

Json = dict[str, Any]
REQUEST_SECONDS = 60  # the longest that the API server works on one request
TEMPLATE = ("spec", "template")  # a workload's pod template
TEMPLATE_LABELS = (*TEMPLATE, "metadata", "labels")

_sorted_encoder = msgspec.json.Encoder(order="sorted")


# These three run hundreds of times for each review and each listed page, so each walks the path itself.
def dig(value: Any, *path: str) -> Any:
    """The value at a path, or None where the path ends early."""
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value


def text_at(value: Any, *path: str) -> str:
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value if type(value) is str else ""


def map_at(value: Any, *path: str) -> Json:
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value if type(value) is dict else {}


def maps_at(value: Any, *path: str) -> list[Json]:
    found = dig(value, *path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def is_name(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", text) is not None


def name_of(obj: Json) -> str:
    return text_at(obj, "metadata", "name")


def namespace_of(obj: Json) -> str:
    return text_at(obj, "metadata", "namespace")


def uid_of(obj: Json | None) -> str:
    return text_at(obj, "metadata", "uid")


def version_of(obj: Json) -> str:
    return text_at(obj, "metadata", "resourceVersion")


def labels_of(obj: Json | None) -> Json:
    return map_at(obj, "metadata", "labels")


def annotations_of(obj: Json | None) -> Json:
    return map_at(obj, "metadata", "annotations")


def owners_of(obj: Json) -> list[Json]:
    return maps_at(obj, "metadata", "ownerReferences")


def controller_of(obj: Json) -> Json | None:
    return next((owner for owner in owners_of(obj) if owner.get("controller")), None)


def is_deleting(obj: Json) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def finalizers_of(obj: Json | None) -> list[str]:
    return dig(obj, "metadata", "finalizers") or []


def is_observed(obj: Json) -> bool:
    """Whether its controller has seen its newest spec."""
    return bool(dig(obj, "status", "observedGeneration") == dig(obj, "metadata", "generation"))


def has_finished(pod: Json) -> bool:
    return text_at(pod, "status", "phase") in ("Succeeded", "Failed")


def container_statuses(pod: Json) -> list[Json]:
    """Those of its init containers come first."""
    return [*maps_at(pod, "status", "initContainerStatuses"), *maps_at(pod, "status", "containerStatuses")]


def claims_named_by(pod: Json) -> list[str]:
    names = (text_at(volume, "persistentVolumeClaim", "claimName") for volume in maps_at(pod, "spec", "volumes"))
    return list(filter(None, names))


def condition_of(obj: Json, kind: str) -> Json:
    return next((found for found in maps_at(obj, "status", "conditions") if found.get("type") == kind), {})


def is_unschedulable(pod: Json) -> bool:
    return condition_of(pod, "PodScheduled").get("status") == "False"


def with_value(obj: Json, path: tuple[str, ...], value: Any) -> Json:
    """A copy with one value set, or removed if it is None. What lies off the path is shared, not copied."""
    head, rest = path[0], path[1:]
    if value is None and head not in obj:
        return obj
    new = with_value(map_at(obj, head), rest, value) if rest else value
    return {key: item for key, item in obj.items() if key != head} if new is None else {**obj, head: new}


def with_annotation(obj: Json, key: str, value: str | None) -> Json:
    return with_value(obj, ("metadata", "annotations", key), value)


def contains(obj: Any, patch: Any) -> bool:
    """Whether a JSON merge patch would leave the object as it is."""
    if isinstance(patch, dict):
        return all(contains(dig(obj, key), value) for key, value in patch.items())
    return bool(obj == patch)


def union(one: Any, other: Any) -> Any:
    """Mappings are merged at every depth, and lists joined. Elsewhere the second wins."""
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: union(one.get(key), other.get(key)) for key in {**one, **other}}
    if isinstance(one, list) and isinstance(other, list):
        return one + other
    return one if other is None else other


def pruned(value: Any) -> Any:
    """Without the keys that hold null, an empty mapping or an empty list, at any depth."""
    if isinstance(value, dict):
        kept = {}
        for key, item in value.items():
            if isinstance(item, (dict, list)):
                item = pruned(item) or None
            if item is not None:
                kept[key] = item
        return kept
    return [pruned(item) for item in value] if isinstance(value, list) else value


def canonical(value: Any) -> str:
    return _sorted_encoder.encode(value).decode()


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:32]


def parse_time(value: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(value)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None


def created_at(obj: Json | None) -> float:
    return parse_time(dig(obj, "metadata", "creationTimestamp")) or 0


def last_seen(event: Json) -> tuple[float, str]:
    """To sort Events by. The time may be in whole seconds, and a name goes on with a finer one."""
    times = text_at(event, "series", "lastObservedTime"), event.get("lastTimestamp"), event.get("eventTime")
    return max(parse_time(one) or 0 for one in times), name_of(event)


def format_time(moment: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


@lru_cache(maxsize=512)
def _millis(text: str) -> int:
    """The usual size of a volume does not wait a quarter of a second for Kubernetes' client to be imported."""
    if usual := re.fullmatch(r"([0-9]{1,9})(|Ki|Mi|Gi|Ti)", text):
        return 1000 * int(usual[1]) << 10 * ("", "Ki", "Mi", "Gi", "Ti").index(usual[2])
    from kubernetes.utils import parse_quantity

    try:
        number = parse_quantity(text) * 1000
        # Without the bound, "1e999999" would be expanded into a million digits.
        if abs(number) < 10**30:
            return int(number.to_integral_value("ROUND_CEILING"))
    except ArithmeticError:
        pass
    raise ValueError("not a quantity")


def quantity(value: Any) -> int:
    """A quantity in thousandths, the precision that the API server rounds resources to. Raises ValueError."""
    text = str(value or 0).strip()
    if len(text) > 64:
        raise ValueError("not a quantity")
    return _millis(text)


def byte_count(value: Any) -> int:
    return -(-quantity(value) // 1000)
