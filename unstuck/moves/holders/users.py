"""The pods that name a plain claim, and whether they may be stopped."""

from collections.abc import Collection, Sequence

from unstuck.errors import Waiting
from unstuck.kube import selectors
from unstuck.kube.claims import claims_used_by
from unstuck.kube.client import Kube, KubeError, Query, unless
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    condition_of,
    dig,
    has_finished,
    is_deleting,
    labels_of,
    map_at,
    name_of,
    namespace_of,
    owners_of,
    text_at,
)
from unstuck.kube.resources import CRON_JOB, DEPLOYMENT, DISRUPTION_BUDGET, POD, STATEFUL_SET, Ref
from unstuck.moves.holders import held_pods
from unstuck.text import count, kubectl

_TEMPLATES = {DEPLOYMENT: TEMPLATE, STATEFUL_SET: TEMPLATE, CRON_JOB: ("spec", "jobTemplate", *TEMPLATE)}


async def of(kube: Kube, namespace: str, claims: Collection[str]) -> list[Json]:
    """Those that say most about the next pod come first: the oldest that runs, and the finished ones last."""
    pods = await kube.select(Query(POD, namespace), lambda pod: claims_used_by(pod).intersection(claims))

    def rank(pod: Json) -> tuple[object, ...]:
        is_running = text_at(pod, "status", "phase") == "Running"
        created = text_at(pod, "metadata", "creationTimestamp")
        return has_finished(pod), not node_of(pod), is_deleting(pod), not is_running, created, name_of(pod)

    return sorted(pods, key=rank)


async def templates(kube: Kube, namespace: str) -> list[Json]:
    """The pod templates that name any claim, for workloads that have no pod just now."""
    found = []
    for resource, path in _TEMPLATES.items():
        with unless(403):
            found += [map_at(one, *path) for one in await kube.select(Query(resource, namespace))]
    return list(filter(claims_used_by, found))


def node_of(pod: Json) -> str:
    return text_at(pod, "spec", "nodeName")


def may_write(pod: Json) -> bool:
    return bool(node_of(pod)) and not has_finished(pod)


def is_ready(pod: Json) -> bool:
    return condition_of(pod, "Ready").get("status") == "True" and not is_deleting(pod)


def runs_to_its_end(pod: Json) -> bool:
    """As a Job's does."""
    return text_at(pod, "spec", "restartPolicy") in ("Never", "OnFailure")


def why_irreplaceable(pod: Json) -> str | None:
    if not may_write(pod) or is_deleting(pod) or runs_to_its_end(pod) or owners_of(pod):
        return None
    delete = kubectl(namespace_of(pod), "delete", "pod", name_of(pod))
    return f"nothing would create the pod {name_of(pod)} again, so it is not evicted. Stop it yourself: {delete}"


def wait_until_replaceable(pods: Sequence[Json]) -> None:
    for pod in pods:
        if why := why_irreplaceable(pod):
            raise Waiting(why, blocked=True)
        if runs_to_its_end(pod):
            raise Waiting(f"the pod {name_of(pod)} runs to completion, and is never interrupted", advancing=True)


async def wait_for_budgets(kube: Kube, namespace: str, pods: Sequence[Json]) -> None:
    """None comes back before all have stopped, so a budget must allow for all of them at once."""
    budgets = []
    with unless(403):
        budgets = await kube.select(Query(DISRUPTION_BUDGET, namespace)) if pods[1:] else []
    for budget in budgets:
        selector, allowed = dig(budget, "spec", "selector"), dig(budget, "status", "disruptionsAllowed") or 0
        counted = [
            pod
            for pod in pods
            if selector is not None and is_ready(pod) and selectors.selects(selector, labels_of(pod))
        ]
        if len(counted) > allowed:
            needed = f"{count(len(counted), 'pod')} must stop together"
            raise Waiting(f"{needed}, and the disruption budget {name_of(budget)} allows {allowed}")
    await evict(kube, pods, dry_run=True)


async def evict(kube: Kube, pods: Sequence[Json], *, dry_run: bool = False) -> None:
    for pod in pods:
        try:
            await kube.evict(Ref.to(POD, pod, unchanged=False), dry_run=dry_run)
        except KubeError as error:
            if error.status == 429:
                raise Waiting(held_pods.why_not_evicted(name_of(pod), error)) from None
            if error.status not in (404, 409):  # it has gone, or has been replaced
                raise Waiting(f"the pod {name_of(pod)} cannot be evicted: {error}", blocked=True) from None
