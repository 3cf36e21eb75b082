"""Running `unstuck` in this process, which saves starting Python each time."""

from click.testing import CliRunner

from unstuck.cli.main import unstuck as group


def unstuck(*arguments, stdin=None):
    return CliRunner().invoke(group, list(map(str, arguments)), input=stdin, catch_exceptions=False)
