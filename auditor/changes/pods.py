"""A set's pods as they stand, and when it is safe for them that the set is recreated."""

import time

from auditor.changes.journal import Waiting
from unstuck_core import selectors
from unstuck_core.kube.client import Kube, Query
from unstuck_core.kube.resources import POD, REVISION, Resource
from unstuck_core.objects import (
    Json,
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
from unstuck_core.sets.statefulset import TEMPLATE, is_parallel, ordinal_in, ordinals, templates_by_name

Pods = dict[int, Json]  # by ordinal
REVISION_LABEL = "controller-revision-hash"
_STARTING_SECONDS = 10 * 60


def selected_by(live: Json, resource: Resource, *, metadata_only: bool = False) -> Query:
    labels = selectors.as_text(map_at(live, "spec", "selector"))
    return Query(resource, namespace_of(live), labels, metadata_only=metadata_only)


async def pods_of(kube: Kube, live: Json) -> Pods:
    found = await kube.select(selected_by(live, POD), lambda pod: ordinal_in(name_of(live), name_of(pod)) is not None)
    return dict(sorted(((int(name_of(pod).rpartition("-")[2]), pod) for pod in found), key=lambda pair: pair[0]))


def _is_available(pod: Json | None, live: Json) -> bool:
    ready = condition_of(pod, "Ready") if pod and not is_deleting(pod) else {}
    settling = dig(live, "spec", "minReadySeconds")
    return ready.get("status") == "True" and not (
        settling and time.time() < (parse_time(ready.get("lastTransitionTime")) or 0) + settling
    )


def down_of(live: Json, pods: Pods) -> list[int]:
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


def wait_until_owned(live: Json, pods: Pods) -> None:
    """A pod that the controller is still adopting could be handed to a set that is gone, and be collected."""
    for pod in pods.values():
        owner = controller_of(pod)
        foreign = owner and (owner["kind"], owner["name"]) != ("StatefulSet", name_of(live))
        if not foreign and not is_deleting(pod) and (owner or {}).get("uid") != uid_of(live):
            raise Waiting(f"the set has not adopted the pod {name_of(pod)} yet")


def _will_wedge(live: Json, wanted: Json) -> bool:
    """Whether the new set asks for a claim that the pods lack. Its controller then stops at the lowest of them."""
    return bool(templates_by_name(wanted).keys() - templates_by_name(live).keys())


def _is_wedged(live: Json, pods: Pods) -> bool:
    return any(lacks_claims(pod, live) for ordinal, pod in pods.items() if ordinal in ordinals(live))


def _is_on_its_way(pod: Json | None) -> bool:
    if not pod or is_deleting(pod):
        return True
    return time.time() < (parse_time(dig(pod, "metadata", "creationTimestamp")) or 0) + _STARTING_SECONDS


def wait_for_scale_up(live: Json, wanted: Json, pods: Pods) -> None:
    """Once old pods wedge the controller it makes no new one, and a missing pod would look like a lost one."""
    down = down_of(live, pods)
    missing = [ordinal for ordinal in down if ordinal not in pods]
    if not missing or not _will_wedge(live, wanted):
        return
    # Waiting brings no pod if the controller is wedged already, or if the set may need the change to start at all.
    if _is_wedged(live, pods) or down[0] == ordinals(live)[0]:
        return
    if all(_is_on_its_way(pods.get(ordinal)) for ordinal in down):
        raise Waiting(f"the pod {name_of(live)}-{missing[0]} has not been created yet")


async def _revisions_of(kube: Kube, live: Json, template: Json) -> set[str]:
    query = selected_by(live, REVISION)
    same = await kube.select(query, lambda one: dig(one, "data", *TEMPLATE) == {**template, "$patch": "replace"})
    return set(map(name_of, same))


async def wait_for_turn(kube: Kube, live: Json, wanted: Json, pods: Pods) -> None:
    """Under `Parallel`, the new set starts its roll at the highest pod without regard to the lower ones."""
    rolls = dig(wanted, *TEMPLATE) != dig(live, *TEMPLATE)
    if not is_parallel(wanted) or not rolls or _will_wedge(live, wanted):
        return
    # While the old set is still rolling, it could take a lower pod down at any moment after this look.
    if outdated_of(live, pods) and not _is_wedged(live, pods):
        raise Waiting("the set is rolling its pods, and under Parallel the new set would start a second roll")
    down = down_of(live, pods)
    if not down or down == [ordinals(live)[-1]]:
        return
    # After a rollback, the pods that are up are already as asked, and only the new set can mend the others.
    fitting = await _revisions_of(kube, live, map_at(wanted, *TEMPLATE))
    if any(labels_of(pods[n]).get(REVISION_LABEL) not in fitting for n in ordinals(live) if n not in down):
        raise Waiting(f"the pod {name_of(live)}-{down[0]} is down, and the new set would take another one down")
