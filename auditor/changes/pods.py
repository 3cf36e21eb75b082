"""A set's pods: waiting for their adoption, and replacing them, never two at once."""

import time

from auditor.changes.journal import Waiting, Work
from unstuck_core import selectors
from unstuck_core.kube.client import Kube, Query, unless
from unstuck_core.kube.resources import POD, REVISION, Ref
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
from unstuck_core.sets import statefulset
from unstuck_core.sets.statefulset import TEMPLATE, ordinal_in, ordinals, templates_by_name
from unstuck_core.text import kubectl

Pods = dict[int, Json]  # by ordinal
_REVISION_LABEL = "controller-revision-hash"
_OUTDATED = "outdated-by-kube-unstuck"
_STARTING_SECONDS = 10 * 60


async def of(kube: Kube, live: Json) -> Pods:
    query = Query(POD, namespace_of(live), selectors.as_text(map_at(live, "spec", "selector")))
    found = await kube.select(query, lambda pod: ordinal_in(name_of(live), name_of(pod)) is not None)
    return dict(sorted(((int(name_of(pod).rpartition("-")[2]), pod) for pod in found), key=lambda pair: pair[0]))


def _is_available(pod: Json | None, live: Json) -> bool:
    ready = condition_of(pod, "Ready") if pod and not is_deleting(pod) else {}
    settling = dig(live, "spec", "minReadySeconds")
    return ready.get("status") == "True" and not (
        settling and time.time() < (parse_time(ready.get("lastTransitionTime")) or 0) + settling
    )


def _down(live: Json, pods: Pods) -> list[int]:
    return [ordinal for ordinal in ordinals(live) if not _is_available(pods.get(ordinal), live)]


def _outdated(live: Json, pods: Pods) -> list[Json]:
    current = text_at(live, "status", "updateRevision")
    return [pod for n, pod in pods.items() if n in ordinals(live) and labels_of(pod).get(_REVISION_LABEL) != current]


def _being_replaced(name: str) -> Waiting:
    return Waiting(f"the pod {name} is being replaced")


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
    return any(_lacks_claims(pod, live) for ordinal, pod in pods.items() if ordinal in ordinals(live))


def _is_on_its_way(pod: Json | None) -> bool:
    if not pod or is_deleting(pod):
        return True
    return time.time() < (parse_time(dig(pod, "metadata", "creationTimestamp")) or 0) + _STARTING_SECONDS


def wait_for_scale_up(live: Json, wanted: Json, pods: Pods) -> None:
    """Once old pods wedge the controller it makes no new one, and a missing pod would look like a lost one."""
    down = _down(live, pods)
    missing = [ordinal for ordinal in down if ordinal not in pods]
    if not missing or not _will_wedge(live, wanted):
        return
    # Waiting brings no pod if the controller is wedged already, or if the set may need the change to start at all.
    if _is_wedged(live, pods) or down[0] == ordinals(live)[0]:
        return
    if all(_is_on_its_way(pods.get(ordinal)) for ordinal in down):
        raise Waiting(f"the pod {name_of(live)}-{missing[0]} has not been created yet")


async def _revisions_of(kube: Kube, live: Json, template: Json) -> set[str]:
    query = Query(REVISION, namespace_of(live), selectors.as_text(map_at(live, "spec", "selector")))
    same = await kube.select(query, lambda one: dig(one, "data", *TEMPLATE) == {**template, "$patch": "replace"})
    return set(map(name_of, same))


async def wait_for_turn(kube: Kube, live: Json, wanted: Json, pods: Pods) -> None:
    """Under `Parallel`, the new set starts its roll at the highest pod without regard to the lower ones."""
    rolls = dig(wanted, *TEMPLATE) != dig(live, *TEMPLATE)
    if dig(wanted, "spec", "podManagementPolicy") != "Parallel" or not rolls or _will_wedge(live, wanted):
        return
    # While the old set is still rolling, it could take a lower pod down at any moment after this look.
    if _outdated(live, pods) and not _is_wedged(live, pods):
        raise Waiting("the set is rolling its pods, and under Parallel the new set would start a second roll")
    down = _down(live, pods)
    if not down or down == [ordinals(live)[-1]]:
        return
    # After a rollback, the pods that are up are already as asked, and only the new set can mend the others.
    fitting = await _revisions_of(kube, live, map_at(wanted, *TEMPLATE))
    if any(labels_of(pods[n]).get(_REVISION_LABEL) not in fitting for n in ordinals(live) if n not in down):
        raise Waiting(f"the pod {name_of(live)}-{down[0]} is down, and the new set would take another one down")


async def replace(kube: Kube, live: Json, work: Work) -> None:
    """Take one step. Returns when every pod is as the set asks, and available."""
    pods = {ordinal: pod for ordinal, pod in (await of(kube, live)).items() if ordinal in ordinals(live)}
    current = text_at(live, "status", "updateRevision")
    lacking = [ordinal for ordinal, pod in pods.items() if _lacks_claims(pod, live)]
    misfits = [pod for pod in pods.values() if _keeps_old_fields(pod, live, work)]
    outdated = _outdated(live, pods)
    if not statefulset.rolls_every_pod(live):
        if lacking or misfits:
            raise Waiting("pods must still be replaced, but spec.updateStrategy no longer lets them roll", blocked=True)
        return

    for pod in _dead_ends(work, pods, [*outdated, *misfits]):
        # Only once: the controller may bring it back at an older revision, and it must then be given time to start.
        if (attempt := f"{name_of(pod)}@{current}") not in work.cleared:
            await _delete(kube, pod)
            work.cleared.append(attempt)
            raise _being_replaced(name_of(pod))
    if lacking:
        await _replace_lowest(kube, live, work, pods, lacking)
    down = _down(live, pods)
    # One at a time, and with no other pod down: under `Parallel` the controller looks only at the pods above it.
    ripe = [pod for ordinal, pod in pods.items() if pod in misfits and set(down) <= {ordinal}]
    if ripe and not outdated:
        # The revision covers only the pod template. With another hash on the pod, the controller rolls it itself.
        with unless(404):
            await kube.patch(Ref.to(POD, ripe[-1]), {"metadata": {"labels": {_REVISION_LABEL: _OUTDATED}}})
        raise _being_replaced(name_of(ripe[-1]))
    if down:
        raise _not_available(live, pods, down[0])
    if outdated or misfits:
        raise Waiting("the controller is rolling the pods")


def _claims_mounted(pod: Json) -> dict[str, str]:
    return {
        volume["name"]: text_at(volume, "persistentVolumeClaim", "claimName")
        for volume in maps_at(pod, "spec", "volumes")
    }


def _lacks_claims(pod: Json, live: Json) -> bool:
    mounted = _claims_mounted(pod)
    return any(mounted.get(template) != f"{template}-{name_of(pod)}" for template in templates_by_name(live))


def _keeps_old_fields(pod: Json, live: Json, work: Work) -> bool:
    mounted, asked = _claims_mounted(pod), _claims_mounted(map_at(live, *TEMPLATE))
    dropped = set(work.dropped) - templates_by_name(live).keys()
    return text_at(pod, "spec", "subdomain") != text_at(live, "spec", "serviceName") or any(
        mounted.get(template) == f"{template}-{name_of(pod)}" != asked.get(template) for template in dropped
    )


def _dead_ends(work: Work, pods: Pods, stale: list[Json]) -> list[Json]:
    """Pods that are down because of a change of ours, and that `OrderedReady` would wait for forever."""
    if any(map(is_deleting, pods.values())):
        return []
    remade = any(todo.wrong_classes for todo in work.claims.values())
    never_started = [
        pod for pod in pods.values() if remade and uid_of(pod) in work.old_pods and not dig(pod, "spec", "nodeName")
    ]
    ours = [
        pod for pod in stale if uid_of(pod) not in work.old_pods and condition_of(pod, "Ready").get("status") != "True"
    ]
    return [*never_started, *ours]


async def _delete(kube: Kube, pod: Json) -> None:
    with unless(404):
        await kube.delete(Ref.to(POD, pod))


async def _replace_lowest(kube: Kube, live: Json, work: Work, pods: Pods, lacking: list[int]) -> None:
    """The controller fails at the lowest pod that lacks a claim, and does nothing for any pod above it."""
    target, down = lacking[0], _down(live, pods)
    if down and down[0] < target:
        raise _not_available(live, pods, down[0])
    if is_deleting(pods[target]):
        raise _being_replaced(name_of(pods[target]))
    higher = [ordinal for ordinal in down if ordinal > target and (ordinal in pods or ordinal < work.end_ordinal)]
    if higher and target not in down:
        state = (
            "is not available"
            if higher[0] in pods
            else "is lost, and cannot return until the pods below it are replaced"
        )
        go_on = kubectl(namespace_of(live), "delete", "pod", name_of(pods[target]), "--wait=false")
        raise Waiting(
            f"the pod {name_of(live)}-{higher[0]} {state}. Replacing {name_of(pods[target])} now would leave "
            f"two pods down. If the application can bear that, go on with: {go_on}",
            blocked=True,
        )
    await _delete(kube, pods[target])
    raise _being_replaced(name_of(pods[target]))


def _not_available(live: Json, pods: Pods, ordinal: int) -> Waiting:
    name, pod = f"{name_of(live)}-{ordinal}", pods.get(ordinal)
    if not pod or is_deleting(pod):
        return _being_replaced(name)
    if pod in _outdated(live, pods) and dig(live, "spec", "podManagementPolicy") != "Parallel":
        go_on = kubectl(namespace_of(live), "delete", "pod", name, "--wait=false")
        return Waiting(
            f"the pod {name} is not available, and Kubernetes replaces it only once it is ready. "
            f"If it stays so, go on with: {go_on}"
        )
    look = kubectl(namespace_of(live), "describe", "pod", name)
    return Waiting(f"the pod {name} is not available. If it stays so, mend the manifest or roll it back. See: {look}")
