import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any

import click

from auditor import one_pass
from auditor.executor import Result
from auditor.one_pass import Report
from auditor.reader import Reader
from unstuck import options, render
from unstuck_core import text
from unstuck_core.annotations import Mode
from unstuck_core.audit.check import About, Check
from unstuck_core.audit.findings import Finding, Outcome
from unstuck_core.audit.snapshot import Input
from unstuck_core.checks import CHECKS
from unstuck_core.config import Config
from unstuck_core.errors import UnstuckError
from unstuck_core.installation import DEFAULT_NAME, Installation
from unstuck_core.kube.client import Kube, unless
from unstuck_core.kube.resources import NAMESPACE, Ref

_SETTLED = (Outcome.FIXED, Outcome.GONE)


@click.command("audit")
@options.namespace("Only this namespace.")
@click.option(
    "--check",
    "named",
    metavar="ID",
    multiple=True,
    type=click.Choice([check.id for check in CHECKS]),
    help="Only this check; repeatable. One of: " + ", ".join(check.id for check in CHECKS),
)
@click.option(
    "--after", metavar="D", callback=options.DURATION, help="How long a state must have lasted, for every check."
)
@click.option("--fix", is_flag=True, help="Fix the checks named by --check, or else those configured as fix.")
@options.output
@options.install_namespace
@options.target
def command(
    target: options.Target,
    namespace: str | None,
    named: tuple[str, ...],
    after: float | None,
    fix: bool,
    output: str,
    install_namespace: str,
) -> None:
    """Find stale locks, orphaned claims and stuck Machines. Nothing need be installed, and only --fix writes."""
    config = _with_flags(target.config, named, after)
    checks = _chosen(config, named, namespace)

    async def audit(kube: Kube, show: Callable[[str], None]) -> Report:
        await kube.request("GET", "/version")
        with unless(403):
            if namespace and not await kube.get(Ref(NAMESPACE, "", namespace)):
                raise UnstuckError(f"there is no namespace {namespace}")
        read: Counter[Input[Any]] = Counter()

        def reading(source: Input[Any], count: int) -> None:
            read[source] = count
            show(f"Reading the cluster: {read.total():,} objects")

        reader = Reader(kube, Installation(install_namespace), reading)
        return await one_pass.audit(
            reader, config, checks, namespace or "", fix, lambda one: show(f"Fixing {one.target}")
        )

    with render.progress("Reading the cluster") as show:
        report = target.run(lambda kube: audit(kube, show))
    flags = [*target.flags, *([f"--install-namespace={install_namespace}"] * (install_namespace != DEFAULT_NAME))]
    report.results = [(replace(one, remedy=_remedy(one, after, flags)), result) for one, result in report.results]
    if output == "json":
        skipped = [{"check": check, "why": why} for check, why in report.skipped]
        render.as_json({"findings": [_as_json(*pair) for pair in report.results], "skipped": skipped})
    else:
        _print(report, f"namespace {namespace}" if namespace else "any namespace")
    if report.skipped:
        raise UnstuckError(f"could not run: {', '.join(dict.fromkeys(check for check, _ in report.skipped))}")
    sys.exit(any(result.outcome not in _SETTLED for _, result in report.results))


def _chosen(config: Config, named: tuple[str, ...], namespace: str | None) -> list[Check[Any]]:
    """A check about Nodes or the cluster needs cluster-wide rights, so with `-n` it runs only if it is named."""
    return [
        check
        for check in CHECKS
        if (check.id in named if named else not namespace or check.about is About.NAMESPACE)
        and config.check_mode(check.id) is not Mode.OFF
    ]


def _with_flags(config: Config, named: tuple[str, ...], after: float | None) -> Config:
    for check in CHECKS:
        if after is not None:
            config = config.with_check(check.id, after=after)
        if check.id in named:
            config = config.with_check(check.id, mode=Mode.FIX)  # which takes effect only with --fix
    return config


def _remedy(finding: Finding, after: float | None, flags: list[str]) -> str:
    """Adds the flags that send an `unstuck` command to the same cluster, under the same config, as this audit."""
    if not finding.remedy.startswith("unstuck "):
        return finding.remedy
    found_early = after is not None and finding.remedy.endswith(" --fix") and not finding.at_once
    return " ".join((finding.remedy, *(("--after", f"{after:.0f}s") if found_early else ()), *map(text.command, flags)))


def _as_json(finding: Finding, result: Result) -> dict[str, Any]:
    return {
        "check": finding.check,
        "kind": finding.target.resource.kind,
        "namespace": finding.namespace,
        "name": finding.target.name,
        "reason": finding.reason,
        "evidence": finding.evidence,
        "remedy": finding.remedy,
        "outcome": result.outcome,
        "note": result.note,
        "ageSeconds": None if finding.since is None else max(0, int(time.time() - finding.since)),
    }


def _print(report: Report, where: str) -> None:
    for check, grouped in groupby(report.results, key=lambda pair: pair[0].check):
        results = list(grouped)
        orphaned = sum(finding.size for finding, _ in results)
        render.line(
            f"{check}: {text.count(len(results), 'finding')}"
            + (f", {text.size(orphaned)} of storage" if orphaned else ""),
            bold=True,
        )
        heads = render.table(
            [(str(finding.target), finding.reason, _age(finding), result.outcome) for finding, result in results], "  "
        )
        for head, (finding, result) in zip(heads, results, strict=True):
            render.line(head, "green" if result.outcome in _SETTLED else "yellow")
            render.line(f"    why: {finding.evidence}")
            if result.note:
                render.line(f"    {result.outcome}: {result.note}")
            if result.outcome not in _SETTLED:
                render.line(f"    fix: {finding.remedy}")
        render.line()
    for check, why in report.skipped:
        render.line(f"{check}: skipped. {why}", "red")
    ran = text.count(report.checks - len({check for check, _ in report.skipped}), "check")
    if report.results:
        outcomes = Counter(result.outcome for _, result in report.results)
        tally = ", ".join(f"{number} {word}" for word, number in outcomes.items())
        render.line(f"{text.count(len(report.results), 'finding')} from {ran}: {tally}.")
    elif report.skipped or not report.checks:
        render.line(f"{ran} ran, and found nothing.")
    else:
        render.line(f"All is well: {ran} found nothing stuck in {where}.", "green")


def _age(finding: Finding) -> str:
    return "age unknown" if finding.since is None else f"for {text.age(time.time() - finding.since)}"
