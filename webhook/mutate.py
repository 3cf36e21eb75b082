"""/decide and /mutate: refuse an update with a remedy, or rewrite it into a legal one.

A GitOps tool repeats a refused update for ever, so a refusal must be cheap. Each decision therefore starts from what
costs least: the objects in outline, and the namespace's mode as it was a moment ago. As soon as `decide` asks for
anything more, it gets the whole objects, and every fact is read afresh.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from unstuck_changes import progress
from unstuck_changes.kind import Kind
from unstuck_core import logs, stored
from unstuck_core.annotations import Mode
from unstuck_core.decisions.decision import Decision, Request, Verdict
from unstuck_core.decisions.facts import FactNeeded, Facts, decide_on_facts
from unstuck_core.decisions.inquiry import Inquiry
from unstuck_core.kube import events
from unstuck_core.kube.client import KubeError
from unstuck_core.kube.resources import Ref
from unstuck_core.objects import Json, namespace_of
from webhook import metrics, review
from webhook.last_word import marked
from webhook.review import Review

_FACT_SECONDS = 8  # the API server waits 10
_EVENT_SECONDS = 4
_REMEMBER_SECONDS = 2
_REMEMBER_COUNT = 1024
_OUTLINES = Facts(whole_request=None)
_OUTLINES_IN_MODE_FIX = Facts(whole_request=None, namespace_mode=Mode.FIX)


@dataclass
class Mutator:
    inquiry: Inquiry
    # The namespaces that were lately seen in mode fix, and until when that is trusted.
    _in_mode_fix: dict[str, float] = field(default_factory=dict)

    async def answer(self, asked: Review) -> Json:
        """Any failure leaves plain Kubernetes."""
        if not (asked.kind and asked.old and asked.new):
            return review.allow()
        try:
            decision = await self._decide(asked.kind, asked)
        except review.BadReview:
            raise
        except (KubeError, TimeoutError) as error:
            return _without_facts(asked.kind, asked, str(error) or "the API server did not answer in time")
        except RecursionError:
            raise review.BadReview(review.TOO_DEEP) from None
        except Exception as error:
            logs.bug("could not decide, and left the update to Kubernetes", error, object=asked.title)
            return review.allow()

        verdict = Verdict.ALLOW if decision.silent else decision.verdict
        for change in {difference.change for difference in decision.differences} or (metrics.NO_CHANGE,):
            metrics.ADMISSIONS[change, verdict].inc()
        if decision.message:
            logs.info(decision.message, verdict=verdict, user=asked.user.username, dryRun=asked.dry_run)
        if decision.dropped and not asked.dry_run:
            await self._record_drop(asked, decision.dropped)
        if verdict is Verdict.REFUSE:
            return review.refuse(asked, decision.status, decision.message, decision.causes)
        return review.rewrite(asked.new, marked(decision.admitted or asked.new, None), decision.warnings)

    async def _decide(self, kind: Kind[Any], asked: Review) -> Decision:
        request, namespace, began = Request(asked.field_manager), namespace_of(asked.old), time.monotonic()

        def decide(facts: Facts) -> Decision:
            return kind.decide(asked.old, asked.new, facts, self.inquiry.config, time.time(), request)

        async def learn(needed: FactNeeded, facts: Facts) -> Facts:
            if not facts.whole_request:
                asked.read_whole()
                return Facts()
            async with asyncio.timeout(began + _FACT_SECONDS - time.monotonic()):
                value = await kind.read_fact(self.inquiry, needed, asked.old)
            if needed.name == "namespace_mode" and value is Mode.FIX:
                self._remember(namespace)
            return facts.including(needed, value)

        remembered = began < self._in_mode_fix.get(namespace, 0)
        return await decide_on_facts(decide, _OUTLINES_IN_MODE_FIX if remembered else _OUTLINES, learn)

    def _remember(self, namespace: str) -> None:
        if len(self._in_mode_fix) >= _REMEMBER_COUNT:
            self._in_mode_fix.clear()
        self._in_mode_fix[namespace] = time.monotonic() + _REMEMBER_SECONDS

    async def _record_drop(self, asked: Review, why: str) -> None:
        """Before the answer, so that a `status` that follows this update finds the Event."""
        pending, about = stored.pending_of(asked.old), Ref.to(asked.about, asked.old)
        dropped = progress.of(pending, live=asked.new) if pending else None
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_SECONDS):
                await progress.record(self.inquiry.kube, about, events.CHANGE_DROPPED, why, dropped)


def _without_facts(kind: Kind[Any], asked: Review, cause: str) -> Json:
    logs.warning("could not read the facts for a change", object=asked.title, error=cause)
    if refusal := kind.refusal_without_facts(asked.old, asked.new, cause):
        return review.refuse(asked, refusal.status, refusal.message, refusal.causes)
    return review.allow([f"kube-unstuck could not check this change, and left it to Kubernetes: {cause}"])
