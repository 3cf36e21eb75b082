"""The section `timings` of the config file."""

import pytest

from unstuck.config import model as config
from unstuck.errors import UnstuckError


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("poll: 0s", "timings.poll must be longer than 0s"),
        ("lease: 0s", "timings.lease must be longer than 0s"),
        ("lease: 1500ms", "timings.lease must be a whole number of seconds, such as 2s"),
        ("watch: 500ms", "timings.watch must be a whole number of seconds, such as 1s"),
        ("retry: 5", "timings.retry must be a duration"),
        ("wiatingEvent: 1s", "timings.wiatingEvent is not a config key; did you mean waitingEvent?"),
    ],
)
def test_a_bad_timing_is_refused_with_its_line_and_what_to_write(tmp_path, line, says):
    (tmp_path / "config.yaml").write_text(f"timings:\n  {line}\n")
    with pytest.raises(UnstuckError) as error:
        config.load(tmp_path / "config.yaml")
    assert f"line 2: {says}" in str(error.value)
