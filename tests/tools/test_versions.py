"""What `make dist` asks of a release's tag."""

import pytest
from click.testing import CliRunner

from tools.generate import versions

VERSION = versions.declared()["version in pyproject.toml"]


def test_the_wheel_the_chart_and_the_default_image_have_one_version():
    done = CliRunner().invoke(versions.check, [f"v{VERSION}"])
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize("tag", [VERSION, f"v{VERSION}-rc1", ""])
def test_any_other_tag_is_refused(tag):
    done = CliRunner().invoke(versions.check, [tag])
    assert done.exit_code == 1 and f"appVersion in Chart.yaml is {VERSION}" in done.output


def test_a_version_that_was_left_behind_is_named(monkeypatch):
    monkeypatch.setattr(versions, "declared", lambda: {"the wheel": "2.0.0", "the chart": "1.0.0"})
    done = CliRunner().invoke(versions.check, ["v2.0.0"])
    assert done.exit_code == 1 and "but the chart is 1.0.0." in done.output
