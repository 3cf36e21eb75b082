"""Reading from the cluster the fact that `decide` asks for."""

from typing import Any

from unstuck.changes.deciding.facts import FactNeeded
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.changes.statefulsets.rules.sources import Sources
from unstuck.kube.claims import Claim, claims_used_by
from unstuck.kube.client import Kube, KubeError, Query, unless
from unstuck.kube.objects import Json, name_of, namespace_of
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, Ref
from unstuck.kube.statefulset import split_ordinal, templates_by_name
from unstuck.moves.volumes import kept as kept_volumes


async def claims_of(kube: Kube, statefulset: Json, templates: list[str] | None = None) -> list[Json]:
    """By name, not by label: a claim may have been made by hand, or under an older selector."""
    prefixes = {f"{template}-{name_of(statefulset)}" for template in templates or templates_by_name(statefulset)}
    if not prefixes:
        return []
    query = Query(CLAIM, namespace_of(statefulset))
    return await kube.select(query, lambda claim: (parts := split_ordinal(name_of(claim))) and parts[0] in prefixes)


async def read_fact(inquiry: Inquiry, needed: FactNeeded, old: Json) -> Any:
    match needed.name:
        case "claims":
            return tuple(map(Claim.of, await claims_of(inquiry.kube, old)))
        case "move_obstacles":
            return await _move_obstacles(inquiry.kube, old, needed.wanted or {})
        case "lowering_error":
            return await _patch_error(inquiry.kube, namespace_of(old), needed.wanted or {})
        case _:
            return await inquiry.read(STATEFUL_SET, needed, old)


async def _move_obstacles(kube: Kube, old: Json, sources: Sources) -> tuple[str, ...]:
    claims = await kube.select(Query(CLAIM, namespace_of(old)))
    if {source.claim for source in sources.values() if source.claim} - set(map(name_of, claims)):
        with unless(403):
            claims = kept_volumes.with_pruned(claims, await kept_volumes.of_workload(kube, Ref.to(STATEFUL_SET, old)))
    pods = await kube.select(Query(POD, namespace_of(old)), claims_used_by)
    return tuple(move_sources.obstacles(old, sources, claims, pods))


async def _patch_error(kube: Kube, namespace: str, patch: Json) -> str:
    """By a dry run, since a feature gate decides it. Whoever may not even try is told of no error."""
    try:
        with unless(403, 404):
            await kube.request("PATCH", CLAIM.path(namespace, name_of(patch)), patch, {"dryRun": "All"})
    except KubeError as error:
        if error.status != 422:
            raise
        return str(error)
    return ""
