"""The hours in which a move may stop a replica. They go by the clock on the wall, whatever daylight saving does."""

import math
import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from unstuck.config.settings import DAY, MINUTE, Section
from unstuck.text import quoted

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_PATTERN = "(?:" + "|".join(f"{day[:2]}|{day[:3]}|{day}" for day in _DAYS) + ")"
_TIME_PATTERN = r"(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00|(0?[1-9]|1[0-2])(:[0-5][0-9])? ?[aApP][mM])"
_MINUTES_A_DAY = 24 * 60
_HORIZON = 15 * DAY  # a weekly window that daylight saving skips comes again within it


def _day(value: Any) -> str:
    word = str(value).strip().lower()
    if not re.fullmatch(_DAY_PATTERN, word):
        raise ValueError(f"must be a day of the week, such as mon or saturday, not {quoted(str(value))}")
    return next(day for day in _DAYS if day.startswith(word))


def _time(value: Any) -> str:
    """As HH:MM. Seconds round up, so that 23:59:59 is midnight."""
    text = str(value).strip().lower()
    if not re.fullmatch(_TIME_PATTERN, text):
        raise ValueError(f'must be a time of day in quotes, such as "22:00" or "10pm", not {quoted(str(value))}')
    hour, minute, second = [*map(int, re.findall(r"\d+", text)), 0, 0][:3]
    hour = hour % 12 + 12 * text.endswith("pm") if text.endswith("m") else hour
    return "{:02}:{:02}".format(*divmod((hour * 60 + minute + bool(second)) % _MINUTES_A_DAY, 60))


def _zone(name: str) -> str:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name).key
    raise ValueError(f"must be a time zone such as UTC or Europe/Berlin, not {quoted(name)}")


def _any_case(pattern: str) -> str:
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", pattern)


_Day = Annotated[
    str, BeforeValidator(_day), WithJsonSchema({"pattern": f"^{_any_case(_DAY_PATTERN)}$", "type": "string"})
]
_Time = Annotated[str, BeforeValidator(_time), WithJsonSchema({"pattern": f"^{_TIME_PATTERN}$", "type": "string"})]


class Window(Section):
    days: Annotated[tuple[_Day, ...], Field(min_length=1)] = _DAYS  # on which it opens. It may close on the next.
    start: _Time = "00:00"
    end: _Time = "00:00"
    time_zone: Annotated[str, AfterValidator(_zone)] = "UTC"

    def is_open(self, moment: float) -> bool:
        local = self._local(moment)
        start, end, now = self.start, self.end, f"{local:%H:%M}"
        if now >= start:
            return _DAYS[local.weekday()] in self.days and (now < end or end <= start)
        return now < end <= start and _DAYS[local.weekday() - 1] in self.days

    def next_fit(self, now: float, seconds: float) -> float | None:
        """The first moment from now on after which it stays open for so long. None if it never does."""
        if self.start == self.end and set(self.days) == set(_DAYS):
            return now
        since, first = None, math.floor(now / MINUTE)
        for minute in range(first, first + int(_HORIZON / MINUTE)):
            if not self.is_open(minute * MINUTE):
                since = None
                continue
            since = since or max(now, minute * MINUTE)
            if (minute + 1) * MINUTE >= since + seconds:
                return since
        return None

    def say(self, moment: float) -> str:
        return f"{self._local(moment):%a %H:%M} {self.time_zone}"

    def _local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.time_zone))
