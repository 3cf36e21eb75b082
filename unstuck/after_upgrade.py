"""Warning of what an upgrade does to Services and disruption budgets, some of which it may change as well."""

from collections.abc import Awaitable, Callable, Sequence

from unstuck.planning import Plan
from unstuck_core.decisions import side_effects
from unstuck_core.decisions.side_effects import Surroundings
from unstuck_core.kube.resources import DISRUPTION_BUDGET, SERVICE, Resource
from unstuck_core.objects import TEMPLATE_LABELS, Json, dig, name_of, namespace_of
from unstuck_core.text import excerpt

Pair = tuple[Json | None, Json]  # the old object, if there is one, and the manifest
ReadSurroundings = Callable[[str], Awaitable[Surroundings]]


async def warnings(updates: Sequence[tuple[Json, Plan]], pairs: Sequence[Pair], read: ReadSurroundings) -> list[str]:
    """`updates` holds each workload that exists already, and its plan."""
    found = []
    for namespace in dict.fromkeys(namespace_of(plan.workload) for _, plan in updates):
        here = [(old, plan) for old, plan in updates if namespace_of(plan.workload) == namespace]
        # Unless pods or their labels change, only the Services in the manifests can lose their endpoints.
        matters = any(
            plan.replaces_pods or dig(old, *TEMPLATE_LABELS) != dig(plan.workload, *TEMPLATE_LABELS)
            for old, plan in here
        )
        today = await read(namespace) if matters else Surroundings()
        found += [f"you may not list {one} in {excerpt(namespace)}, so they are not checked" for one in today.forbidden]
        around = _upgraded(today, [pair for pair in pairs if namespace_of(pair[1]) == namespace])
        for old, plan in here:
            found += side_effects.warnings(
                plan.title,
                old,
                plan.workload,
                around,
                replaces_pods=plan.replaces_pods,
                evicts=plan.decision.moves_data,
            )
    return found


def _upgraded(today: Surroundings, pairs: Sequence[Pair]) -> Surroundings:
    def of(resource: Resource) -> list[Pair]:
        return [pair for pair in pairs if pair[1]["kind"] == resource.kind]

    services = {name_of(one): one for one in (*today.services, *(new for _, new in of(SERVICE)))}
    budgets = {name_of(one): one for one in today.budgets}
    for old, new in of(DISRUPTION_BUDGET):
        same_limits = all(dig(old, "spec", key) == dig(new, "spec", key) for key in ("minAvailable", "maxUnavailable"))
        budgets[name_of(new)] = new | {"status": dig(old, "status") if same_limits else None}
    earlier = {name_of(old): old for old, _ in of(SERVICE) if old}
    return Surroundings(list(services.values()), list(budgets.values()), earlier)
