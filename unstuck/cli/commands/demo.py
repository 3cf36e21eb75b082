import sys

import click

from unstuck.demo import story


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave the cluster up to play with, until Ctrl-C.")
def command(keep: bool) -> None:
    """Stage seven incidents on a local control plane, install kube-unstuck, and show each one cured.

    It needs no Docker and no root, and never touches your kubeconfig.
    """
    sys.exit(not story.tell(keep))
