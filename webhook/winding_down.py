"""/winding-down: hold up `helm uninstall`, and an upgrade that takes rights away, until no workload depends on us.

Helm deletes the auditor's rights along with its pods, so the auditor can do nothing on its way out. A first hook
therefore tells it to begin no change, to cancel its moves and to finish the rest. A second one creates a ConfigMap, and
that request is answered only when it has. Neither needs a pod, so an uninstall depends on no image and no node.
"""

import asyncio
import time
from dataclasses import dataclass

from unstuck.audit.inputs.journals import JOURNAL_LABEL, JOURNALS
from unstuck.changes import journal_secret
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.kinds import KINDS
from unstuck.errors import UnstuckError
from unstuck.kube.client import Query
from unstuck.kube.objects import Json
from unstuck.kube.resources import SECRET
from unstuck.text import command, excerpt
from webhook import review
from webhook.review import Review

_SECONDS = 8  # the API server waits 15, and Helm repeats a request that gets a 429 ten times
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class WindingDown:
    inquiry: Inquiry

    async def answer(self, asked: Review) -> Json:
        deadline, where = time.monotonic() + _SECONDS, ("--install-namespace", self.inquiry.installation.namespace)
        try:
            while await self.inquiry.is_winding_down() and (busy := await self._busy()):
                said = f"kube-unstuck is still changing {excerpt(', '.join(busy))}, and a replica could stay down"
                if not await self.inquiry.has_auditor():
                    resume = command("unstuck", "resume", "--release", *where)
                    return review.refuse(asked, 403, f"{said}. No auditor is running, so first run: {resume}")
                if time.monotonic() > deadline:
                    wait = command("unstuck", "status", "--wait", *where)
                    return review.refuse(asked, 429, f"{said}. Run Helm again after: {wait}")
                await asyncio.sleep(_POLL_SECONDS)
        except UnstuckError as error:
            return review.refuse(asked, 429, f"kube-unstuck cannot tell whether a change is under way: {error}")
        return review.allow()

    async def _busy(self) -> list[str]:
        secrets = await self.inquiry.kube.select(Query(SECRET, self.inquiry.installation.namespace, JOURNAL_LABEL))
        entries = ((JOURNALS.compact(secret), secret) for secret in secrets)
        return [
            f"the {entry.kind} {entry.workload_namespace}/{entry.workload_name}"
            for entry, secret in entries
            if entry and not _can_be_left(entry.kind, secret)
        ]


def _can_be_left(kind: str, secret: Json) -> bool:
    try:
        journal = journal_secret.read(secret)
    except UnstuckError:  # this release does nothing about it anyway
        return True
    return any(step.name == journal.step and step.can_be_left for step in KINDS[kind].steps)
