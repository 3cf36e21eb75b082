"""Asking the API server whether a requester could make a change by hand."""

import asyncio
from typing import Any

from unstuck.changes import rights
from unstuck.changes.kind import Kind
from unstuck.changes.steps import Access
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, dig, name_of, namespace_of
from unstuck.kube.resources import ACCESS_REVIEW
from unstuck.text import quoted
from webhook.review import User


async def lacks(kube: Kube, kind: Kind[Any], user: User, workload: Json) -> str:
    """Says what the user may not do, of all that the workload's pending change takes. Empty if there is nothing."""

    async def may(right: Access) -> bool:
        # A Role can name the workload in `resourceNames`, but not for a create, whose request has no name yet.
        by_name = right.resource == kind.resource and right.verb != "create"
        attributes = {
            "verb": right.verb,
            "group": right.resource.group,
            "resource": right.resource.plural,
            "subresource": right.subresource,
            "namespace": namespace_of(workload),
            "name": name_of(workload) if by_name else "",
        }
        who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        answer = await kube.create(ACCESS_REVIEW, {"spec": {**who, "resourceAttributes": attributes}})
        return dig(answer, "status", "allowed") is True

    needed = rights.of_requester(kind, workload)
    allowed = await asyncio.gather(*map(may, needed))
    if all(allowed):
        return ""
    missing = ", ".join(str(right) for right, has in zip(needed, allowed, strict=True) if not has)
    return (
        f"This change recreates the {kind.resource.kind}, which kube-unstuck does only for someone who could do it "
        f"by hand. {quoted(user.username)} may not {missing} in this namespace."
    )
