"""A StatefulSet's immutable fields, in the form in which Kubernetes compares them, and the names that it derives.

The API server compares meanings, not text: `1Gi` equals `1024Mi`, and a missing field equals its default or an empty
one. If we saw a difference where it sees none, we would recreate a set for an update that is legal.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from unstuck.kube.objects import (
    Json,
    dig,
    digest,
    is_observed,
    map_at,
    maps_at,
    name_of,
    pruned,
    quantity,
    text_at,
)

HISTORY_LIMIT = "revisionHistoryLimit"
CLAIM_TEMPLATES = "volumeClaimTemplates"
FROZEN = ("selector", "serviceName", "podManagementPolicy", HISTORY_LIMIT, CLAIM_TEMPLATES)
WHEN_DELETED = ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
REVISION_LABEL = "controller-revision-hash"
_FORMS: dict[str, Callable[[Any], Any]] = {
    "selector": lambda selector: pruned(selector or {}),
    "serviceName": lambda name: name or "",
    "podManagementPolicy": lambda policy: policy or "OrderedReady",
    HISTORY_LIMIT: lambda limit: 10 if limit is None else limit,
    CLAIM_TEMPLATES: lambda templates: [_claim_template(template) for template in templates or ()],
}
_NUMBERED = re.compile(r"(.+)-([0-9]+)")


def frozen_fields(statefulset: Json, keys: Iterable[str] = FROZEN) -> Json:
    """With defaults filled in, empty values dropped and quantities as numbers, so that equal means legal.

    `previous` stores a digest of this: a change to its form needs a new format version.
    """
    spec = statefulset["spec"]
    return {key: _FORMS[key](spec.get(key)) for key in keys}


def fingerprint(statefulset: Json) -> str:
    """Leaves out the history limit, which needs no acceptance and changes freely on newer clusters."""
    return digest({**frozen_fields(statefulset), HISTORY_LIMIT: None})


def _claim_template(template: Json) -> Json:
    spec = {"volumeMode": "Filesystem", **pruned(template.get("spec") or {})}
    for amounts in spec.get("resources", {}).values():
        for name in amounts if isinstance(amounts, dict) else ():
            amounts[name] = quantity(amounts[name])
    metadata = {key: value for key, value in template["metadata"].items() if value}
    for key in ("labels", "annotations"):
        if key in metadata and None in metadata[key].values():
            metadata[key] = {name: value or "" for name, value in metadata[key].items()}
    return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending", **pruned(map_at(template, "status"))}}


def claim_templates(statefulset: Json) -> list[Json]:
    return maps_at(statefulset, "spec", CLAIM_TEMPLATES)


def templates_by_name(statefulset: Json) -> dict[str, Json]:
    return {name_of(template): template for template in claim_templates(statefulset)}


def split_ordinal(name: str) -> tuple[str, int] | None:
    found = _NUMBERED.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def ordinal_in(prefix: str, name: str) -> int | None:
    """The n of a name that is `<prefix>-<n>`."""
    parts = split_ordinal(name)
    return parts[1] if parts and parts[0] == prefix else None


def ordinals(statefulset: Json) -> range:
    start, replicas = dig(statefulset, "spec", "ordinals", "start") or 0, dig(statefulset, "spec", "replicas")
    return range(start, start + (1 if replicas is None else replicas))


def deletes_claims(statefulset: Json) -> bool:
    return text_at(statefulset, *WHEN_DELETED) == "Delete"


def partition(statefulset: Json) -> int:
    return dig(statefulset, "spec", "updateStrategy", "rollingUpdate", "partition") or 0


def is_parallel(statefulset: Json) -> bool:
    return text_at(statefulset, "spec", "podManagementPolicy") == "Parallel"


def strategy(statefulset: Json) -> str:
    return text_at(statefulset, "spec", "updateStrategy", "type") or "RollingUpdate"


def is_on_delete(statefulset: Json) -> bool:
    return strategy(statefulset) == "OnDelete"


def rolls_every_pod(statefulset: Json) -> bool:
    return not is_on_delete(statefulset) and not partition(statefulset)


def has_ready_pods(statefulset: Json) -> bool:
    return bool(dig(statefulset, "status", "readyReplicas"))


def is_rolled_out(statefulset: Json) -> bool:
    status, replicas = map_at(statefulset, "status"), len(ordinals(statefulset))
    return (
        is_observed(statefulset)
        and status.get("availableReplicas", 0) >= replicas
        and (status.get("updatedReplicas", 0) >= replicas or not rolls_every_pod(statefulset))
    )


def is_from_template(statefulset: Json, claim: str) -> bool:
    return any(ordinal_in(f"{one}-{name_of(statefulset)}", claim) is not None for one in templates_by_name(statefulset))
