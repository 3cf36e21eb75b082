"""A set's pods, and when it is safe for them that the set is recreated.

The StatefulSet controller has two habits that matter here. It tries to add a new claim to a running pod, which the API
server refuses, and it then stalls at that pod: it creates and rolls none above it, so a pod that is missing then cannot
return. And under `Parallel` it starts a roll at the highest pod, without looking whether a lower one is down.
"""

import time

from unstuck.changes.steps import Waiting
from unstuck.kube import selectors
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    annotations_of,
    condition_of,
    controller_of,
    dig,
    is_deleting,
    labels_of,
    map_at,
    maps_at,
    name_of,
    namespace_of,
    parse_time,
    text_at,
    uid_of,
)
from unstuck.kube.resources import POD, REVISION, Resource
from unstuck.kube.statefulset import REVISION_LABEL, is_on_delete, is_parallel, ordinal_in, ordinals, templates_by_name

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


def wait_until_owned(live: Json, pods: Pods) -> None:
    """A pod that the controller is still adopting could end up owned by a set that is gone, and be deleted."""
    for pod in pods.values():
        owner = controller_of(pod)
        foreign = owner and (owner["kind"], owner["name"]) != ("StatefulSet", name_of(live))
        if not foreign and not is_deleting(pod) and (owner or {}).get("uid") != uid_of(live):
            raise Waiting(f"the set has not adopted the pod {name_of(pod)} yet")


def _will_stall(live: Json, wanted: Json) -> bool:
    """Whether the new set asks for a claim that the pods lack. Its controller then stops at the lowest of them."""
    return bool(templates_by_name(wanted).keys() - templates_by_name(live).keys())


def is_rolling(live: Json, pods: Pods) -> bool:
    stalled = any(lacks_claims(pod, live) for ordinal, pod in pods.items() if ordinal in ordinals(live))
    return bool(outdated_of(live, pods)) and not stalled and not is_on_delete(live)


def _is_expected_soon(pod: Json | None) -> bool:
    if not pod or is_deleting(pod):
        return True
    return time.time() < (parse_time(dig(pod, "metadata", "creationTimestamp")) or 0) + _STARTING_SECONDS


def is_starting(pod: Json | None) -> bool:
    """Whether a pod that is not available is merely new, as opposed to one that was ready and has failed."""
    if not pod or is_deleting(pod) or not _is_expected_soon(pod):
        return False
    ready, started = condition_of(pod, "Ready"), parse_time(dig(pod, "status", "startTime")) or 0
    # The kubelet sets both times when it first reports the pod, to the second.
    return ready.get("status") != "False" or (parse_time(ready.get("lastTransitionTime")) or 0) <= started + 1


def wait_until_at_rest(live: Json, wanted: Json, pods: Pods) -> None:
    """Before a claim is added, wait for any roll or scale-up to end. A stalled controller would not finish it."""
    down = down_of(live, pods)
    # Waiting brings no pod if one is stuck, and a set with none up may need the change to start at all.
    if not _will_stall(live, wanted) or len(down) == len(ordinals(live)):
        return
    if not all(_is_expected_soon(pods.get(ordinal)) for ordinal in down):
        return
    stops_at = min((n for n, pod in pods.items() if lacks_claims(pod, live)), default=ordinals(live).stop)
    for ordinal in (ordinal for ordinal in down if ordinal <= stops_at):
        if ordinal not in pods or is_deleting(pods[ordinal]):
            state = "is being replaced" if ordinal in pods else "has not been created yet"
            raise Waiting(f"the pod {name_of(live)}-{ordinal} {state}")
    if is_rolling(live, pods):
        raise Waiting("the set is rolling its pods, and one that is down when the claim is added could not return")


def end_of(live: Json, pods: Pods) -> int:
    """Only a pod below this ordinal can count as lost. A set with no pod up has lost none that is missing now."""
    span = ordinals(live)
    if len(down_of(live, pods)) < len(span):
        return span.stop
    return max((n + 1 for n, pod in pods.items() if n in span and not is_deleting(pod)), default=span.start)


async def _revisions_of(kube: Kube, live: Json, template: Json) -> set[str]:
    query = selected_by(live, REVISION)
    same = await kube.select(query, lambda one: dig(one, "data", *TEMPLATE) == {**template, "$patch": "replace"})
    return set(map(name_of, same))


async def wait_for_turn(kube: Kube, live: Json, wanted: Json, pods: Pods) -> None:
    """Under `Parallel`, the new set starts its roll at the highest pod without regard to the lower ones."""
    rolls = dig(wanted, *TEMPLATE) != dig(live, *TEMPLATE) and not is_on_delete(wanted)
    if not is_parallel(wanted) or not rolls or _will_stall(live, wanted):
        return
    # While the old set is still rolling, it could take a lower pod down at any moment after this look.
    if is_rolling(live, pods):
        raise Waiting("the set is rolling its pods, and under Parallel the new set would start a second roll")
    down = down_of(live, pods)
    if not down or down == [ordinals(live)[-1]]:
        return
    # After a rollback, the pods that are up are already as asked, and only the new set can mend the others.
    fitting = await _revisions_of(kube, live, map_at(wanted, *TEMPLATE))
    if any(labels_of(pods[n]).get(REVISION_LABEL) not in fitting for n in ordinals(live) if n not in down):
        raise Waiting(f"the pod {name_of(live)}-{down[0]} is down, and the new set would take another one down")
