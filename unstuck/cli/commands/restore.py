from functools import partial

import click

from unstuck.cli import objects, options
from unstuck.cli.objects import Named
from unstuck.cli.output import render
from unstuck.history import writing
from unstuck.history.record import Type
from unstuck.kube.client import Kube
from unstuck.kube.objects import is_name
from unstuck.kube.resources import CLAIM, Ref
from unstuck.moves.volumes import set_aside
from unstuck.text import quoted

_NOT_A_USER = "In restore, --as gives the claim a new name. To impersonate a user, give --as-user."


def _claim_name(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"{quoted(text)} is not a Kubernetes name. {_NOT_A_USER}")
    return text


@click.command("restore")
@options.namespace("The claim's namespace.", required=True)
@objects.argument((CLAIM,), metavar="CLAIM", required=True)
@click.option(
    "--as",
    "new_name",
    metavar="NAME",
    callback=options.checked(_claim_name),
    help="Bring it back under this name. To impersonate a user, see --as-user.",
)
@click.option(
    "--volume", metavar="NAME", callback=options.NAME, help="Which one, if several were set aside for this claim."
)
@options.install_namespace
@partial(options.target, user_flags=("--as-user",))
def command(
    target: options.Target,
    namespace: str,
    named: Named,
    new_name: str | None,
    volume: str | None,
    install_namespace: str,
) -> None:
    """Bring back a claim that was set aside, onto the same volume. If it is interrupted, run it again."""
    acting = target.impersonation
    if new_name and not acting.user and (acting.groups or acting.uid):
        raise click.UsageError(_NOT_A_USER)
    name = new_name or named.name

    async def restore(kube: Kube) -> str:
        bound_to = await set_aside.restore(kube, namespace, named.name, name, volume)
        said = f"it was restored onto {bound_to}, the volume that {named.name} had"
        await writing.note(kube, Ref(CLAIM, namespace, name), Type.RESTORE, said)
        return bound_to

    with render.progress(f"Restoring {namespace}/{name}"):
        bound_to = target.run(restore)
    render.line(f"The claim {namespace}/{name} is back, bound to volume {bound_to}.", "green")
