"""The `unstuck` command. Each subcommand is imported only when it runs, so that the daemons stay small."""

import gc
import importlib
import io
import re
import sys

import click
from click.shell_completion import CompletionItem

from unstuck.errors import UnstuckError

COMPLETION_VARIABLE = "_UNSTUCK_COMPLETE"
COMMANDS = {
    "audit": "Find what is stuck, such as locks, claims and drains.",
    "plan": "Show what an apply would do, and whether any of it would be refused.",
    "status": "Show the changes under way and the volumes set aside.",
    "history": "Show who asked for which change, move or fix, and how it ended.",
    "pause": "Hold a change where it is, with every replica running.",
    "continue": "Let a paused change go on.",
    "cancel": "Give a change up, and say what could not be undone.",
    "volumes": "List claims by class, and the volumes set aside.",
    "grow": "Grow the claims of a workload now.",
    "free": "Free the old volumes that moves have left.",
    "move": "Move claims off a node or a zone, or to fit their template.",
    "restore": "Bring back a claim that was set aside.",
    "resume": "Finish changes and release held replicas when no auditor can.",
    "completion": "Print the completion script for bash, zsh or fish.",
    "demo": "Stage and cure seven incidents on a local control plane.",
    "webhook": "Run the admission server.",
    "auditor": "Run the audit loop.",
}


class _Lazy(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        gc.disable()  # an import leaves no garbage, and looking for some is a tenth of its time
        try:
            command: click.Command = importlib.import_module(f"unstuck.cli.commands.{cmd_name}").command
        finally:
            gc.enable()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """click's own would import every command for its line of help."""
        commands = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """kubectl takes `-o=json`, where click would make the = a part of the value."""
        return super().parse_args(ctx, [re.sub(r"^(-[fno])=(?=.)", r"\1", word) for word in args])

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except UnstuckError as error:
            click.echo(f"unstuck: {error}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=_Lazy, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kube-unstuck")
def unstuck() -> None:
    """Gets Kubernetes deployments unstuck, safely.

    Exits with 0 if nothing is left to do, 1 if something is, and 2 if it could not do its whole job.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Under PYTHONUNBUFFERED, Python drops the rest of a write that was interrupted, as by Ctrl-Z.
        sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, "backslashreplace", closefd=False)  # noqa: SIM115
    unstuck(prog_name="unstuck", complete_var=COMPLETION_VARIABLE)
