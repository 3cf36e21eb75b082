"""What a shell, or kubectl, is offered when somebody presses Tab. None of it contacts a cluster."""

import sys
from contextlib import suppress

import click
from click.shell_completion import CompletionItem, ShellComplete

from unstuck.cli.main import COMPLETION_VARIABLE, unstuck
from unstuck.errors import UnstuckError

# Cobra's directives, which end the answer to kubectl.
_OFFER_FILES, _OFFER_NO_FILES = ":0", ":4"


def files(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def contexts(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from unstuck.kube import kubeconfig

    with suppress(UnstuckError, OSError):
        paths = [path for path in kubeconfig.named_by(context.params.get("kubeconfig")) if path.is_file()]
        return [
            name for name in kubeconfig.merged(paths).names("context") if name.startswith(typed) and name.isprintable()
        ]
    return []


def for_kubectl() -> None:
    """The program `kubectl_complete-unstuck`, which kubectl runs with the words after `kubectl unstuck`."""
    *before, typed = sys.argv[1:] or [""]
    offered = ShellComplete(unstuck, {}, "unstuck", COMPLETION_VARIABLE).get_completions(before, typed)
    for item in offered:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_OFFER_FILES if any(item.type == "file" for item in offered) else _OFFER_NO_FILES)
