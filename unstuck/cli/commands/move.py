import re
import sys

import click

from unstuck.cli import options
from unstuck.cli.moving import fitting, leaving
from unstuck.cli.moving.request import MoveRequest
from unstuck.moves.command.surveying import Selection
from unstuck.moves.state import Destination
from unstuck.text import quoted


def _zone(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", text, re.ASCII):
        raise ValueError(f"{quoted(text)} is not the name of a zone")
    return text


@click.command("move")
@options.namespace("The namespace. Without SET, all its StatefulSets that are tied to the place.")
@click.argument("name", metavar="[SET]", required=False, callback=options.NAME)
@click.option("-A", "--all-namespaces", is_flag=True, help="All StatefulSets that are tied to the place.")
@click.option("--off-node", metavar="N", callback=options.NAME, help="Move the replicas whose volumes tie them to it.")
@click.option("--off-zone", metavar="Z", callback=options.checked(_zone), help="The same for a zone.")
@click.option(
    "--to-node",
    metavar="N",
    callback=options.NAME,
    help="In place of the scheduler's choice. Alone, it moves each replica with a volume out of this Node's reach.",
)
@click.option(
    "--image", metavar="I", help="kube-unstuck's image, for the pods that copy. By default the installed one."
)
@click.option(
    "--cancel",
    is_flag=True,
    help="Give up the set's move, whoever began it, or the open moves with these flags, and remove the new claims.",
)
@options.install_namespace
@options.target
def command(
    target: options.Target,
    namespace: str | None,
    name: str | None,
    all_namespaces: bool,
    off_node: str | None,
    off_zone: str | None,
    to_node: str | None,
    image: str | None,
    cancel: bool,
    install_namespace: str,
) -> None:
    """Move the data of StatefulSets' claims to new volumes, one replica at a time.

    With --off-node, --off-zone or --to-node, it takes them to another place. Without, it moves those of SET that differ
    from their template, or goes on with the move that SET has open.

    It uses your own rights, and needs nothing installed. If it is interrupted, run it again.
    """
    has_destination = bool(off_node or off_zone or to_node)
    if bool(namespace) == all_namespaces:
        raise click.UsageError("give -n or -A, not both" if namespace else "give a namespace with -n, or -A for all")
    if name and all_namespaces:
        raise click.UsageError("a SET needs its namespace: give -n in place of -A")
    if off_node and off_zone:
        raise click.UsageError("give --off-node or --off-zone, not both")
    if not (name or has_destination):
        raise click.UsageError(f"give {'a SET, or ' * bool(namespace)}--off-node, --off-zone or --to-node")
    selection = Selection(namespace or "", name or "")
    destination = Destination(off_node or "", off_zone or "", to_node or "")
    request = MoveRequest(target, selection, destination, image, cancel, install_namespace)
    run = leaving.run if has_destination else fitting.run
    sys.exit(target.run(lambda kube: run(request, kube)))
