"""/decide and /mutate: refuse an update with a remedy, or rewrite it into a legal one."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from unstuck_changes import progress
from unstuck_core import annotations, logs, stored
from unstuck_core.annotations import Mode
from unstuck_core.decisions.facts import FactNeeded, Facts
from unstuck_core.kube import events
from unstuck_core.kube.client import KubeError
from unstuck_core.kube.resources import STATEFUL_SET, Ref
from unstuck_core.objects import Json, annotations_of, namespace_of, with_value
from unstuck_core.sets import differences, messages, statefulset
from unstuck_core.sets.decide import Decision, Request, Verdict, decide
from unstuck_core.sets.differences import Change
from unstuck_core.sets.inquiry import Inquiry
from webhook import metrics, review
from webhook.last_word import MARK
from webhook.review import Review

_FACT_SECONDS = 8  # the API server waits 10
_EVENT_SECONDS = 4
_REMEMBER_SECONDS = 2
_REMEMBER_COUNT = 1024
_IN_MODE_FIX = Facts(namespace_mode=Mode.FIX)


@dataclass
class Mutator:
    inquiry: Inquiry
    _unrestricted: dict[str, float] = field(default_factory=dict)  # namespaces lately seen in mode fix, until when

    async def answer(self, asked: Review) -> Json:
        """Any failure leaves plain Kubernetes."""
        old, new, request = asked.old, asked.new, Request(asked.field_manager)
        if not (old and new):
            return review.allow()
        try:
            if not (decision := self._quick_refusal(old, new, request)):
                old, new = asked.whole_sets()
                decision = await self._from_the_cluster(old, new, request)
        except review.BadReview:
            raise
        except (KubeError, TimeoutError) as error:
            return _unchecked(old, new, str(error) or "the API server did not answer in time")
        except RecursionError:
            raise review.BadReview(review.TOO_DEEP) from None
        except Exception as error:
            logs.bug("could not decide, and left the update to Kubernetes", error, object=messages.title(old))
            return review.allow()

        verdict = Verdict.ALLOW if decision.silent else decision.verdict
        for change in {difference.change for difference in decision.differences} or (metrics.NO_CHANGE,):
            metrics.ADMISSIONS[change, verdict].inc()
        if decision.message:
            logs.info(decision.message, verdict=verdict, user=asked.user.username, dryRun=asked.dry_run)
        if decision.overtaken and not asked.dry_run:
            await self._record_drop(old, new)
        if verdict is Verdict.REFUSE:
            return review.refuse(old, decision.status, decision.message, decision.causes)
        return review.rewrite(new, with_value(decision.admitted or new, MARK, None), decision.warnings)

    def _quick_refusal(self, old: Json, new: Json, request: Request) -> Decision | None:
        """From the sets' outlines and the namespace's remembered mode, so that a client that retries costs little.

        Neither can make a legal update fail, and a rewrite always reads the whole sets and every fact afresh.
        """
        if self._unrestricted.get(namespace_of(old), 0) < time.monotonic() or annotations.PENDING in annotations_of(
            old
        ):
            return None
        try:
            decision = decide(old, new, _IN_MODE_FIX, self.inquiry.config, time.time(), request)
        except FactNeeded:
            return None
        reads_mounts = any(difference.change is Change.ADD_CLAIM for difference in decision.differences)
        return decision if decision.verdict is Verdict.REFUSE and not reads_mounts else None

    async def _from_the_cluster(self, old: Json, new: Json, request: Request) -> Decision:
        async with asyncio.timeout(_FACT_SECONDS):
            decision, facts = await self.inquiry.decide(old, new, Facts(), request)
        if len(self._unrestricted) >= _REMEMBER_COUNT:
            self._unrestricted.clear()
        if facts.namespace_mode is Mode.FIX:
            self._unrestricted[namespace_of(old)] = time.monotonic() + _REMEMBER_SECONDS
        return decision

    async def _record_drop(self, old: Json, new: Json) -> None:
        """Before the answer, so that a `status` that follows this update finds the Event."""
        pending, about = stored.pending_of(old), Ref.to(STATEFUL_SET, old)
        dropped = progress.of(pending, live=new) if pending else None
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_SECONDS):
                await progress.record(
                    self.inquiry.kube, about, events.CHANGE_DROPPED, messages.TEMPLATE_CHANGED, dropped
                )


def _unchecked(old: Json, new: Json, cause: str) -> Json:
    logs.warning("could not read the facts for a change", object=messages.title(old), error=cause)
    found = [d for d in differences.between(old, new) if d.change is not Change.HISTORY_LIMIT]
    if found and statefulset.deletes_claims(old):
        # Kubernetes' own 422 would invite a forcing client to delete the set, and its claims with it.
        advice = f"kube-unstuck could not check this: {cause}"
        return review.refuse(old, 403, *messages.refusal(old, list(map(messages.statement, found)), advice))
    return review.allow([f"kube-unstuck could not check this change, and left it to Kubernetes: {cause}"])
