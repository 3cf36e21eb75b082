"""Deciding only after every other mutating webhook has had its turn.

The API server calls mutating webhooks in the order of their configurations' names, so one that comes later may still
fill in what a manifest leaves out, and make an update legal that looked like a change. But it calls a webhook with
`reinvocationPolicy: IfNeeded` once more, after all the others, if a later one has changed the object. So /decide first
only marks the object, /mutate changes that mark, and /decide gives its answer when it is called again.

The mark is `metadata.selfLink`, which the API server never stores. Between the first two calls the object also has a
label, by which the API server selects /mutate. A second set of match conditions would slow every ordinary update down.
If /mutate fails just then and the update is legal, the label is stored, and the next update removes it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from unstuck.formats import annotations
from unstuck.kube.objects import Json, text_at, with_value
from webhook import review
from webhook.review import Review

_MARK, _LABEL = ("metadata", "selfLink"), ("metadata", "labels", annotations.DECIDING)
_FIRST_ROUND, _LAST_ROUND = "kube-unstuck/first-round", "kube-unstuck/last-round"


@dataclass(frozen=True)
class LastWord:
    answer: Callable[[Review], Awaitable[Json]]

    async def decide(self, asked: Review) -> Json:
        mark = text_at(asked.new, *_MARK)
        if mark == _LAST_ROUND:
            return await self.answer(asked)
        return _patch_to(asked, None if mark == _FIRST_ROUND else _FIRST_ROUND)

    async def mutate(self, asked: Review) -> Json:
        """With no mark, /decide was not reached and will not be called again, so this is the only chance to answer."""
        if text_at(asked.new, *_MARK) == _FIRST_ROUND:
            return _patch_to(asked, _LAST_ROUND)
        return await self.answer(asked)


def marked(workload: Json, mark: str | None) -> Json:
    return with_value(with_value(workload, _MARK, mark), _LABEL, "true" if mark == _FIRST_ROUND else None)


def _patch_to(asked: Review, mark: str | None) -> Json:
    return review.rewrite(asked.new, marked(asked.new, mark), ()) if asked.kind and asked.new else review.allow()
