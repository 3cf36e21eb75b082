"""Reading from the cluster the fact that a decision on a plain claim asks for."""

from typing import Any

from unstuck.changes.deciding import rewrite
from unstuck.changes.deciding.facts import FactNeeded
from unstuck.changes.deciding.inquiry import Inquiry, is_over_quota
from unstuck.kube import quotas
from unstuck.kube.claims import StorageClasses, belongs_to, class_of, has_never_bound, volume_of
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import Json, name_of, namespace_of
from unstuck.kube.resources import CLAIM, STATEFUL_SET, STORAGE_CLASS, VOLUME, Ref
from unstuck.kube.statefulset import is_from_template
from unstuck.text import quoted


async def read_fact(inquiry: Inquiry, needed: FactNeeded, old: Json) -> Any:
    kube, wanted = inquiry.kube, needed.wanted or old
    match needed.name:
        case "expands":
            return await expands(kube, old)
        case "hindrances":
            return await hindrances(kube, old)
        case "create_error":
            error = await inquiry.create_error(CLAIM, rewrite.for_create(wanted))
            # A dry run counts the old claim too.
            return await quotas.why_no_room(kube, namespace_of(old), [wanted]) or "" if is_over_quota(error) else error
        case _:
            return await inquiry.read(CLAIM, needed, old)


async def expands(kube: Kube, claim: Json) -> bool:
    return class_of(claim) in StorageClasses.of(await kube.select(Query(STORAGE_CLASS))).expanding


async def hindrances(kube: Kube, claim: Json) -> tuple[str, ...]:
    if has_never_bound(claim):
        is_binding = belongs_to(await kube.get(Ref(VOLUME, "", volume_of(claim))) or {}, claim)
        return ("The claim is being bound to its volume. Apply again in a moment.",) * is_binding
    sets = await kube.select(
        Query(STATEFUL_SET, namespace_of(claim)), lambda one: is_from_template(one, name_of(claim))
    )
    return tuple(
        f"The claim {name_of(claim)} is from a claim template of the StatefulSet {quoted(name_of(one))}, so make the "
        "change there."
        for one in sets
    )
