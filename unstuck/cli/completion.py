"""What a shell, or kubectl, is offered when somebody presses Tab."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

import click
from click.shell_completion import CompletionItem, ShellComplete

from unstuck.cli.main import COMPLETION_VARIABLE, unstuck
from unstuck.errors import UnstuckError
from unstuck.kube.client import Query, connect
from unstuck.kube.objects import name_of
from unstuck.kube.resources import NAMESPACE, Resource

Complete = Callable[[click.Context, click.Parameter, str], list[str]]
_SECONDS = 3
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


def namespaces(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in _names(context, NAMESPACE) if name.startswith(typed)]


def objects(kinds: Sequence[Resource]) -> Complete:
    """A name alone is of the first kind."""

    def complete(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
        word, slash, _ = typed.rpartition("/")
        if slash:
            offered = [f"{word}/{name}" for one in kinds if one.is_called(word) for name in _names(context, one)]
        else:
            offered = [*_names(context, kinds[0]), *(f"{one.short_name}/" for one in kinds[1:])]
        return [one for one in offered if one.startswith(typed)]

    return complete


def _names(context: click.Context, resource: Resource) -> list[str]:
    """None if the cluster does not give them at once."""
    given = context.params

    async def read() -> list[str]:
        async with asyncio.timeout(_SECONDS), connect(given.get("kubeconfig"), given.get("context")) as kube:
            query = Query(resource, given.get("namespace") or kube.credentials.namespace, metadata_only=True)
            return [name for name in map(name_of, await kube.select(query)) if name.isprintable()]

    with suppress(UnstuckError, OSError):
        return asyncio.run(read())
    return []


def for_kubectl() -> None:
    """The program `kubectl_complete-unstuck`, which kubectl runs with the words after `kubectl unstuck`."""
    *before, typed = sys.argv[1:] or [""]
    offered = ShellComplete(unstuck, {}, "unstuck", COMPLETION_VARIABLE).get_completions(before, typed)
    for item in offered:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_OFFER_FILES if any(item.type == "file" for item in offered) else _OFFER_NO_FILES)
