import sys
from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from unstuck.cli.main import COMPLETION_VARIABLE, unstuck

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def command(shell: str) -> None:
    """Print the script that makes a shell complete commands, flags, checks and contexts.

    \b
    bash, in ~/.bashrc:    source <(unstuck completion bash)
    zsh, in ~/.zshrc:      source <(unstuck completion zsh)
    fish, in config.fish:  unstuck completion fish | source
    """
    program = "kubectl-unstuck" if Path(sys.argv[0]).stem == "kubectl-unstuck" else "unstuck"
    click.echo(_SHELLS[shell](unstuck, {}, program, COMPLETION_VARIABLE).source())
