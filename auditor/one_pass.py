"""The same checks and executor as the loop, run once."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from auditor import survey
from auditor.executor import Executor, Result
from auditor.findings import Check, Finding, Outcome
from auditor.reader import Reader
from auditor.snapshot import Snapshot
from unstuck_core.config import Config
from unstuck_core.kube.resources import Ref


@dataclass
class Report:
    results: list[tuple[Finding, Result]] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    checks: int = 0


async def audit(
    reader: Reader,
    config: Config,
    checks: Sequence[Check],
    namespace: str,
    fix: bool,
    fixing: Callable[[Finding], None],
) -> Report:
    snapshot = await reader.snapshot(
        (source for check in checks for source in survey.inputs_of(check, config)), namespace
    )
    report, executor, now = Report(checks=len(checks)), Executor(reader, config), time.time()
    for check in checks:
        if why := survey.why_skipped(check, snapshot, config):
            report.skipped.append((check.id, why))
            continue
        report.skipped += [(check.id, why) for why in _unreadable(check, snapshot, config)]
        for scope in [namespace] if namespace else sorted(survey.namespaces_of(check, snapshot, config)):
            for finding in sorted(survey.run(check, snapshot, scope, config, now)[0], key=lambda one: one.target.name):
                due = finding.is_due(finding.since, config, now)
                if due and fix and finding.will_fix:
                    fixing(finding)
                    report.results.append((finding, await executor.fix(check, finding)))
                elif (
                    due or finding.since is None or finding.watched
                ):  # a single look cannot tell how long it has lasted
                    report.results.append((finding, Result(Outcome.REPORTED, _why_not(finding) if fix else "")))
    return report


def _why_not(finding: Finding) -> str:
    if finding.will_fix:
        return "not fixed, since no clock shows that it has lasted as long as `after`"
    return "not fixed, since the config or an annotation holds it to mode report" if finding.fix else ""


def _unreadable(check: Check, snapshot: Snapshot, config: Config) -> Iterator[str]:
    for source in survey.inputs_of(check, config):
        for key in sorted(snapshot[source].unreadable):
            yield f"{Ref(source.resource, *key)} could not be read, nor what depends on it judged"
