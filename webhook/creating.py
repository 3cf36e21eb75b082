"""/creating: make whoever creates a workload wait, while it is missing in the middle of a change.

A create is no update, so nothing in it would be checked or accepted. Its controller would start pods beside the old
ones, or on claims that a rename has not got to. Clients repeat a request that gets a 429, and by then the auditor has
created the workload, or has reserved every name of its claims.
"""

import asyncio
from dataclasses import dataclass

from unstuck import logs
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.journal_secret import JournalSecret
from unstuck.errors import UnstuckError
from unstuck.formats import annotations
from unstuck.formats.annotations import Mode
from unstuck.kube.client import Query
from unstuck.kube.objects import Json, name_of, namespace_of
from unstuck.kube.resources import CLAIM, Ref
from unstuck.moves.volumes import kept as kept_volumes
from unstuck.text import command, kubectl
from webhook import review
from webhook.review import Review

_SECONDS = 4  # the API server waits 5


@dataclass(frozen=True)
class Creating:
    inquiry: Inquiry

    async def answer(self, asked: Review) -> Json:
        """Any failure leaves plain Kubernetes, but a slow API server is a reason to come again."""
        kind = asked.kind
        if kind and name_of(asked.new) and not asked.dry_run and kind.rules.mode(self.inquiry.config) is Mode.FIX:
            ref = Ref(kind.resource, namespace_of(asked.new), name_of(asked.new))
            try:
                async with asyncio.timeout(_SECONDS):
                    why = await self._recreating(ref) or await self._renaming(ref)
                    if why and not await self.inquiry.kube.get(ref):
                        return review.refuse(asked, 429, f"{asked.title}: {why}")
            except TimeoutError:
                return review.refuse(asked, 429, f"{asked.title}: the API server did not answer in time. Try again.")
            except UnstuckError as error:
                logs.warning("could not tell whether a change is under way", object=asked.title, error=str(error))
        return review.allow()

    async def _recreating(self, ref: Ref) -> str | None:
        """With no auditor, the workload would stay missing, so whoever brings it back is welcome. A claim that asks for
        more than its copy has would get an empty volume, though.
        """
        journal = await JournalSecret.of(self.inquiry.kube, self.inquiry.installation.namespace, ref).load()
        if journal and journal.reserves_name() and (journal.guards_data() or await self.inquiry.has_auditor()):
            return "It is being deleted or recreated. Try again in a moment."
        return None

    async def _renaming(self, ref: Ref) -> str | None:
        if ref.resource == CLAIM:
            return None
        label = f"{annotations.RENAMING}={kept_volumes.label_for(ref)}"
        claims = await self.inquiry.kube.select(Query(CLAIM, ref.namespace, label, metadata_only=True))
        if not claims:
            return None
        status = command("unstuck", "status", "-n", ref.namespace)
        force = kubectl(ref.namespace, "label", "pvc", "-l", label, f"{annotations.RENAMING}-")
        return (
            f"It was deleted while its claims were being renamed, and a replica could start on an empty one. Try again "
            f"in a moment, or see: {status}\n"
            f"If no auditor is left, and this manifest mounts the claims that are bound: {force}"
        )
