"""`plan --accept`: the words that it takes, and the objects as they would be with them."""

from unstuck.changes.deciding import acceptance
from unstuck.config.settings import nearest
from unstuck.formats import annotations
from unstuck.formats.annotations import Accept, accept_words
from unstuck.kube.objects import Json, is_name, with_annotation
from unstuck.text import quoted

WORDS = [str(word) for word in Accept]


def parse(text: str) -> frozenset[str]:
    """As the annotation has them. Raises ValueError."""
    words = [word.strip() for word in text.split(",")]
    for word in words:
        stem, colon, template = word.partition(":")
        if stem not in WORDS:
            raise ValueError(f"{quoted(word)} is no acceptance{nearest(stem, WORDS)}")
        if colon and stem != Accept.LEAVE_DATA:
            raise ValueError(f"{quoted(word)} is no acceptance; only {Accept.LEAVE_DATA} takes a name")
        if colon and not is_name(template):
            raise ValueError(f"{quoted(word)} names no claim template; write {annotations.to_leave('NAME')}")
    return frozenset(words)


def by_hand(old: Json, new: Json, words: frozenset[str], manager: str) -> tuple[Json, Json]:
    """As if `kubectl annotate` had added the words. Those that were there count for no more than they did."""
    standing = acceptance.on_live(old, new, manager) | accept_words(new)
    if acceptance.is_spent(old):
        standing = annotations.with_implied(standing) - {Accept.LEAVE_DATA}
    before = _with_words(acceptance.removed_from(old), acceptance.by_hand(old, manager) & standing | words)
    return before, _with_words(new, standing | words)


def _with_words(obj: Json, words: set[str]) -> Json:
    return with_annotation(obj, annotations.ACCEPT, ",".join(sorted(words)))
