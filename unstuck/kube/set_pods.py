"""A StatefulSet's pods: which are down, outdated or lacking a claim.

The StatefulSet controller has two habits that matter here. It tries to add a new claim to a running pod, which the API
server refuses, and it then stalls at that pod: it creates and rolls none above it, so a pod that is missing then cannot
return. And under `Parallel` it starts a roll at the highest pod, without looking whether a lower one is down.
"""

import time

from unstuck.kube import selectors
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import (
    Json,
    annotations_of,
    condition_of,
    controller_of,
    created_at,
    dig,
    is_deleting,
    labels_of,
    map_at,
    maps_at,
    name_of,
    namespace_of,
    parse_time,
    text_at,
)
from unstuck.kube.resources import POD, REVISION, Resource
from unstuck.kube.statefulset import REVISION_LABEL, is_on_delete, ordinal_in, ordinals, templates_by_name
from unstuck.text import kubectl

Pods = dict[int, Json]  # by ordinal
_STARTING_SECONDS = 10 * 60


def selected_by(live: Json, resource: Resource, *, metadata_only: bool = False) -> Query:
    labels = selectors.as_text(map_at(live, "spec", "selector"))
    return Query(resource, namespace_of(live), labels, metadata_only=metadata_only)


async def pods_of(kube: Kube, live: Json) -> Pods:
    found = await kube.select(selected_by(live, POD), lambda pod: ordinal_in(name_of(live), name_of(pod)) is not None)
    return dict(sorted(((int(name_of(pod).rpartition("-")[2]), pod) for pod in found), key=lambda pair: pair[0]))


async def parts_of(kube: Kube, live: Json, resource: Resource) -> list[Json]:
    """The metadata of the set's pods or revisions, whether it owns them or they are orphans."""

    def belongs(found: Json) -> bool:
        stem, _, suffix = name_of(found).rpartition("-")
        owner = controller_of(found) or {"name": stem}
        return stem == owner["name"] == name_of(live) and (resource is REVISION or suffix.isdecimal())

    return await kube.select(selected_by(live, resource, metadata_only=True), belongs)


def _is_available(pod: Json | None, live: Json) -> bool:
    ready = condition_of(pod, "Ready") if pod and not is_deleting(pod) else {}
    min_ready = dig(live, "spec", "minReadySeconds")
    return ready.get("status") == "True" and not (
        min_ready and time.time() < (parse_time(ready.get("lastTransitionTime")) or 0) + min_ready
    )


def down_of(live: Json, pods: Pods) -> list[int]:
    """The ordinals that have no available pod."""
    return [ordinal for ordinal in ordinals(live) if not _is_available(pods.get(ordinal), live)]


def outdated_of(live: Json, pods: Pods) -> list[Json]:
    current = text_at(live, "status", "updateRevision")
    return [pod for n, pod in pods.items() if n in ordinals(live) and labels_of(pod).get(REVISION_LABEL) != current]


def claims_mounted(pod: Json) -> dict[str, str]:
    return {
        volume["name"]: text_at(volume, "persistentVolumeClaim", "claimName")
        for volume in maps_at(pod, "spec", "volumes")
    }


def lacks_claims(pod: Json, live: Json) -> bool:
    mounted = claims_mounted(pod)
    return any(mounted.get(template) != f"{template}-{name_of(pod)}" for template in templates_by_name(live))


def claims_for(live: Json, ordinal: int) -> list[Json]:
    """As the controller creates them."""
    replica, selected = f"{name_of(live)}-{ordinal}", map_at(live, "spec", "selector", "matchLabels")
    return [
        {
            "metadata": {
                "namespace": namespace_of(live),
                "name": f"{name}-{replica}",
                "labels": labels_of(template) | selected,
                "annotations": annotations_of(template),
            },
            "spec": template["spec"],
        }
        for name, template in templates_by_name(live).items()
    ]


def is_rolling(live: Json, pods: Pods) -> bool:
    stalled = any(lacks_claims(pod, live) for ordinal, pod in pods.items() if ordinal in ordinals(live))
    return bool(outdated_of(live, pods)) and not stalled and not is_on_delete(live)


def is_expected_soon(pod: Json | None) -> bool:
    if not pod or is_deleting(pod):
        return True
    return time.time() < created_at(pod) + _STARTING_SECONDS


def is_starting(pod: Json | None) -> bool:
    """Whether a pod that is not available is merely new, as opposed to one that was ready and has failed."""
    if not pod or is_deleting(pod) or not is_expected_soon(pod):
        return False
    ready, started = condition_of(pod, "Ready"), parse_time(dig(pod, "status", "startTime")) or 0
    # The kubelet sets both times when it first reports the pod, to the second.
    return ready.get("status") != "False" or (parse_time(ready.get("lastTransitionTime")) or 0) <= started + 1


def go_on_by_deleting(pod: Json) -> str:
    return "go on with: " + kubectl(namespace_of(pod), "delete", "pod", name_of(pod), "--wait=false")
