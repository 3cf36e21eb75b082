"""Asking the API server whether a requester could make a change by hand."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from unstuck.audit.check import Right
from unstuck.changes import rights
from unstuck.changes.kind import Kind
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, dig, name_of, namespace_of, parse_time, uid_of, with_value
from unstuck.kube.resources import ACCESS_REVIEW, SECRET
from unstuck.text import quoted
from webhook.review import Review, User

_CLOCKS_DIFFER_SECONDS = 600


async def _is_allowed(kube: Kube, user: User, about: Json) -> bool:
    who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
    return dig(await kube.create(ACCESS_REVIEW, {"spec": who | about}), "status", "allowed") is True


async def misstates(kube: Kube, install_namespace: str, asked: Review) -> str:
    """Says so if a pending change is in another's name, or has a time by which it would jump the queue.

    The auditor passes one on to a claim that it has made again. Whoever can write its journals could say anything.
    """
    pending = None
    with suppress(stored.NewerFormat):
        pending = stored.pending_of(with_value(asked.new, ("metadata", "uid"), uid_of(asked.old)))
    if not pending:
        return ""
    is_now = not pending.at or abs(time.time() - (parse_time(pending.at) or 0)) < _CLOCKS_DIFFER_SECONDS
    if is_now and (pending.requester or asked.user.username) == asked.user.username:
        return ""
    if await _is_allowed(kube, asked.user, Right(SECRET, ("create",)).as_review(install_namespace)):
        return ""
    return f"{annotations.PENDING} names another requester or time than this request's. Leave that annotation out."


async def lacks(kube: Kube, config: Config, kind: Kind[Any], asked: Review, workload: Json) -> str:
    """Says what the user may not do, of all that the workload's pending change takes. Empty if there is nothing."""
    user, operator = asked.user, kind.rules.operator_of(asked.old, config)
    workload = with_value(workload, ("metadata", "uid"), uid_of(asked.old))  # which a PUT need not have

    async def may(right: Right) -> bool:
        # A Role can name the workload in `resourceNames`, but not for a create, whose request has no name yet.
        by_name = right.resource == kind.resource and "create" not in right.verbs
        about = right.as_review(namespace_of(workload), name_of(workload) if by_name else "")
        return await _is_allowed(kube, user, about)

    needed = [one for one in rights.of_requester(kind, workload) if not (operator and one in operator.granted)]
    allowed = await asyncio.gather(*map(may, needed))
    if all(allowed):
        return ""
    missing = ", ".join(str(right) for right, has in zip(needed, allowed, strict=True) if not has)
    return (
        f"This change recreates the {kind.resource.kind}, which kube-unstuck does only for someone who could do it "
        f"by hand. {quoted(user.username)} may not {missing} in this namespace."
    )
