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
from unstuck.plan import accepting, manifests, memory, upgrade
from unstuck.plan.planning import Plan, Terms
from unstuck.plan.upgrade import Outlook


def _accepted(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> frozenset[str]:
    parse = options.checked(accepting.parse)
    return frozenset(word for text in given for word in parse(context, parameter, text) or ())


def _complete_word(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    before, comma, last = typed.rpartition(",")
    return [
        before + comma + word for word in accepting.WORDS if word.startswith(last) and word not in before.split(",")
    ]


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
@click.option(
    "--accept",
    "accepted",
    metavar="WORD",
    multiple=True,
    callback=_accepted,
    shell_complete=_complete_word,
    help="Plan as if this were accepted on every object, such as move-data; repeatable.",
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
    accepted: frozenset[str],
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
        terms = Terms(await installed_config.read(kube, installation) if installed else target.config, accepted)
        if old:
            return await upgrade.offline(before, wanted, terms, warnings)
        return await upgrade.live(kube, installation, wanted, terms, warnings)

    if old and not installed:
        outlook = asyncio.run(upgrade.offline(before, wanted, Terms(target.config, accepted), warnings))
    else:
        outlook = _with_flags(target.run(connected), target.suggestions.completed)
    (plan_output.as_json if output == "json" else plan_output.as_text)(outlook)
    for warning in outlook.warnings:
        render.line(f"unstuck: warning: {warning}", err=True)
    sys.exit(outlook.refused > 0)


def _with_flags(outlook: Outlook, completed: Callable[[str], str]) -> Outlook:
    def plans(found: list[Plan]) -> list[Plan]:
        return [replace(one, decision=replace(one.decision, message=completed(one.decision.message))) for one in found]

    others = [replace(one, remedies=list(map(completed, one.remedies))) for one in outlook.others]
    return replace(outlook, statefulsets=plans(outlook.statefulsets), workloads=plans(outlook.workloads), others=others)
