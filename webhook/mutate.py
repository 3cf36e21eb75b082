"""/decide and /mutate: refuse an update with a remedy, or rewrite it into a legal one."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from unstuck import logs
from unstuck.changes import progress, records
from unstuck.changes.deciding import side_effects
from unstuck.changes.deciding.decide import refusal_without_facts
from unstuck.changes.deciding.decision import STOPPING, Change, Decision, Request, Verdict
from unstuck.changes.deciding.facts import FactNeeded, Facts, decide_on_facts
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.kind import Kind
from unstuck.config.model import Config
from unstuck.formats import stored
from unstuck.history import writing
from unstuck.history.record import Phase
from unstuck.kube.client import KubeError
from unstuck.kube.objects import Json, namespace_of
from unstuck.kube.resources import JOB, Ref
from webhook import metrics, requester, review
from webhook.last_word import marked
from webhook.review import Review

_FACT_SECONDS = 8  # the API server waits 10
_EVENT_SECONDS = 4
_WARNING_SECONDS = 1
_FLOOD_SECONDS = 0.25


@dataclass
class _Shared:
    decision: asyncio.Task[Decision]
    lasts: float = 0


@dataclass
class Mutator:
    inquiry: Inquiry
    _shared: dict[bytes, _Shared] = field(default_factory=dict)

    async def answer(self, asked: Review) -> Json:
        """Any failure leaves plain Kubernetes."""
        if not (asked.kind and asked.old and asked.new):
            return review.allow()
        try:
            decision = await self._decide(asked.kind, asked)
        except (KubeError, TimeoutError) as error:
            return _without_facts(
                asked.kind, asked, self.inquiry.config, str(error) or "the API server did not answer in time"
            )
        except RecursionError:
            raise review.BadReview(review.TOO_DEEP) from None
        except Exception as error:
            logs.bug("could not decide, and left the update to Kubernetes", error, object=asked.title)
            return review.allow()

        verdict = Verdict.ALLOW if decision.silent and not decision.causes else decision.verdict
        for change in {difference.change for difference in decision.differences} or (metrics.NO_CHANGE,):
            metrics.ADMISSIONS[change, verdict].inc()
        if decision.message:
            logs.info(decision.message, verdict=verdict, user=asked.user.username, dryRun=asked.dry_run)
        if decision.dropped and not asked.dry_run:
            await self._record_drop(asked, decision.dropped)
        if verdict is Verdict.REFUSE:
            return review.refuse(asked, decision.status, decision.message, decision.causes)
        warnings = await self._warnings(asked.kind, asked, decision)
        return review.rewrite(asked.new, marked(decision.admitted or asked.new, None), warnings)

    async def _decide(self, kind: Kind[Any], asked: Review) -> Decision:
        """Each decision takes several requests to the API server, so a flood of one update must not multiply there.

        Only copies that overlap make a flood. Whoever waits for an answer and then asks again always gets a new one.
        """
        key = msgspec.json.encode((asked.user, asked.field_manager, asked.old, asked.new))
        if shared := self._shared.get(key):
            shared.lasts = _FLOOD_SECONDS
        else:
            shared = self._shared[key] = _Shared(asyncio.create_task(self._decide_afresh(kind, asked)))
            shared.decision.add_done_callback(lambda t: t.get_loop().call_later(shared.lasts, self._shared.pop, key))
        return await asyncio.shield(shared.decision)

    async def _decide_afresh(self, kind: Kind[Any], asked: Review) -> Decision:
        def decide(facts: Facts) -> Decision:
            request = Request(asked.field_manager, asked.user.username)
            return kind.decide(asked.old, asked.new, facts, self.inquiry.config, time.time(), request)

        async def learn(needed: FactNeeded, facts: Facts) -> Facts:
            if needed.name == "missing_rights":
                kube, config = self.inquiry.kube, self.inquiry.config
                return facts.including(needed, await requester.lacks(kube, config, kind, asked, needed.wanted or {}))
            return facts.including(needed, await kind.read_fact(self.inquiry, needed, asked.old))

        async with asyncio.timeout(_FACT_SECONDS):
            return await decide_on_facts(decide, Facts(missing_rights=None), learn)

    async def _warnings(self, kind: Kind[Any], asked: Review, decision: Decision) -> Sequence[str]:
        """An admitted change is not held up for want of these. The line that says how to follow it stays the last."""
        restarts = any(ruling.effect in STOPPING for ruling in decision.rulings)
        if (
            decision.rulings
            and asked.about != JOB
            and (restarts or any(one.change is Change.SELECTOR for one in decision.differences))
        ):
            with suppress(KubeError, TimeoutError):
                async with asyncio.timeout(_WARNING_SECONDS):
                    around = await self.inquiry.surroundings(namespace_of(asked.old))
                title = kind.rules.title(asked.old)
                more = side_effects.warnings(
                    title, asked.old, asked.new, around, replaces_pods=restarts, evicts=decision.moves_data
                )
                return [*decision.warnings[:-1], *more, decision.warnings[-1]]
        return decision.warnings

    async def _record_drop(self, asked: Review, why: str) -> None:
        """Before the answer, so that a `status` that follows this update finds the record."""
        kube, pending, about = self.inquiry.kube, stored.pending_of(asked.old), Ref.to(asked.about, asked.old)
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_SECONDS):
                if pending:
                    await writing.write(
                        kube, records.ended(records.of_pending(about, pending), Phase.DROPPED, why, asked.new)
                    )
                await progress.tell(kube, about, progress.DROPPED, why)


def _without_facts(kind: Kind[Any], asked: Review, config: Config, cause: str) -> Json:
    logs.warning("could not read the facts for a change", object=asked.title, error=cause)
    if refusal := refusal_without_facts(kind.rules, asked.old, asked.new, config, cause):
        return review.refuse(asked, refusal.status, refusal.message, refusal.causes)
    return review.allow([f"kube-unstuck could not check this change, and left it to Kubernetes: {cause}"])
