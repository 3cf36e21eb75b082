"""Running one check on one namespace, under the modes that are in force there."""

from dataclasses import replace
from typing import Any

from unstuck_core.annotations import Mode, lowest
from unstuck_core.audit.check import Check
from unstuck_core.audit.findings import Bookkeeping, Finding
from unstuck_core.audit.inputs.cluster import NAMESPACES
from unstuck_core.audit.snapshot import EVERYWHERE, Input, Reach, Snapshot, View
from unstuck_core.config import Config, matches_any
from unstuck_core.text import command


def inputs_of(check: Check[Any], config: Config) -> tuple[Input[Any], ...]:
    return (*check.examined(config.checks.of(check.id)), *check.also_reads, NAMESPACES)


def why_skipped(check: Check[Any], snapshot: Snapshot, config: Config) -> str | None:
    """Not knowing is not absence."""
    if all(
        snapshot[source].absent and not snapshot[source].problem
        for source in check.examined(config.checks.of(check.id))
    ):
        return None
    problems = (
        f"{source.resource.full_name}: {snapshot[source].problem}"
        for source in inputs_of(check, config)
        if snapshot[source].problem
    )
    return "; ".join(dict.fromkeys(problems)) or None


def namespaces_of(check: Check[Any], snapshot: Snapshot, config: Config) -> set[str]:
    return {scope for source in check.examined(config.checks.of(check.id)) for scope in snapshot[source].by_scope}


def run(
    check: Check[Any], snapshot: Snapshot, namespace: str, config: Config, now: float
) -> tuple[list[Finding], list[Bookkeeping]]:
    """The findings, whether due or not, and the bookkeeping to do."""
    view, settings = View(snapshot, namespace), config.checks.in_effect(check.id)
    record = view.named(NAMESPACES, namespace)
    where_fixed = Mode.FIX if matches_any(namespace, settings.namespaces) else Mode.REPORT
    ceiling = lowest(config.check_mode(check.id), where_fixed, record.mode if record else Mode.FIX)
    if ceiling is Mode.OFF or config.excludes(namespace) or _lacks_evidence(check, snapshot, namespace):
        return [], []
    shown = "" if namespace == EVERYWHERE else namespace
    to_fix = command("unstuck", "audit", "-n", shown, "--check", check.id, "--fix")
    findings, bookkeeping = [], []
    for result in check.find(view, settings, now):
        mode = lowest(ceiling, result.mode)
        if isinstance(result, Bookkeeping):
            bookkeeping += [result] if mode is Mode.FIX else []
        elif mode is not Mode.OFF:
            unclocked = " --after 0s" if result.needs_watching else ""
            remedy = result.remedy or to_fix + unclocked
            findings.append(replace(result, check=check.id, namespace=shown, mode=mode, remedy=remedy))
    return findings, bookkeeping


def _lacks_evidence(check: Check[Any], snapshot: Snapshot, namespace: str) -> bool:
    return any(
        source.reach is not Reach.NAMESPACE or key[0] == namespace
        for source in check.also_reads
        for key in snapshot[source].unreadable
    )
