from functools import partial

import click

from unstuck.cli import options
from unstuck.cli.output import render
from unstuck.kube.objects import is_name
from unstuck.moves.volumes import set_aside
from unstuck.text import quoted

_NOT_A_USER = "In restore, --as gives the claim a new name. To impersonate a user, give --as-user."


def _claim_name(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"{quoted(text)} is not a Kubernetes name. {_NOT_A_USER}")
    return text


@click.command("restore")
@options.namespace("The claim's namespace.", required=True)
@click.argument("claim", callback=options.NAME)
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
    target: options.Target, namespace: str, claim: str, new_name: str | None, volume: str | None, install_namespace: str
) -> None:
    """Bring back a claim that was set aside, onto the same volume. If it is interrupted, run it again."""
    acting = target.impersonation
    if new_name and not acting.user and (acting.groups or acting.uid):
        raise click.UsageError(_NOT_A_USER)
    name = new_name or claim
    with render.progress(f"Restoring {namespace}/{name}"):
        bound_to = target.run(lambda kube: set_aside.restore(kube, namespace, claim, name, volume))
    render.line(f"The claim {namespace}/{name} is back, bound to volume {bound_to}.", "green")
