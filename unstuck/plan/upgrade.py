"""Planning a whole upgrade: each manifest is paired with its old object, live or from `--from`, and judged."""

import asyncio
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from unstuck.changes import kinds
from unstuck.changes.deciding.decision import Verdict
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.deciding.side_effects import Surroundings
from unstuck.frozen import hooks
from unstuck.frozen.table import KINDS
from unstuck.frozen.update import NEWEST_MINOR
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.installation import Installation
from unstuck.kube.objects import Json, name_of, namespace_of, text_at
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, SERVICE, STATEFUL_SET, STORAGE_CLASS, Ref, Resource
from unstuck.plan import after_upgrade, manifests, objects, planning, refusals
from unstuck.plan.after_upgrade import Pair, ReadSurroundings
from unstuck.plan.manifests import Key, Objects
from unstuck.plan.planning import Terms
from unstuck.plan.stock import InCluster, InFiles, Stock
from unstuck.plan.totals import Costs, Tally
from unstuck.text import excerpt, quoted

_READS_AT_ONCE = 16


@dataclass
class Outlook:
    warnings: list[str]
    totals: Costs
    statefulsets: list[planning.Plan] = field(default_factory=list)
    workloads: list[planning.Plan] = field(default_factory=list)  # of the other kinds that we change, if one differs
    others: list[refusals.RefusedApply] = field(default_factory=list)
    passed: int = 0  # objects of other kinds in which no frozen field changes

    @property
    def refused(self) -> int:
        plans = (*self.statefulsets, *self.workloads)
        return len(self.others) + sum(plan.decision.verdict is Verdict.REFUSE for plan in plans)


@dataclass(frozen=True)
class _Source:
    """Where the answers come from that the two objects do not give: a cluster, or the files of `--from`."""

    fact: planning.ReadFact | None
    surroundings: ReadSurroundings
    expands: refusals.Expands
    minor: int
    stock: Stock


async def offline(before: Objects, wanted: dict[Key, Json], terms: Terms, warnings: list[str]) -> Outlook:
    pairs: list[Pair] = []
    for key, new in wanted.items():
        try:
            old = manifests.twin(before, key)
        except manifests.SeveralTwins as error:
            if key[0] == STATEFUL_SET.kind:
                raise
            warnings.append(f"{key[0]} {excerpt(key[2])} is not checked: {error}")
        else:
            pairs.append((old, manifests.placed(new, namespace_of(old or {}) or "default")))

    async def expands(name: str) -> bool | None:
        found = before.get((STORAGE_CLASS.kind, "", name))
        return None if found is None else bool(found.get("allowVolumeExpansion"))

    numbered: dict[tuple[str, str], list[tuple[int, Json]]] = defaultdict(list)
    for number, ((kind, where, _), one) in enumerate(before.items()):
        numbered[kind, where].append((number, one))

    async def surroundings(namespace: str) -> Surroundings:
        def of(resource: Resource) -> list[Json]:
            return [one for _, one in sorted(numbered[resource.kind, ""] + numbered[resource.kind, namespace])]

        return Surroundings(of(SERVICE), of(DISRUPTION_BUDGET))

    source = _Source(None, surroundings, expands, NEWEST_MINOR, InFiles(before.values()))
    return await _judge(pairs, terms, source, warnings)


async def live(
    kube: Kube, installation: Installation, wanted: dict[Key, Json], terms: Terms, warnings: list[str]
) -> Outlook:
    turn = asyncio.Semaphore(_READS_AT_ONCE)
    forbidden: dict[tuple[str, str], list[str]] = {}

    async def pair(new: Json) -> Pair | None:
        ref = manifests.ref_to(new)
        try:
            async with turn:
                return await kube.get(ref), new
        except KubeError as error:
            # The list of StatefulSets in the output is always complete.
            if error.status != 403 or ref.resource == STATEFUL_SET:
                raise
            forbidden.setdefault((ref.resource.kind, ref.resource.full_name), []).append(ref.name)
            return None

    async def expands(name: str) -> bool | None:
        with unless(403):
            return bool((await kube.get(Ref(STORAGE_CLASS, "", name)) or {}).get("allowVolumeExpansion"))
        warnings.append(f"you may not get StorageClass {quoted(name)}, so it is assumed to allow volume expansion")
        return None

    placed = [manifests.placed(one, kube.credentials.namespace) for one in wanted.values()]
    pairs = [found for found in await asyncio.gather(*map(pair, placed)) if found]
    for (kind, resource), names in sorted(forbidden.items()):
        warnings.append(f"you may not get {resource}, so {kind} {excerpt(', '.join(sorted(names)))} is not checked")
    minor = await _minor(kube) if any(old and new["kind"] in KINDS for old, new in pairs) else NEWEST_MINOR
    inquiry = Inquiry(kube, installation, terms.config)
    source = _Source(planning.reading_from(inquiry), inquiry.surroundings, expands, minor, InCluster(kube))
    return await _judge(pairs, terms, source, warnings)


async def _minor(kube: Kube) -> int:
    with unless(403, 404):
        # Managed clusters write "30+".
        if number := re.match(r"\d+", text_at(await kube.request("GET", "/version"), "minor")):
            return int(number[0])
    return NEWEST_MINOR


async def _judge(pairs: list[Pair], terms: Terms, source: _Source, warnings: list[str]) -> Outlook:
    # Helm and Argo CD apply a StorageClass before the claims, so the upgrade itself may allow them to grow.
    classes: dict[str, bool | None] = {
        name_of(new): new["allowVolumeExpansion"]
        for _, new in pairs
        if new["kind"] == STORAGE_CLASS.kind and new.get("allowVolumeExpansion") is not None
    }

    async def will_expand(name: str) -> bool | None:
        if name not in classes:
            classes[name] = await source.expands(name)
        return classes[name]

    tally = Tally(source.stock, source.fact)
    outlook, updates = Outlook(warnings, tally.totals), []
    beside = planning.Neighbours(one for pair in pairs for one in pair if one)
    for old, new in pairs:
        is_a_set = new["kind"] == STATEFUL_SET.kind
        is_updated = old and new["kind"] in kinds.KINDS and not hooks.is_never_updated(old, new)
        if is_a_set or (is_updated and new["kind"] not in objects.KINDS):
            plan = await planning.plan(old, new, terms, source.fact, beside)
            if old:
                updates.append((old, plan))
                await tally.add(old, plan)
            if is_a_set or plan.decision.differences:
                (outlook.statefulsets if is_a_set else outlook.workloads).append(plan)
                continue
        else:
            refused = await refusals.refusal(old, new, will_expand, source.minor)
            if old and is_updated and (refused or objects.may_differ_unrefused(old)):
                update = await refusals.applying(old, new, will_expand, source.minor)
                if handled := await objects.plan(old, new, update, terms, source.fact):
                    outlook.workloads.append(
                        replace(handled, assumed=[*(refused.assumed if refused else ()), *handled.assumed])
                    )
                    await tally.add(old, handled)
                    continue
            if refused:
                outlook.others.append(refused)
                continue
            if old and is_updated and new["kind"] == CLAIM.kind:
                tally.add_growth(old, new)
        outlook.passed += 1
    warnings += await after_upgrade.warnings(updates, pairs, source.surroundings)
    return outlook
