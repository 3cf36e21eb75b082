"""Writing to a terminal or a pipe.

What is printed includes names and messages from the cluster, so none of it is ever read as markup or as an escape
sequence. Lines are never wrapped or cut, so that a command in them can be copied.

The parts of rich that move are imported where they are used, since a command that only prints would start slower.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import click
from rich.cells import cell_len

from unstuck.text import printable

if TYPE_CHECKING:
    from rich.spinner import Spinner

# Sets a named bar's words, its figures as text, how much is done, and of how much.
ShowBar = Callable[[str, str, str, int, int], None]
_FIGURES_SECONDS = 10


def line(text: str = "", colour: str | None = None, *, bold: bool = False, err: bool = False) -> None:
    """Print one line. In a pipe it has no colour."""
    # While a spinner turns, rich stands in for these streams and prints above it. click's own would bypass that.
    click.secho(printable(text), sys.stderr if err else sys.stdout, fg=colour, bold=bold or None)


def block(text: str, indent: str = "", colour: str | None = None) -> None:
    for part in text.split("\n"):
        line(indent + part, colour)


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """Return one line for each row, with the columns aligned. The caller may print other lines between them."""
    cells = [[(text, cell_len(text)) for text in map(printable, row)] for row in rows]
    widths = [max(width for _, width in column) for column in zip_longest(*cells, fillvalue=("", 0))]
    padded = ((text + " " * (most - width) for (text, width), most in zip(row, widths, strict=False)) for row in cells)
    return [indent + "  ".join(row).rstrip() for row in padded]


def as_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


class StatusLine:
    """Says what a command waits for: beside a spinner on a terminal, and as plain lines or not at all in a pipe."""

    def __init__(self, spinner: "Spinner | None", in_a_pipe: bool) -> None:
        self._spinner, self._in_a_pipe = spinner, in_a_pipe
        self._shown: list[str] = []

    def __call__(self, text: str) -> None:
        """Show this text. In a pipe, only the lines that the last text did not have are printed."""
        self.quietly(text)
        for part in text.split("\n") if self._in_a_pipe and not self._spinner else ():
            if part and part not in self._shown:
                line(part, err=True)
        self._shown = text.split("\n")

    def quietly(self, text: str) -> None:
        """Show this text on a terminal only."""
        if self._spinner:
            from rich.console import Group
            from rich.text import Text

            # Unlike a printed line it is wrapped, because rich can erase only the rows that it has counted.
            parts = (Text(printable(part), no_wrap=False, overflow="fold") for part in text.split("\n"))
            self._spinner.update(text=Group(*parts))


@contextmanager
def progress(text: str, *, in_a_pipe: bool = False) -> Iterator[StatusLine]:
    """Show a spinner on stderr until the block ends, if that is a terminal."""
    if not sys.stderr.isatty():
        yield StatusLine(None, in_a_pipe)
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    console = Console(stderr=True, soft_wrap=True)
    spinner = Spinner("dots", style="status.spinner")
    status = StatusLine(spinner, in_a_pipe)
    status.quietly(text)
    # Output that is piped to another program must go there, and not above the spinner.
    with Live(spinner, console=console, transient=True, refresh_per_second=12.5, redirect_stdout=sys.stdout.isatty()):
        yield status


@contextmanager
def bars() -> Iterator[ShowBar]:
    """A bar without words is hidden. A pipe gets a line when the words change, and now and then for new figures."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn
    from rich.table import Column

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[figures]}", markup=False),
        TextColumn("{task.fields[words]}", markup=False, table_column=Column(overflow="fold")),
    )
    tasks: dict[str, TaskID] = {}
    said: dict[str, tuple[str, str, float]] = {}
    redirect = sys.stdout.isatty()
    with Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=redirect) as shown:

        def show(name: str, words: str, figures: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = shown.add_task(printable(name), total=None, words="", figures="")
            shown.update(
                tasks[name],
                completed=done,
                total=total or None,
                visible=bool(words),
                words=printable(words),
                figures=figures,
            )
            (last_words, last_figures, at), now = said.get(name, ("", "", 0)), time.monotonic()
            if words != last_words or (figures != last_figures and now - at >= _FIGURES_SECONDS):
                said[name] = words, figures, now
                if words and not console.is_terminal:
                    line(f"{name}: {words}{f'; {figures}' if figures else ''}", err=True)

        yield show
