import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from unstuck.audit.cache import Input
from unstuck.audit.check import Check
from unstuck.audit.checks import CHECKS
from unstuck.audit.evaluation import namespace_of_target
from unstuck.audit.findings import Finding
from unstuck.audit.named_object import NamedObject
from unstuck.audit.one_pass import OnePass, Report
from unstuck.audit.reader import Reader
from unstuck.changes import blocked as blocked_changes
from unstuck.changes.blocked import Unfinished
from unstuck.cli import options
from unstuck.cli.output import audit as audit_output
from unstuck.cli.output import render
from unstuck.config import installed as installed_config
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.formats.annotations import Mode
from unstuck.kube.client import Kube, unless
from unstuck.kube.installation import Installation
from unstuck.kube.resources import NAMESPACE, Ref


@click.command("audit")
@options.namespace("Only this namespace.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace, which is the default.")
@click.option(
    "--check",
    "named",
    metavar="ID",
    multiple=True,
    type=click.Choice([check.id for check in CHECKS]),
    help="Only this check; repeatable. One of: " + ", ".join(check.id for check in CHECKS),
)
@click.option(
    "--object",
    "one_object",
    metavar="KIND/NAME",
    callback=options.checked(NamedObject.parse),
    help="Only this object, such as pvc/data-db-0.",
)
@click.option(
    "--after", metavar="D", callback=options.DURATION, help="How long a state must have lasted, for every check."
)
@click.option("--fix", is_flag=True, help="Fix the checks named by --check, or else those configured as fix.")
@options.output
@options.install_namespace
@options.install_name
@options.installed
@options.target
def command(
    target: options.Target,
    namespace: str | None,
    all_namespaces: bool,
    named: tuple[str, ...],
    one_object: NamedObject | None,
    after: float | None,
    fix: bool,
    output: str,
    install_namespace: str,
    install_name: str,
    installed: bool,
) -> None:
    """Find what is stuck, and say why. Nothing need be installed, and only --fix writes."""
    if namespace and all_namespaces:
        raise click.UsageError("give -n or -A, not both")
    installation = Installation(install_namespace, install_name)

    def choose(given: Config) -> tuple[Config, list[Check[Any]]]:
        config = _with_flags(given, named, after)
        if one_object:
            return config, one_object.checks_among(_chosen(config, named, None))
        return config, _chosen(config, named, namespace)

    # If it can be, a bad choice is reported with or without a cluster.
    chosen = None if installed else choose(target.config)

    async def audit(kube: Kube, show: Callable[[str], None]) -> tuple[Report, Unfinished, str]:
        await kube.request("GET", "/version")
        config, checks = chosen or choose(await installed_config.read(kube, installation))
        with unless(403):
            if namespace and not await kube.get(Ref(NAMESPACE, "", namespace)):
                raise UnstuckError(f"there is no namespace {namespace}")
        read: Counter[Input[Any]] = Counter()

        def reading(source: Input[Any], count: int) -> None:
            read[source] = count
            show(f"Reading the cluster: {read.total():,} objects")

        reader = Reader(kube, installation, reading)
        only = await one_object.find(reader, checks, namespace or "") if one_object else None
        within = (only and namespace_of_target(only)) or namespace or ""
        one_pass = OnePass(reader, config, checks, within, only, fix, lambda one: show(f"Fixing {one.target}"))
        is_whole = not (named or only)
        cache = await one_pass.read(blocked_changes.INPUTS if is_whole else ())
        report = await one_pass.run(cache)
        changes = await blocked_changes.find(kube, installation, cache, within, config) if is_whole else Unfinished()
        report.gaps += changes.gaps
        return report, changes, _where(only, within)

    with render.progress("Reading the cluster") as show:
        report, changes, where = target.run(lambda kube: audit(kube, show))
    completed = target.suggestions.completed
    report.results = [
        (replace(one, remedy=completed(_remedy(one, after))), replace(result, note=completed(result.note)))
        for one, result in report.results
    ]
    changes.blocked = [replace(one, waiting=completed(one.waiting)) for one in changes.blocked]
    if output == "json":
        render.as_json(audit_output.as_json(report, changes))
    else:
        audit_output.print_report(report, changes, where, named, target.suggestions.words("unstuck", "status"))
    audit_output.print_missing_rights([gap for gap in report.gaps if gap.forbidden])
    if failed := dict.fromkeys(gap.check for gap in report.gaps if not gap.forbidden):
        raise UnstuckError(f"could not run{' in full' * any(gap.in_part for gap in report.gaps)}: {', '.join(failed)}")
    # Whoever audits one namespace seldom has the cluster-wide rights that some checks need.
    if any(not namespace or gap.check in named for gap in report.gaps):
        sys.exit(2)
    sys.exit(bool(changes.blocked) or any(result.outcome not in audit_output.SETTLED for _, result in report.results))


def _where(only: Ref | None, namespace: str) -> str:
    if only and namespace_of_target(only) == namespace:
        return f"about {only}"
    return (f"about {only} " if only else "") + (f"in namespace {namespace}" if namespace else "in any namespace")


def _chosen(config: Config, named: tuple[str, ...], namespace: str | None) -> list[Check[Any]]:
    """A check about Nodes or the cluster needs cluster-wide rights, so with `-n` it may have to be named."""
    return [
        check
        for check in CHECKS
        if (check.id in named if named else not namespace or check.runs_for_a_namespace)
        and config.check_mode(check.id) is not Mode.OFF
    ]


def _with_flags(config: Config, named: tuple[str, ...], after: float | None) -> Config:
    for check in CHECKS:
        if after is not None:
            config = config.with_check(check.id, after=after)
        if check.id in named:
            config = config.with_check(check.id, mode=Mode.FIX)  # which takes effect only with --fix
    return config


def _remedy(finding: Finding, after: float | None) -> str:
    """A fix must look as early as this audit did, or it would not find what it is to fix."""
    is_ours = "unstuck audit " in finding.remedy and finding.remedy.endswith(" --fix")
    if is_ours and after is not None and not finding.at_once:
        return f"{finding.remedy} --after {after:.0f}s"
    return finding.remedy
