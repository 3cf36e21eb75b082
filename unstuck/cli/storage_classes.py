"""The flag --class."""

from collections.abc import Callable

import click

from unstuck.cli import completion, options
from unstuck.cli.options import Command
from unstuck.kube.objects import is_name
from unstuck.kube.resources import STORAGE_CLASS
from unstuck.text import quoted


def _name(text: str) -> str:
    if not is_name(text):  # an empty one may be a shell variable that is not set
        raise ValueError(f"{quoted(text)} is not the name of a storage class")
    return text


def option(text: str) -> Callable[[Command], Command]:
    return click.option(
        "--class",
        "storage_class",
        metavar="C",
        callback=options.checked(_name),
        shell_complete=completion.objects([STORAGE_CLASS]),
        help=text,
    )
