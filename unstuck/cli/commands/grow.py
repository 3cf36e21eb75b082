import sys

import click

from unstuck.changes.growing import choosing, growth, sizes
from unstuck.cli import objects, options
from unstuck.cli.output import grow as grow_output
from unstuck.cli.output import render
from unstuck.kube.client import Kube


@click.command("grow")
@objects.argument(choosing.KINDS, metavar="OBJECT", required=True)
@click.argument("size", callback=options.checked(sizes.parse))
@objects.namespace
@click.option(
    "--claim", metavar="NAME", callback=options.NAME, help="The claim template or claim, if the object has several."
)
@click.option(
    "--timeout",
    metavar="D",
    default="10m",
    show_default=True,
    callback=options.DURATION,
    help="How long to wait for the volumes.",
)
@options.output
@options.target
def command(
    target: options.Target,
    named: objects.Named,
    size: str,
    namespace: str | None,
    claim: str | None,
    timeout: float,
    output: str,
) -> None:
    """Grow the claims of OBJECT to SIZE, such as 20Gi, and wait until the volumes have grown.

    OBJECT is a StatefulSet's name, or deploy/NAME, ds/NAME, job/NAME, pod/NAME or pvc/NAME. Its manifest is left as it
    is, and what to put there is printed.

    It uses your own rights, and needs nothing installed. If it is interrupted, run it again.
    """
    scope = objects.scope_of(namespace, False, named)

    async def connected(kube: Kube) -> growth.Growth:
        ref = named.within(scope.namespace(kube))
        with render.progress(f"Growing the claims of {ref}", in_a_pipe=True) as show:
            return await growth.grow(kube, ref, claim, size, timeout, show)

    done = target.run(connected)
    (grow_output.as_json if output == "json" else grow_output.as_text)(done)
    for warning in done.warnings:
        render.line(f"unstuck: warning: {warning}", err=True)
    sys.exit(not done.is_done)
