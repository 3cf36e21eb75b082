"""The step `pods`: replace the pods that do not fit the new set, never two at once.

The controller rolls a pod only if the pod template has changed. A new `serviceName` or a dropped claim is not in that
template, so we give such a pod another revision label, and the controller then rolls it in its usual way. A pod that
lacks an added claim stalls the controller (see `set_pods`), so we delete those ourselves, from the lowest up. Under
`OnDelete` the controller rolls nothing, so we delete them all, and leave a pod alone that only has an older template.
"""

from unstuck.changes.statefulsets import claims, ownership
from unstuck.changes.statefulsets.journal import SetRun, Work
from unstuck.errors import Waiting
from unstuck.kube import statefulset
from unstuck.kube.client import Kube, unless
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    condition_of,
    dig,
    is_deleting,
    is_observed,
    map_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from unstuck.kube.resources import POD, Ref
from unstuck.kube.set_pods import (
    Pods,
    claims_mounted,
    down_of,
    go_on_by_deleting,
    is_starting,
    lacks_claims,
    outdated_of,
    pods_of,
)
from unstuck.kube.statefulset import REVISION_LABEL, ordinals, templates_by_name
from unstuck.text import kubectl

_OUTDATED = "outdated-by-kube-unstuck"


async def replace(run: SetRun) -> None:
    """Does the next thing that is due, and waits. Returns when every pod is as the set asks, and available."""
    kube, live, work = run.kube, run.live, run.journal.work
    await ownership.wait_until_observed(kube, live)
    await claims.delete_mistyped(kube, live, work)
    existing = await pods_of(kube, live)
    pods = {ordinal: pod for ordinal, pod in existing.items() if ordinal in ordinals(live)}
    # A pod that was scaled away is not lost when the set grows again, and one that has been seen since can be.
    seen = [ordinal + 1 for ordinal, pod in pods.items() if not is_deleting(pod)]
    if (end := max([min(work.end_ordinal, ordinals(live).stop), *seen])) != work.end_ordinal:
        work.end_ordinal = end
        await run.save()
    lacking = [ordinal for ordinal, pod in pods.items() if lacks_claims(pod, live)]
    unchanged = [pod for pod in pods.values() if _keeps_old_fields(pod, live, work)]
    outdated = outdated_of(live, pods)
    by_hand = statefulset.is_on_delete(live)
    if statefulset.partition(live):
        if lacking or unchanged:
            raise Waiting("pods must still be replaced, but spec.updateStrategy no longer lets them roll", blocked=True)
        return

    await _clear_stuck(run, pods, [*outdated, *unchanged])
    if lacking:
        await _replace_lowest(run, pods, lacking)
    down, rolling = down_of(live, pods), bool(outdated) and not by_hand
    # One at a time, and with no other pod down: under `Parallel` the controller looks only at the pods above it.
    due = [pod for ordinal, pod in pods.items() if pod in unchanged and set(down) <= {ordinal}]
    if due and by_hand:
        if not is_deleting(due[-1]):
            await _delete(kube, due[-1])
        raise _being_replaced(name_of(due[-1]))
    if due and not rolling:
        # The revision covers only the pod template. With another hash on the pod, the controller rolls it itself.
        with unless(404):
            await kube.patch(Ref.to(POD, due[-1]), {"metadata": {"labels": {REVISION_LABEL: _OUTDATED}}})
        raise _being_replaced(name_of(due[-1]))
    if down:
        raise _not_available(live, pods, down[0])
    if rolling or unchanged:
        raise Waiting("the controller is rolling the pods")
    # A scale-up could still keep such a pod, with nobody left to replace it.
    for pod in existing.values():
        if not is_deleting(pod) and (lacks_claims(pod, live) or _keeps_old_fields(pod, live, work)):
            raise Waiting(f"the pod {name_of(pod)} has not been scaled away yet")


async def stalls_the_controller(run: SetRun) -> bool:
    return any(lacks_claims(pod, run.live) for pod in (await pods_of(run.kube, run.live)).values())


async def clear_broken(run: SetRun) -> None:
    """For a rename, which restarts replicas on the new pod template too. If that is mended, they must not stay down."""
    if run.live and is_observed(run.live):
        pods = await pods_of(run.kube, run.live)
        await _clear_stuck(run, pods, outdated_of(run.live, pods))


async def _clear_stuck(run: SetRun, pods: Pods, stale: list[Json]) -> None:
    work, current = run.journal.work, text_at(run.live, "status", "updateRevision")
    for pod in _stuck_by_us(work, pods, stale):
        # Only once: the controller may bring it back at an older revision, and it must then be given time to start.
        if (attempt := f"{name_of(pod)}@{current}") not in work.cleared:
            await _delete(run.kube, pod)
            work.cleared.append(attempt)
            await run.save()
            raise _being_replaced(name_of(pod))


def _keeps_old_fields(pod: Json, live: Json, work: Work) -> bool:
    mounted, asked = claims_mounted(pod), claims_mounted(map_at(live, *TEMPLATE))
    dropped = set(work.dropped) - templates_by_name(live).keys()
    return text_at(pod, "spec", "subdomain") != text_at(live, "spec", "serviceName") or any(
        mounted.get(template) == f"{template}-{name_of(pod)}" != asked.get(template) for template in dropped
    )


def _stuck_by_us(work: Work, pods: Pods, stale: list[Json]) -> list[Json]:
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


async def _replace_lowest(run: SetRun, pods: Pods, lacking: list[int]) -> None:
    """The controller fails at the lowest pod that lacks a claim, and does nothing for any pod above it."""
    kube, live, work = run.kube, run.live, run.journal.work
    target, down = lacking[0], down_of(live, pods)
    if down and down[0] < target:
        raise _not_available(live, pods, down[0])
    if is_deleting(pods[target]):
        raise _being_replaced(name_of(pods[target]))
    higher = [ordinal for ordinal in down if ordinal > target and (ordinal in pods or ordinal < work.end_ordinal)]
    if higher and target not in down:
        if all(is_starting(pods.get(ordinal)) for ordinal in higher):
            raise Waiting(f"the pod {name_of(live)}-{higher[0]} is starting")
        state = (
            "is not available"
            if higher[0] in pods
            else f"is lost{run.attempt.refusal}, and cannot return until the pods below it are replaced"
        )
        raise Waiting(
            f"the pod {name_of(live)}-{higher[0]} {state}. Replacing {name_of(pods[target])} now would leave "
            f"two pods down. If the application can bear that, {go_on_by_deleting(pods[target])}",
            blocked=True,
        )
    if target not in down:
        await claims.wait_until_it_could_return(kube, live, target)
    await _delete(kube, pods[target])
    raise _being_replaced(name_of(pods[target]))


def _not_available(live: Json, pods: Pods, ordinal: int) -> Waiting:
    name, pod = f"{name_of(live)}-{ordinal}", pods.get(ordinal)
    if not pod or is_deleting(pod):
        return _being_replaced(name)
    look = kubectl(namespace_of(live), "describe", "pod", name)
    if statefulset.is_on_delete(live):  # such a set often has pods that a person must start, as Vault's are unsealed
        return Waiting(f"the pod {name} is not available, and no other is replaced until it is. See: {look}")
    if pod in outdated_of(live, pods) and not statefulset.is_parallel(live):
        return Waiting(
            f"the pod {name} is not available, and Kubernetes replaces it only once it is ready. "
            f"If it stays so, {go_on_by_deleting(pod)}"
        )
    return Waiting(f"the pod {name} is not available. If it stays so, mend the manifest or roll it back. See: {look}")


def _being_replaced(name: str) -> Waiting:
    return Waiting(f"the pod {name} is being replaced")
