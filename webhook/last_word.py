"""Deciding only after every other mutating webhook has had its turn.

The API server calls mutating webhooks in the order of their configurations' names, so one that comes later may still
fill in what a manifest leaves out, and make an update legal that looked like a change. But it calls a webhook with
`reinvocationPolicy: IfNeeded` once more, after all the others, if a later one has changed the object. So /decide first
only marks the object, /mutate changes that mark, and /decide gives its answer when it is called again.

The mark is `metadata.selfLink`, which the API server never stores, so a call that fails leaves nothing behind.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from unstuck_core.objects import Json, text_at, with_value
from webhook import review
from webhook.review import Review

MARK = ("metadata", "selfLink")
_FIRST_ROUND, _LAST_ROUND = "kube-unstuck/first-round", "kube-unstuck/last-round"


@dataclass(frozen=True)
class LastWord:
    answer: Callable[[Review], Awaitable[Json]]

    async def decide(self, asked: Review) -> Json:
        mark = text_at(asked.new, *MARK)
        if mark == _LAST_ROUND:
            return await self.answer(asked)
        return _marked(asked, None if mark == _FIRST_ROUND else _FIRST_ROUND)

    async def mutate(self, asked: Review) -> Json:
        """With no mark, /decide was not reached and will not be called again, so this is the only chance to answer."""
        if text_at(asked.new, *MARK) == _FIRST_ROUND:
            return _marked(asked, _LAST_ROUND)
        return await self.answer(asked)


def _marked(asked: Review, mark: str | None) -> Json:
    if not (asked.kind and asked.new):
        return review.allow()
    return review.rewrite(asked.new, with_value(asked.new, MARK, mark), ())
