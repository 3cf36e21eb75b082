"""An audit's report, as text and as JSON."""

import sys
import time
from collections import Counter
from itertools import groupby
from typing import Any

from unstuck import text
from unstuck.audit.executor import Result
from unstuck.audit.findings import Finding, Outcome
from unstuck.audit.one_pass import Gap, Report
from unstuck.changes import blocked as blocked_changes
from unstuck.changes.blocked import Unfinished
from unstuck.cli.output import render

SETTLED = (Outcome.FIXED, Outcome.GONE)


def as_json(report: Report, changes: Unfinished) -> dict[str, Any]:
    return {
        "findings": [_finding_as_json(*pair) for pair in report.results],
        "skipped": [{"check": gap.check, "why": gap.why, "inPart": gap.in_part} for gap in report.gaps],
        "notInstalled": [{"check": check, "crd": crd} for check, crd in report.not_installed],
        "tooYoung": report.too_young,
        "blockedChanges": [
            {key: getattr(one, key) for key in ("kind", "namespace", "name", "step", "changes", "waiting", "phase")}
            for one in changes.blocked
        ],
        "changesGoingOn": changes.going_on,
    }


def _finding_as_json(finding: Finding, result: Result) -> dict[str, Any]:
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


def print_report(report: Report, changes: Unfinished, where: str, named: tuple[str, ...], flags: list[str]) -> None:
    for check, grouped in groupby(report.results, key=lambda pair: pair[0].check):
        _print_findings(check, list(grouped))
    if blocked := changes.blocked:
        render.line(text.count(len(blocked), "blocked change"), bold=True)
        for one in blocked:
            state = "was not made" if one.phase.has_ended else f"at the step {one.step}"
            render.line("  " + "  ".join(filter(None, (one.title, ", ".join(one.changes), state))), "yellow")
            render.line(f"    why: {one.waiting}")
            render.line(f"    see: {text.command('unstuck', 'status', '-n', one.namespace, *flags)}")
        render.line()
    for gap in report.gaps:
        if not gap.forbidden:
            how, colour = ("ran in part", "yellow") if gap.in_part else ("skipped", "red")
            render.line(f"{gap.check}: {how}. {gap.why}", colour)
    # No cluster has every CRD, so those that nobody asked about are a remark for a person, and not for a script.
    idle = [(check, f"the CRD {crd} is not installed") for check, crd in report.not_installed]
    idle += [(check, "the config gives it nothing to look for; see --config") for check in report.not_configured]
    absent = {check for check, _ in idle if check in named}
    for check, why in idle:
        if check in absent:
            render.line(f"{check}: nothing to check, since {why}.", "yellow")
    if sys.stderr.isatty() and (others := [check for check, _ in report.not_installed if check not in absent]):
        render.line(f"No CRD is installed for {', '.join(others)}.", err=True)
    skipped = {gap.check for gap in report.gaps if not gap.in_part} - {blocked_changes.NAME}
    _print_closing_line(report, changes, report.checks - len(skipped | absent), where)


def print_missing_rights(gaps: list[Gap]) -> None:
    if checks := ", ".join(dict.fromkeys(gap.check + " (ran in part)" * gap.in_part for gap in gaps)):
        lists = ", ".join(sorted({resource.full_name for gap in gaps for resource in gap.forbidden}))
        needed = f"They need permission to list {lists}; -o json says where."
        render.line(f"unstuck: these checks lack rights: {checks}. {needed}", "yellow", err=True)


def _print_findings(check: str, results: list[tuple[Finding, Result]]) -> None:
    orphaned = sum(finding.size for finding, _ in results)
    storage = f", {text.size(orphaned)} of storage" if orphaned else ""
    render.line(f"{check}: {text.count(len(results), 'finding')}{storage}", bold=True)
    heads = render.table([(str(one.target), one.reason, _age(one), result.outcome) for one, result in results], "  ")
    for head, (finding, result) in zip(heads, results, strict=True):
        render.line(head, "green" if result.outcome in SETTLED else "yellow")
        render.line(f"    why: {finding.evidence}")
        if result.note:
            render.line(f"    {result.outcome}: {result.note}")
        if result.outcome not in SETTLED:
            render.line(f"    fix: {finding.remedy}")
    render.line()


def _age(finding: Finding) -> str:
    return "age unknown" if finding.since is None else f"for {text.age(time.time() - finding.since)}"


def _print_closing_line(report: Report, changes: Unfinished, checks: int, where: str) -> None:
    ran, more = text.count(checks, "check"), ""
    if changes.blocked:
        more += f" {_are(len(changes.blocked), 'change')} blocked."
    if changes.going_on:
        more += f" {_are(changes.going_on, 'change')} under way; unstuck status shows how far."
    if report.too_young:
        more += f" {_are(report.too_young, 'finding')} still too young to show; --after 0s shows every one."
    if report.results:
        outcomes = Counter(result.outcome for _, result in report.results)
        tally = ", ".join(f"{number} {word}" for word, number in outcomes.items())
        render.line(f"{text.count(len(report.results), 'finding')} from {ran}: {tally}.{more}")
    elif more or report.gaps or checks < report.checks or not checks:
        render.line(f"{ran} ran, and found nothing{' so far' if report.too_young else ''}.{more}")
    else:
        render.line(f"All is well: {ran} found nothing stuck {where}.", "green")


def _are(number: int, noun: str) -> str:
    return f"{text.count(number, noun)} {'is' if number == 1 else 'are'}"
