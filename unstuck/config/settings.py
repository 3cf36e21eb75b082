"""The parts that every section of the config file is built from."""

from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Any

import durationpy
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from unstuck.formats.annotations import Accept, Mode
from unstuck.kube.objects import byte_count, quantity
from unstuck.text import quoted

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
DURATION_PATTERN = r"0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w|y))+"
_LEAST_BANDWIDTH = 1000  # less is a slip: 50 lacks its unit, and 50m is a twentieth of a byte


def parse_duration(value: Any) -> float:
    try:
        seconds: float = durationpy.from_str(str(value).strip()).total_seconds()
    except ValueError:
        seconds = -1
    if seconds < 0:
        raise ValueError(f"must be a duration such as 0s, 90s, 1h30m or 14d, not {quoted(str(value))}")
    return seconds


def _longer_than_zero(seconds: float) -> float:
    if not seconds:
        raise ValueError("must be longer than 0s; leave it out to get the default")
    return seconds


def _parse_bandwidth(value: Any) -> int:
    with suppress(ValueError):
        if not quantity(value) or byte_count(value) >= _LEAST_BANDWIDTH:
            return byte_count(value)
    raise ValueError(
        f"must be the bytes a second, such as 50Mi and at least 1k, or 0 for no limit, not {quoted(str(value))}"
    )


def nearest(word: str, valid: list[str]) -> str:
    """The end of an error message, which suggests the valid word that was probably meant."""
    close = get_close_matches(word, valid, n=1, cutoff=0.5) or get_close_matches(word.lower(), valid, n=1)
    return f"; did you mean {close[0]}?" if close else f"; the choices are {', '.join(valid)}"


def _word_of(kind: Iterable[str]) -> BeforeValidator:
    def check(value: Any) -> str:
        word = "off" if value is False else str(value)  # YAML reads a bare `off` as false
        if word not in list(kind):
            raise ValueError(f"cannot be {quoted(word)}{nearest(word, list(kind))}")
        return word

    return BeforeValidator(check)


def _duration_schema(words: str = "") -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"type": "string", "pattern": f"^({words}{DURATION_PATTERN})$"}, {"enum": [0]}]})


Duration = Annotated[float, BeforeValidator(parse_duration), _duration_schema()]
_NOT_ZERO = {"type": "string", "allOf": [{"pattern": f"^({DURATION_PATTERN})$"}, {"pattern": "[1-9]"}]}
Span = Annotated[Duration, AfterValidator(_longer_than_zero), WithJsonSchema(_NOT_ZERO)]
DurationOrForever = Annotated[
    float | None,
    BeforeValidator(lambda value: None if value == "forever" else parse_duration(value)),
    _duration_schema("forever|"),
]
_BANDWIDTHS = [
    {"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?([kMGT]|[KMGT]i)|[1-9][0-9]{3,})$"},
    {"type": "integer", "minimum": _LEAST_BANDWIDTH},
    {"enum": [0, "0", "", None]},
]
Bandwidth = Annotated[int, BeforeValidator(_parse_bandwidth), WithJsonSchema({"anyOf": _BANDWIDTHS})]
ModeWord = Annotated[Mode, _word_of(Mode), WithJsonSchema({"enum": [*Mode, False]})]
_STANDING = [one for one in Accept if one is not Accept.RECREATE]  # no kind that needs it has such a list
AcceptWord = Annotated[Accept, _word_of(_STANDING), WithJsonSchema({"enum": _STANDING})]
_OBJECTS = ["claims", "jobs", "services"]
ObjectsWord = Annotated[str, _word_of(_OBJECTS), WithJsonSchema({"enum": _OBJECTS})]
Word = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    """Its validator is built when it is first needed, which is never for a command that is given no config file.

    For that, defaults are made with `model_construct`, which validates nothing.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}
