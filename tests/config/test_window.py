from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unstuck.config import model
from unstuck.config.window import Window
from unstuck.errors import UnstuckError

NIGHTS = {"start": "22:00", "end": "04:00", "timeZone": "Europe/Berlin"}
HOUR = 3600


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("window", "now", "seconds", "first"),
    [
        ({}, "2027-01-06T12:00Z", 90 * 86400, "2027-01-06T12:00Z"),
        (NIGHTS, "2027-01-06T12:00+01", 60, "2027-01-06T22:00+01"),
        (NIGHTS, "2027-01-06T23:59:30+01", 600, "2027-01-06T23:59:30+01"),
        (NIGHTS, "2027-01-07T03:59+01", 60, "2027-01-07T03:59+01"),
        (NIGHTS, "2027-01-07T03:59+01", 61, "2027-01-07T22:00+01"),
        (NIGHTS, "2027-01-07T04:00+01", 0, "2027-01-07T22:00+01"),
        (NIGHTS, "2027-01-07T12:00+01", 6 * HOUR + 1, None),
        # Friday's night lasts into Saturday, and Friday's small hours belong to Thursday's.
        (NIGHTS | {"days": ["fri"]}, "2027-01-09T01:00+01", 60, "2027-01-09T01:00+01"),
        (NIGHTS | {"days": ["fri"]}, "2027-01-08T01:00+01", 60, "2027-01-08T22:00+01"),
        (NIGHTS | {"days": ["Sunday"]}, "2027-01-11T01:00+01", 60, "2027-01-11T01:00+01"),
        ({"days": ["sa", "su"]}, "2027-01-06T12:00Z", 48 * HOUR, "2027-01-09T00:00Z"),
        ({"start": "9pm", "end": "23:59:59"}, "2027-01-06T12:00Z", 3 * HOUR, "2027-01-06T21:00Z"),
        ({"start": "12am", "end": "12:30PM"}, "2027-01-06T12:30Z", 1, "2027-01-07T00:00Z"),
        # The night in which the clocks go forward has five hours, and that in which they go back has seven.
        (NIGHTS, "2027-03-27T12:00+01", 5 * HOUR, "2027-03-27T22:00+01"),
        (NIGHTS, "2027-03-27T12:00+01", 5 * HOUR + 1, "2027-03-28T22:00+02"),
        (NIGHTS, "2027-10-29T12:00+02", 7 * HOUR, "2027-10-30T22:00+02"),
        (NIGHTS | {"end": "02:00"}, "2027-03-28T01:30+01", 1800, "2027-03-28T01:30+01"),
        (NIGHTS | {"start": "02:30"}, "2027-03-28T01:00+01", 60, "2027-03-28T03:00+02"),
        (NIGHTS | {"start": "02:00", "end": "03:00"}, "2027-03-28T01:00+01", 60, "2027-03-29T02:00+02"),
        (NIGHTS | {"start": "02:00", "end": "03:00"}, "2027-10-31T01:00+02", 2 * HOUR, "2027-10-31T02:00+02"),
        (NIGHTS | {"end": "02:30"}, "2027-10-31T02:20+02", 900, "2027-10-31T02:00+01"),
    ],
)
def test_a_stop_is_put_off_until_it_would_end_inside_the_window(window, now, seconds, first):
    assert Window.model_validate(window).next_fit(at(now), seconds) == (first and at(first))


@settings(max_examples=60)
@given(
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "Europe/London"]),
    st.sampled_from(["2027-03-13", "2027-03-27", "2027-04-03", "2027-10-02", "2027-10-30", "2027-11-06"]),
    st.integers(0, 23),
    st.integers(1, 23),
    st.integers(0, 2 * 86400),
    st.integers(0, HOUR),
)
def test_the_clock_on_the_wall_is_inside_the_window_for_the_whole_stop(zone, day, start, hours, later, seconds):
    window = Window.model_validate({"start": f"{start}:00", "end": f"{(start + hours) % 24}:00", "timeZone": zone})
    now = at(f"{day}T00:00Z") + later
    first = window.next_fit(now, seconds)
    assert now <= first <= now + 50 * HOUR
    for moment in (first, *range(int(first), int(first) + seconds, 59)):
        assert (datetime.fromtimestamp(moment, ZoneInfo(zone)) - timedelta(hours=start)).hour < hours


def test_a_time_needs_no_quotes():
    assert model.parse("moves: {window: {start: 22:00, end: 4:30}}", "c").moves.window.end == "04:30"


@pytest.mark.parametrize(
    ("window", "says"),
    [
        ("{start: '25:00'}", "time of day"),
        ("{end: 4}", "time of day"),
        ("{days: [weekend]}", "day of the week"),
        ("{days: []}", "at least 1"),
        ("{timeZone: Berlin}", "time zone"),
        ("{timeZone: ../etc}", "time zone"),
        ("{timezone: UTC}", "did you mean timeZone"),
    ],
)
def test_a_bad_window_is_an_error_that_names_the_cause(window, says):
    with pytest.raises(UnstuckError, match=says):
        model.parse(f"moves: {{window: {window}}}", "config")
