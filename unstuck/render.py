"""Writing to a terminal or a pipe. Nothing that is printed is ever read as markup or as an escape sequence."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console
from rich.status import Status
from rich.text import Text

from unstuck_core.text import printable

_spinner: Status | None = None  # it must step aside for each line that is printed


def line(text: str = "", colour: str | None = None, *, bold: bool = False, err: bool = False) -> None:
    """Never wrapped, so that a command can be copied. Colour is dropped in a pipe."""
    if _spinner:
        _spinner.stop()
    click.secho(printable(text), fg=colour, bold=bold or None, err=err)
    if _spinner:
        _spinner.start()


def block(text: str, indent: str = "", colour: str | None = None) -> None:
    for part in text.split("\n"):
        line(indent + part, colour)


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def as_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


class StatusLine:
    """A spinner on a terminal. In a pipe it prints each new text once, or nothing."""

    def __init__(self, status: Status | None, in_a_pipe: bool) -> None:
        self._status, self._in_a_pipe = status, in_a_pipe
        self._shown: list[str] = []

    def __call__(self, text: str) -> None:
        self.quietly(text)
        for part in text.split("\n") if self._in_a_pipe and not self._status else ():
            if part and part not in self._shown:
                line(part, err=True)
        self._shown = text.split("\n")

    def quietly(self, text: str) -> None:
        """Only on a terminal."""
        if self._status:
            self._status.update(Text("\n  ".join(map(printable, text.split("\n")))))


@contextmanager
def progress(text: str, *, in_a_pipe: bool = False) -> Iterator[StatusLine]:
    global _spinner
    console = Console(stderr=True)
    if not console.is_terminal:
        yield StatusLine(None, in_a_pipe)
        return
    _spinner = console.status(Text(printable(text)))
    _spinner.start()
    try:
        yield StatusLine(_spinner, in_a_pipe)
    finally:
        _spinner.stop()
        _spinner = None
