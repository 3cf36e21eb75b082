"""What `unstuck audit` does: it runs the same checks and the same executor as the auditor's loop, but only once."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from auditor import evaluation
from auditor.executor import Executor, Result
from auditor.reader import Reader
from unstuck_core.audit.check import About, Check
from unstuck_core.audit.findings import Bookkeeping, Finding, Outcome
from unstuck_core.audit.scopes import name_of_scope
from unstuck_core.audit.snapshot import Snapshot
from unstuck_core.config import Config
from unstuck_core.kube.client import Kube, KubeError, unless
from unstuck_core.kube.resources import Ref


@dataclass
class Report:
    results: list[tuple[Finding, Result]] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    checks: int = 0


async def audit(
    reader: Reader,
    config: Config,
    checks: Sequence[Check[Any]],
    namespace: str,
    fix: bool,
    fixing: Callable[[Finding], None],
) -> Report:
    """With a namespace, a check about Nodes or the cluster still reads all of it, but acts only in that namespace."""
    inputs = (source for check in checks for source in evaluation.inputs_of(check, config))
    only_namespaces = all(check.about is About.NAMESPACE for check in checks)
    snapshot = await reader.snapshot(inputs, namespace if only_namespaces else "")
    report, executor, now = Report(checks=len(checks)), Executor(reader, config), time.time()
    for check in checks:
        if why := evaluation.why_skipped(check, snapshot, config):
            report.skipped.append((check.id, why))
            continue
        report.skipped += [(check.id, why) for why in _unreadable(check, snapshot, config)]
        for findings, bookkeeping in _evaluate(check, snapshot, namespace, config, now):
            report.skipped += [
                (check.id, why) for why in await _write_bookkeeping(reader.kube, bookkeeping if fix else [])
            ]
            for finding in sorted(findings, key=lambda one: one.target.name):
                due = finding.is_due(finding.since, config.checks.of(check.id).after, now)
                if due and fix and finding.will_fix:
                    fixing(finding)
                    report.results.append((finding, await executor.fix(check, finding)))
                elif due or finding.needs_watching:
                    report.results.append((finding, Result(Outcome.REPORTED, _why_not(finding) if fix else "")))
    return report


def _evaluate(
    check: Check[Any], snapshot: Snapshot, namespace: str, config: Config, now: float
) -> Iterator[tuple[list[Finding], list[Bookkeeping]]]:
    if namespace and check.about is About.NAMESPACE:
        yield evaluation.run(check, snapshot, namespace, config, now)
        return
    for scope in sorted(evaluation.scopes_of(check, snapshot, config), key=name_of_scope):
        findings, bookkeeping = evaluation.run(check, snapshot, scope, config, now)
        yield (
            [one for one in findings if namespace in ("", one.namespace)],
            [one for one in bookkeeping if namespace in ("", evaluation.namespace_of_target(one.target))],
        )


async def _write_bookkeeping(kube: Kube, bookkeeping: list[Bookkeeping]) -> list[str]:
    """For example, removes `unused-since` from PVCs that are in use again. Returns a message for each failed patch."""
    problems = []
    for write in (entry.patch for entry in bookkeeping if not entry.auditor_only):
        try:
            with unless(404, 409):
                await kube.patch(write.ref, write.patch)
        except KubeError as error:
            problems.append(f"{write.ref} could not be annotated: {error}")
    return problems


def _why_not(finding: Finding) -> str:
    if finding.will_fix:
        return "not fixed, since nothing shows that it has been stuck for as long as `after`"
    return "not fixed, since the config or an annotation holds it to mode report" if finding.fix else ""


def _unreadable(check: Check[Any], snapshot: Snapshot, config: Config) -> Iterator[str]:
    for source in evaluation.inputs_of(check, config):
        for key in sorted(snapshot[source].unreadable):
            yield f"{Ref(source.resource, *key)} could not be read, so nothing that depends on it was checked"
