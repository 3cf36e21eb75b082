"""Warning of what an upgrade does to Services and disruption budgets, some of which it may change as well."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

from unstuck.changes.deciding import side_effects
from unstuck.changes.deciding.side_effects import Surroundings
from unstuck.kube.objects import TEMPLATE_LABELS, Json, dig, map_at, name_of, namespace_of
from unstuck.kube.resources import DISRUPTION_BUDGET, SERVICE, Resource
from unstuck.plan.label_index import LabelIndex
from unstuck.plan.planning import Plan
from unstuck.text import excerpt

Pair = tuple[Json | None, Json]  # the old object, if there is one, and the manifest
ReadSurroundings = Callable[[str], Awaitable[Surroundings]]


async def warnings(updates: Sequence[tuple[Json, Plan]], pairs: Sequence[Pair], read: ReadSurroundings) -> list[str]:
    """`updates` holds each workload that exists already, and its plan."""
    found = []
    updates_in: dict[str, list[tuple[Json, Plan]]] = defaultdict(list)
    pairs_in: dict[str, list[Pair]] = defaultdict(list)
    for old, plan in updates:
        updates_in[namespace_of(plan.workload)].append((old, plan))
    for pair in pairs:
        pairs_in[namespace_of(pair[1])].append(pair)
    for namespace, here in updates_in.items():
        # Unless pods or their labels change, only the Services in the manifests can lose their endpoints.
        matters = any(
            plan.replaces_pods or dig(old, *TEMPLATE_LABELS) != dig(plan.workload, *TEMPLATE_LABELS)
            for old, plan in here
        )
        today = await read(namespace) if matters else Surroundings()
        found += [f"you may not list {one} in {excerpt(namespace)}, so they are not checked" for one in today.forbidden]
        around = _narrowing(_upgraded(today, pairs_in[namespace]))
        for old, plan in here:
            found += side_effects.warnings(
                plan.title,
                old,
                plan.workload,
                around(old, plan.workload),
                replaces_pods=plan.replaces_pods,
                evicts=plan.decision.moves_data,
            )
    return found


def _narrowing(whole: Surroundings) -> Callable[[Json, Json], Surroundings]:
    """Gives a function that keeps only what may select the pods of an old or a new workload."""

    def selectors_of(service: Json) -> list[Json]:
        versions = service, whole.earlier_services.get(name_of(service), {})
        return [labels for labels in map(side_effects.required_labels, versions) if labels is not None]

    services = LabelIndex(whole.services, selectors_of)
    budgets = LabelIndex(whole.budgets, lambda budget: [map_at(budget, "spec", "selector", "matchLabels")])

    def around(old: Json, new: Json) -> Surroundings:
        labels = map_at(old, *TEMPLATE_LABELS), map_at(new, *TEMPLATE_LABELS)
        return Surroundings(services.candidates(*labels), budgets.candidates(*labels), whole.earlier_services)

    return around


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
