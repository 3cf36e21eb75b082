"""For how long a move may keep a holder down, who has said so, and the command that allows more."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from unstuck.config.settings import DURATION_PATTERN, parse_duration
from unstuck.formats.annotations import MAX_DOWN
from unstuck.kube.objects import Json, annotations_of, name_of, namespace_of
from unstuck.moves.state import Turn
from unstuck.text import duration, kubectl, quoted, rounded_up

_MARGIN = 2  # of the limit that is suggested, since a last pass can take longer than its estimate


class BadLimit(Exception):
    """An annotation was meant to set a limit, and nobody can tell which."""


@dataclass(frozen=True)
class Limit:
    namespace: str
    by_object: dict[str, float]  # the limits that count, by the object to annotate, as kubectl names it
    is_from_config: bool = False

    @classmethod
    def of(cls, configured: float, workload: Json, claims: Sequence[Json]) -> "Limit":
        """A claim's annotation wins over the workload's, and that over the config."""
        namespace, title = namespace_of(workload), f"{workload['kind'].lower()}/{name_of(workload)}"
        of_workload = _annotated({title: workload})
        annotated = _annotated({f"pvc/{name_of(claim)}": claim for claim in claims}) or of_workload
        return cls(namespace, annotated or {title: configured}, is_from_config=not annotated)

    @property
    def seconds(self) -> float:
        return min(self.by_object.values())

    def __str__(self) -> str:
        strictest = min(self.by_object, key=self.by_object.__getitem__)
        source = "moves.maxDown" if self.is_from_config else f"the annotation on {strictest}"
        return f"the limit of {duration(self.seconds)} from {source}"

    def why_not_stop(self, holder: str, turn: Turn) -> str | None:
        if self.seconds <= turn.overran:
            why = f"is not stopped again, because its last pass overran {duration(turn.overran)}, and it has {self}"
            why += f". Its estimated time down is {rounded_up(turn.estimate)}" if turn.estimate else ""
        elif turn.estimate and turn.estimate > self.seconds:
            why = f"is not stopped, because its estimated time down, {rounded_up(turn.estimate)}, is over {self}"
        elif turn.restart >= self.seconds:  # even with no estimate, it is certain to be released at once
            why = f"is not stopped, because its restart alone, {rounded_up(turn.restart)}, uses up {self}"
        else:
            return None
        enough = rounded_up(_MARGIN * _whole(max(turn.overran, turn.estimate or turn.restart)))
        too_low = [title for title, seconds in self.by_object.items() if seconds < parse_duration(enough)]
        return f"{holder} {why}. To allow more, run: {_annotate(self.namespace, too_low, enough)}"


def _whole(seconds: float) -> float:
    """As a message names it, so that the suggestion changes no more often than that."""
    return parse_duration(rounded_up(seconds))


def _annotate(namespace: str, titles: Sequence[str], value: str) -> str:
    return kubectl(namespace, "annotate", "--overwrite", *titles, f"{MAX_DOWN}={value}")


def _annotated(objects: dict[str, Json]) -> dict[str, float]:
    return {title: _seconds(title, obj) for title, obj in objects.items() if MAX_DOWN in annotations_of(obj)}


def _seconds(title: str, obj: Json) -> float:
    value = annotations_of(obj)[MAX_DOWN]
    with suppress(ValueError):
        if re.fullmatch(DURATION_PATTERN, value.strip()) and (seconds := parse_duration(value)):
            return seconds
    raise BadLimit(
        f"the annotation {MAX_DOWN} on {title} is {quoted(value)}, and must be a duration above 0s, such as 90s or 1h. "
        f"Correct it, as with: {_annotate(namespace_of(obj), [title], '10m')}"
    )
