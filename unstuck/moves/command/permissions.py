"""The rights that `unstuck move` needs. They are checked first, so that none is missed while a replica is down."""

import asyncio

from unstuck.audit.check import Right
from unstuck.changes import rights
from unstuck.errors import UnstuckError
from unstuck.kube.client import Kube
from unstuck.kube.objects import dig
from unstuck.kube.resources import (
    CLAIM,
    CRON_JOB,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    LEASE,
    NAMESPACE,
    NETWORK_POLICY,
    OWN_ACCESS_REVIEW,
    POD,
    SECRET,
    STATEFUL_SET,
    STORAGE_CLASS,
)
from unstuck.moves.command import caller

_FOR_PLAIN_CLAIMS = (STATEFUL_SET, DEPLOYMENT, CRON_JOB, DISRUPTION_BUDGET)


class LacksRights(UnstuckError):
    pass


def _needed(*, to_find_sets: bool, of_a_claim: bool) -> set[Right]:
    kind = caller.KINDS[STATEFUL_SET.kind]
    needed = {write.access for write in rights.writes_of(kind) if write.for_moves}
    reads = (one for one in kind.reads_to_move if not one.subresource)
    needed |= {Right(one.resource, (verb,)) for one in reads for verb in one.verbs if verb != "watch"}
    listed = (
        CLAIM,
        POD,
        STORAGE_CLASS,
        *((STATEFUL_SET, SECRET) if to_find_sets else ()),
        *_FOR_PLAIN_CLAIMS * of_a_claim,
    )
    needed |= {Right(resource, ("list",)) for resource in listed}
    needed |= {Right(resource, ("get",)) for resource in (NAMESPACE, STATEFUL_SET)}
    needed |= {Right(SECRET, (verb,)) for verb in ("get", "create", "patch", "delete")}
    return needed - {Right(NETWORK_POLICY, ("create",))}  # only a namespace that denies traffic needs that


async def check(kube: Kube, namespace: str, *, to_find_sets: bool = False, of_a_claim: bool = False) -> None:
    """With no namespace, they are needed in all."""
    if missing := await _missing(kube, namespace, _needed(to_find_sets=to_find_sets, of_a_claim=of_a_claim)):
        raise LacksRights(f"a move in {namespace or 'all namespaces'} needs rights that you do not have: {missing}")


async def check_for_queue(kube: Kube, namespace: str) -> None:
    needed = {Right(LEASE, (verb,)) for verb in ("get", "create", "patch", "delete")}
    if missing := await _missing(kube, namespace, needed):
        raise UnstuckError(
            f"to take its turn in the auditor's queue, a move in {namespace} needs rights that you do not have: "
            f"{missing}. To move at once, whatever the limits and the window say, add --now"
        )


async def _missing(kube: Kube, namespace: str, needed: set[Right]) -> str:
    async def lacks(right: Right) -> str:
        scope = namespace if right.resource.namespaced or right.resource is NAMESPACE else ""
        answer = await kube.create(OWN_ACCESS_REVIEW, {"spec": right.as_review(scope)})
        return "" if dig(answer, "status", "allowed") else str(right)

    return ", ".join(sorted(filter(None, await asyncio.gather(*map(lacks, needed)))))
