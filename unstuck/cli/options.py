"""The options that commands share, and running a command against the cluster."""

import asyncio
import functools
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from unstuck.cli import completion, terminal
from unstuck.cli.suggestions import Flags, Suggestions
from unstuck.config import model as config
from unstuck.config.model import Config
from unstuck.config.settings import parse_duration
from unstuck.errors import UnstuckError
from unstuck.kube.client import Kube, connect
from unstuck.kube.impersonation import Impersonation
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.objects import is_name
from unstuck.text import quoted

T = TypeVar("T")
Command = Callable[..., Any]


@dataclass(frozen=True)
class Target:
    """Which cluster, as whom, and under which config."""

    kubeconfig: str | None
    context: str | None
    config: Config
    impersonation: Impersonation
    suggestions: Suggestions

    def run(self, work: Callable[[Kube], Awaitable[T]]) -> T:
        async def connected() -> T:
            async with connect(self.kubeconfig, self.context, self.impersonation, terminal.lent) as kube:
                return await work(kube)

        if sys.platform == "win32":
            return asyncio.run(connected())
        import uvloop

        return uvloop.run(connected())


def target(command: Command, user_flags: tuple[str, ...] = ("--as", "--as-user")) -> Command:
    @click.option("--kubeconfig", metavar="FILE", shell_complete=completion.files, help="As for kubectl.")
    @click.option("--context", metavar="NAME", shell_complete=completion.contexts, help="As for kubectl.")
    @click.option(*user_flags, "as_user", metavar="USER", callback=checked(_user), help="Impersonate this user.")
    @click.option("--as-group", metavar="GROUP", multiple=True, help="Impersonate this group too; repeatable.")
    @click.option("--as-uid", metavar="UID", default="", help="Impersonate this UID too.")
    @click.option(
        "--config",
        "config_file",
        metavar="FILE",
        type=Path,
        shell_complete=completion.files,
        help="kube-unstuck's config file.",
    )
    @functools.wraps(command)
    def with_target(
        kubeconfig: str | None,
        context: str | None,
        as_user: str | None,
        as_group: tuple[str, ...],
        as_uid: str,
        config_file: Path | None,
        **others: Any,
    ) -> Any:
        if config_file and others.get("installed"):
            raise click.UsageError("give --config or --installed-config, not both")
        given = [("kubeconfig", kubeconfig), ("context", context), ("as", as_user), ("as-uid", as_uid)]
        given += [*(("as-group", group) for group in as_group), ("config", str(config_file or ""))]
        suggestions = Suggestions([*((flag, value) for flag, value in given if value), *_installation_flags(others)])
        impersonation = Impersonation(as_user or "", as_uid, as_group)
        try:
            return command(Target(kubeconfig, context, config.load(config_file), impersonation, suggestions), **others)
        except UnstuckError as error:
            error.args = (suggestions.completed(str(error)),)
            raise

    return with_target


def _installation_flags(options: dict[str, Any]) -> Flags:
    named = {"install-namespace": options.get("install_namespace"), "name": options.get("install_name")}
    flags: Flags = [(flag, value) for flag, value in named.items() if value not in (None, DEFAULT_NAME)]
    return [*flags, ("installed-config", None)] if options.get("installed") else flags


def _user(text: str) -> str:
    if not text:  # as from a shell variable that is not set
        raise ValueError("is empty, which would leave you your own rights")
    return text


def checked(parse: Callable[[str], T]) -> Callable[[click.Context, click.Parameter, str | None], T | None]:
    def callback(_context: click.Context, _parameter: click.Parameter, text: str | None) -> T | None:
        try:
            return None if text is None else parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"{quoted(text)} is not a Kubernetes name")
    return text


NAME, DURATION = checked(_name), checked(parse_duration)


def namespace(text: str, **more: Any) -> Callable[[Command], Command]:
    more["shell_complete"] = completion.namespaces
    return click.option("-n", "--namespace", metavar="NS", callback=NAME, help=text, **more)


install_namespace = click.option(
    "--install-namespace",
    metavar="NS",
    default=DEFAULT_NAME,
    show_default=True,
    callback=NAME,
    help="Where kube-unstuck is installed.",
)
install_name = click.option(
    "--name",
    "install_name",
    metavar="N",
    default=DEFAULT_NAME,
    show_default=True,
    callback=NAME,
    help="What the installation's objects are called.",
)
installed = click.option(
    "--installed-config", "installed", is_flag=True, help="Use the config that is installed in the cluster."
)
output = click.option(
    "-o", "--output", type=click.Choice(["table", "json"]), default="table", help="The output format."
)
