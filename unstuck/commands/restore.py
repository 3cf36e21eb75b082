import click

from auditor import set_aside
from unstuck import options, render


@click.command("restore")
@options.namespace("The claim's namespace.", required=True)
@click.argument("claim", callback=options.NAME)
@click.option("--as", "new_name", metavar="NAME", callback=options.NAME, help="Bring it back under this name.")
@click.option(
    "--volume", metavar="NAME", callback=options.NAME, help="Which one, if several were set aside for this claim."
)
@options.install_namespace
@options.target
def command(
    target: options.Target, namespace: str, claim: str, new_name: str | None, volume: str | None, install_namespace: str
) -> None:
    """Bring back a claim that was set aside, onto the same volume. If it is interrupted, run it again."""
    name = new_name or claim
    with render.progress(f"Restoring {namespace}/{name}"):
        bound_to = target.run(lambda kube: set_aside.restore(kube, namespace, claim, name, volume))
    render.line(f"The claim {namespace}/{name} is back, bound to volume {bound_to}.", "green")
