"""Asking the API server whether a requester could make a change by hand."""

import asyncio
from typing import Any

from unstuck.audit.check import Right
from unstuck.changes import rights
from unstuck.changes.kind import Kind
from unstuck.config.model import Config
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, dig, name_of, namespace_of, uid_of, with_value
from unstuck.kube.resources import ACCESS_REVIEW
from unstuck.text import quoted
from webhook.review import Review


async def lacks(kube: Kube, config: Config, kind: Kind[Any], asked: Review, workload: Json) -> str:
    """Says what the user may not do, of all that the workload's pending change takes. Empty if there is nothing."""
    user, operator = asked.user, kind.rules.operator_of(asked.old, config)
    workload = with_value(workload, ("metadata", "uid"), uid_of(asked.old))  # which a PUT need not have

    async def may(right: Right) -> bool:
        # A Role can name the workload in `resourceNames`, but not for a create, whose request has no name yet.
        by_name = right.resource == kind.resource and "create" not in right.verbs
        about = right.as_review(namespace_of(workload), name_of(workload) if by_name else "")
        who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        answer = await kube.create(ACCESS_REVIEW, {"spec": who | about})
        return dig(answer, "status", "allowed") is True

    needed = [one for one in rights.of_requester(kind, workload) if not (operator and one in operator.granted)]
    allowed = await asyncio.gather(*map(may, needed))
    if all(allowed):
        return ""
    missing = ", ".join(str(right) for right, has in zip(needed, allowed, strict=True) if not has)
    return (
        f"This change recreates the {kind.resource.kind}, which kube-unstuck does only for someone who could do it "
        f"by hand. {quoted(user.username)} may not {missing} in this namespace."
    )
