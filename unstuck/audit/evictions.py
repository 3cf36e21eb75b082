"""Which pods their PodDisruptionBudgets keep from being evicted, why, and what would let them go.

The rules are those of the API server. To ask it instead, even in a dry run, would need the right to evict.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

from unstuck.audit.down_pods import GOING, SLOW_START_SECONDS, UNSCHEDULABLE, Down, Member, members
from unstuck.audit.findings import Lister, read_one
from unstuck.config.settings import MINUTE
from unstuck.kube import selectors, topology
from unstuck.kube.claims import is_block, volume_of
from unstuck.kube.objects import (
    Json,
    condition_of,
    controller_of,
    created_at,
    dig,
    has_finished,
    is_deleting,
    is_observed,
    labels_of,
    map_at,
    maps_at,
    name_of,
    namespace_of,
    parse_time,
    text_at,
    version_of,
)
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, NODE, VOLUME
from unstuck.text import command, count, excerpt, kubectl, kubectl_patch, some_of

_MOST_TO_TRACE = 20  # Pending pods of one budget, each of which takes a few requests
_ALLOWED = "DisruptionAllowed"  # a budget's condition


@dataclass(frozen=True)
class Obstacle:
    namespace: str
    name: str  # of the budget, or of the pod that does not go
    reason: str
    evidence: str
    remedy: str
    since: float
    not_before: float = 0  # until then the drain may just be slow


async def refused(read: Lister, node: Json, pods: list[Json]) -> list[Obstacle]:
    """The pods are those of one namespace on this Node."""
    guarded = [
        pod
        for pod in pods
        if not (is_deleting(pod) or has_finished(pod) or text_at(pod, "status", "phase") == "Pending")
    ]
    budgets = {name_of(one): one for one in await read(DISRUPTION_BUDGET, namespace_of(pods[0]))} if guarded else {}
    under: defaultdict[tuple[str, ...], list[Json]] = defaultdict(list)
    for pod in guarded:
        under[tuple(name for name, budget in budgets.items() if _covers(budget, pod))].append(pod)
    found = []
    for names, covered in under.items():
        if names[1:]:
            found.append(_several([budgets[name] for name in names], covered))
        elif names and (kept := [pod for pod in covered if _refuses(budgets[names[0]], pod)]):
            found.append(await _Refusal(read, node, budgets[names[0]], kept).explained())
    return found


async def _nodes_within(read: Lister, terms: topology.Terms) -> set[str]:
    def cut(node: Json) -> str:
        return name_of(node) if topology.allow(terms, node) else ""

    by_labels = topology.as_selectors([{"matchExpressions": maps_at(term, "matchExpressions")} for term in terms])
    return {name for one in by_labels for name in await read(NODE, labels=selectors.as_text(one), cut=cut)}


def _covers(budget: Json, pod: Json) -> bool:
    selector = dig(budget, "spec", "selector")
    return selector is not None and selectors.selects(selector, labels_of(pod))


def _refuses(budget: Json, pod: Json) -> bool:
    has_enough = _count(budget, "currentHealthy") >= _count(budget, "desiredHealthy") > 0
    if Down.of(pod) and (has_enough or dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"):
        return False
    # One that its controller has yet to see refuses too, but only for a moment.
    return bool(_failure(budget)) or (is_observed(budget) and not _count(budget, "disruptionsAllowed"))


def _count(budget: Json, what: str) -> int:
    return int(dig(budget, "status", what) or 0)


def _failure(budget: Json) -> str:
    said = condition_of(budget, _ALLOWED)
    return text_at(said, "message") if said.get("reason") == "SyncFailed" else ""


def _kept(pods: list[Json]) -> str:
    return f"{some_of(sorted(map(name_of, pods)))} in namespace {namespace_of(pods[0])} cannot be evicted"


def _several(budgets: list[Json], pods: list[Json]) -> Obstacle:
    namespace, names = namespace_of(pods[0]), list(map(name_of, budgets))
    narrowest = min(
        budgets, key=lambda one: (_count(one, "expectedPods"), _count(one, "currentHealthy"), -created_at(one))
    )
    evidence = f"{_kept(pods)}: Kubernetes evicts no pod that several PodDisruptionBudgets select ({some_of(names)})"
    delete = kubectl(namespace, "delete", "pdb", name_of(narrowest))
    remedy = f"narrow their selectors until one is left for each pod, or delete the one that is not needed: {delete}"
    return Obstacle(namespace, ",".join(names), "several-budgets", evidence, remedy, max(map(created_at, budgets)))


@dataclass(frozen=True)
class _Refusal:
    read: Lister
    node: Json
    budget: Json
    pods: list[Json]

    async def explained(self) -> Obstacle:
        budget = self.budget
        needs, has, expected = (_count(budget, one) for one in ("desiredHealthy", "currentHealthy", "expectedPods"))
        if down := next(filter(None, map(Down.of, self.pods)), None):
            unready = replace(self, pods=list(filter(Down.of, self.pods)))
            remedy = f"let pods go that are not ready: {self._patch(unhealthyPodEvictionPolicy='AlwaysAllow')}"
            return unready._found(
                "unready-pod", f"keeps a pod that is not ready, though {down.cause}", remedy, down.since
            )
        running = await members(self.read, budget)
        # Only a plain `minAvailable` works for pods whose controller has no scale, or that have none.
        let_one_go = f"let one go: {self._patch(minAvailable=max(len(running) - 1, 0), maxUnavailable=None)}"
        ready = [pod for pod in running if not pod.down]
        # Of several budgets on a pod, only one counts again when the pod changes. The others stay as they were.
        if len(ready) - len(map_at(budget, "status", "disruptedPods")) > has and not _failure(budget):
            touch = ("annotate", "--overwrite", "pdb", name_of(budget), f"counted-at-version={version_of(budget)}")
            remedy = f"any edit makes its controller count again: {kubectl(namespace_of(budget), *touch)}"
            found = self._found(
                "stale-budget",
                f"counts {count(has, 'ready pod')} of {len(ready)}",
                remedy,
                max(pod.changed for pod in ready),
            )
            return replace(found, not_before=found.since + MINUTE)
        if _failure(budget) or not expected:
            why = excerpt(_failure(budget)) or "no controller with a scale owns them"
            return self._found(
                "never-allows", f"cannot count its pods ({why}), so it never allows an eviction", let_one_go
            )
        if needs >= expected:
            remedy = f"add replicas or, if the application can do without a pod for a while, {let_one_go}"
            return self._found(
                "never-allows",
                f"needs {count(needs, 'ready pod')} of {expected}, so it never allows an eviction",
                remedy,
            )
        return await self._for_want_of_others(running, f"needs {count(needs, 'ready pod')}, and has {has}")

    async def _for_want_of_others(self, running: list[Member], state: str) -> Obstacle:
        namespace = namespace_of(self.budget)
        others = [(pod, pod.down) for pod in running if pod.down]
        others.sort(key=lambda one: (not one[1].cannot_start, one[1].reason == GOING))
        for pod, down in others[:_MOST_TO_TRACE]:
            if down.reason == UNSCHEDULABLE and (tied := await self._tied_here(pod)):
                why = f"{state}; {pod.name} is Pending, tied to this Node by the claim {some_of(list(tied))}"
                return self._found("tied-to-node", why, self._to_leave(pod, tied), down.since)
        if others:
            pod, down = others[0]
            look = f"mend that pod: {kubectl(namespace, 'describe', 'pod', pod.name)}"
            found = self._found("replica-down", f"{state}; {pod.name} is down, as {down.cause}", look, down.since)
            if down.cannot_start:
                return found
        else:
            look = f"see why: {kubectl(namespace, 'get', 'events', '--field-selector=reason=FailedCreate')}"
            found = self._found("replica-down", f"{state}; the other pods do not exist", look)
        return replace(found, not_before=found.since + SLOW_START_SECONDS)

    async def _tied_here(self, pod: Member) -> dict[str, Json]:
        """Its volumes that no other Node reaches, by the names of their claims."""
        tied = {}
        for name in pod.claims:
            claim = await read_one(self.read, CLAIM, namespace_of(self.budget), name)
            volume = await read_one(self.read, VOLUME, "", volume_of(claim))
            terms = topology.of_volume(volume)
            if (
                terms
                and topology.allow(terms, self.node)
                and await _nodes_within(self.read, terms) == {name_of(self.node)}
            ):
                tied[name] = volume
        return tied

    def _to_leave(self, pod: Member, tied: dict[str, Json]) -> str:
        node = name_of(self.node)
        if not topology.is_ready(self.node) or any(map(is_block, tied.values())):
            return f"its data cannot be copied, so it can only start here: {kubectl('', 'uncordon', node)}"
        is_replica = pod.stateful_set and all(claim.endswith(f"-{pod.name}") for claim in tied)
        what = pod.stateful_set if is_replica else f"pvc/{next(iter(tied))}"
        move = command("unstuck", "move", "-n", namespace_of(self.budget), what, "--off-node", node)
        return f"take its data elsewhere: {move}"

    def _patch(self, **spec: object) -> str:
        return kubectl_patch(namespace_of(self.budget), "pdb", name_of(self.budget), {"spec": spec})

    def _found(self, reason: str, why: str, remedy: str, since: float = 0) -> Obstacle:
        budget, name = self.budget, name_of(self.budget)
        evidence = f"{_kept(self.pods)}: the PodDisruptionBudget {name} {why}"
        if owner := controller_of(budget):
            evidence += (
                f". That budget belongs to {excerpt(owner['kind'])} {excerpt(owner['name'])}, which may undo an edit"
            )
        # A drain that goes on pod by pod turns this condition again and again.
        refusing = parse_time(condition_of(budget, _ALLOWED).get("lastTransitionTime")) or created_at(budget)
        return Obstacle(namespace_of(budget), name, reason, evidence, remedy, max(refusing, since))
