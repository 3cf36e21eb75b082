import asyncio
import sys

import click

from unstuck import manifests, options, plan_output, render, upgrade
from unstuck_core.installation import DEFAULT_NAME, Installation


@click.command("plan")
@click.option(
    "-f",
    "--filename",
    "new",
    metavar="NEW",
    required=True,
    multiple=True,
    help="A file, a folder, or - for stdin; repeatable.",
)
@click.option("--from", "old", metavar="OLD", multiple=True, help="Compare with these manifests, and use no cluster.")
@options.namespace("For manifests that name no namespace.")
@options.output
@options.install_namespace
@click.option(
    "--name",
    default=DEFAULT_NAME,
    show_default=True,
    callback=options.NAME,
    help="What the installation's objects are called.",
)
@options.target
def command(
    target: options.Target,
    new: tuple[str, ...],
    old: tuple[str, ...],
    namespace: str | None,
    output: str,
    install_namespace: str,
    name: str,
) -> None:
    """Show what would happen to the objects in the manifests if they were applied. Changes nothing."""
    if (*new, *old).count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    # Files first, so that a bad one is reported with or without a cluster.
    warnings: list[str] = []
    wanted = manifests.read(new, namespace or "", warnings.append)
    if old:
        before = manifests.read(old, namespace or "", warnings.append)
        outlook = asyncio.run(upgrade.offline(before, wanted, target.config, warnings))
    else:
        installation = Installation(install_namespace, name)
        outlook = target.run(lambda kube: upgrade.live(kube, installation, wanted, target.config, warnings))
    (plan_output.as_json if output == "json" else plan_output.as_text)(outlook)
    for warning in outlook.warnings:
        render.line(f"unstuck: warning: {warning}", err=True)
    sys.exit(outlook.is_refused)
