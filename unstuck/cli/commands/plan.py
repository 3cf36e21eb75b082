import asyncio
import sys
from collections.abc import Callable
from dataclasses import replace

import click

from unstuck.cli import completion, options
from unstuck.cli.output import plan as plan_output
from unstuck.cli.output import render
from unstuck.config import installed as installed_config
from unstuck.kube.client import Kube
from unstuck.kube.installation import Installation
from unstuck.plan import manifests, memory, upgrade
from unstuck.plan.planning import Plan
from unstuck.plan.upgrade import Outlook


@click.command("plan")
@click.option(
    "-f",
    "--filename",
    "new",
    metavar="NEW",
    required=True,
    multiple=True,
    shell_complete=completion.files,
    help="A file, a folder, or - for stdin; repeatable.",
)
@click.option(
    "--from",
    "old",
    metavar="OLD",
    multiple=True,
    shell_complete=completion.files,
    help="Compare with these manifests, and not with the cluster.",
)
@options.namespace("For manifests that name no namespace.")
@options.output
@options.install_namespace
@options.install_name
@options.installed
@options.target
@memory.naming_the_limit()
def command(
    target: options.Target,
    new: tuple[str, ...],
    old: tuple[str, ...],
    namespace: str | None,
    output: str,
    install_namespace: str,
    install_name: str,
    installed: bool,
) -> None:
    """Show what would happen to the objects in the manifests if they were applied. Changes nothing."""
    if (*new, *old).count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    # Files first, so that a bad one is reported with or without a cluster.
    warnings: list[str] = []
    wanted = manifests.read(new, namespace or "", warnings.append)
    before = manifests.read(old, namespace or "", warnings.append, may_list_nothing=True)
    installation = Installation(install_namespace, install_name)

    async def connected(kube: Kube) -> Outlook:
        config = await installed_config.read(kube, installation) if installed else target.config
        if old:
            return await upgrade.offline(before, wanted, config, warnings)
        return await upgrade.live(kube, installation, wanted, config, warnings)

    if old and not installed:
        outlook = asyncio.run(upgrade.offline(before, wanted, target.config, warnings))
    else:
        outlook = _with_flags(target.run(connected), target.suggestions.completed)
    (plan_output.as_json if output == "json" else plan_output.as_text)(outlook)
    for warning in outlook.warnings:
        render.line(f"unstuck: warning: {warning}", err=True)
    sys.exit(outlook.is_refused)


def _with_flags(outlook: Outlook, completed: Callable[[str], str]) -> Outlook:
    def plans(found: list[Plan]) -> list[Plan]:
        return [replace(one, decision=replace(one.decision, message=completed(one.decision.message))) for one in found]

    others = [replace(one, remedies=list(map(completed, one.remedies))) for one in outlook.others]
    return replace(outlook, statefulsets=plans(outlook.statefulsets), workloads=plans(outlook.workloads), others=others)
