import re
import sys

import click

from unstuck.cli import objects, options
from unstuck.cli.moving import fitting, leaving
from unstuck.cli.moving.request import MoveRequest
from unstuck.cli.objects import Named
from unstuck.kube.resources import CLAIM, STATEFUL_SET
from unstuck.moves.command.surveying import Selection
from unstuck.moves.state import Destination
from unstuck.text import quoted


def _zone(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", text, re.ASCII):
        raise ValueError(f"{quoted(text)} is not the name of a zone")
    return text


@click.command("move")
@options.namespace("The namespace. Without a name, all in it that is tied to the place.")
@objects.argument((STATEFUL_SET, CLAIM), "subject", "[SET | pvc/NAME]")
@click.option("-A", "--all-namespaces", is_flag=True, help="All StatefulSets and claims that are tied to the place.")
@click.option("--to-class", metavar="C", callback=options.NAME, help="For pvc/NAME, if its manifest names no class.")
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
    help="Give up its move, whoever began it, or the open moves with these flags, and remove the new claims.",
)
@click.option("--now", is_flag=True, help="Wait neither for a turn in the auditor's queue nor for moves.window.")
@options.install_namespace
@options.install_name
@options.target
def command(
    target: options.Target,
    namespace: str | None,
    subject: Named | None,
    all_namespaces: bool,
    to_class: str | None,
    off_node: str | None,
    off_zone: str | None,
    to_node: str | None,
    image: str | None,
    cancel: bool,
    now: bool,
    install_namespace: str,
    install_name: str,
) -> None:
    """Move the data of claims to new volumes. A StatefulSet's are moved one replica at a time.

    With --off-node, --off-zone or --to-node, it takes them to another place. Without, it moves those of SET that differ
    from their template, or pvc/NAME to another class, or goes on with the move that is open.

    It uses your own rights, and needs nothing installed. If it is interrupted, run it again.
    """
    has_destination, name = bool(off_node or off_zone or to_node), subject and subject.name
    if to_class and not (subject and subject.resource == CLAIM):
        raise click.UsageError("--to-class is for pvc/NAME; a StatefulSet's class is in its claim template")
    if bool(namespace) == all_namespaces:
        raise click.UsageError("give -n or -A, not both" if namespace else "give a namespace with -n, or -A for all")
    if name and all_namespaces:
        raise click.UsageError("a SET needs its namespace: give -n in place of -A")
    if off_node and off_zone:
        raise click.UsageError("give --off-node or --off-zone, not both")
    if not (name or has_destination):
        raise click.UsageError(f"give {'a SET, or ' * bool(namespace)}--off-node, --off-zone or --to-node")
    selection = Selection.of(subject.within(namespace or "")) if subject else Selection(namespace or "")
    destination = Destination(off_node or "", off_zone or "", to_node or "")
    request = MoveRequest(target, selection, destination, image, cancel, install_namespace, to_class, now, install_name)
    run = leaving.run if has_destination else fitting.run
    sys.exit(target.run(lambda kube: run(request, kube)))
