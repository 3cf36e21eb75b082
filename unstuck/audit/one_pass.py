"""What `unstuck audit` does: it runs the same checks and the same executor as the auditor's loop, but only once."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from unstuck.audit import evaluation, follow_ups
from unstuck.audit.cache import Cache, Input
from unstuck.audit.check import About, Check
from unstuck.audit.executor import Executor, Result
from unstuck.audit.findings import Bookkeeping, Delete, Finding, Outcome, SetClaimAside
from unstuck.audit.reader import Reader
from unstuck.audit.scopes import name_of_scope
from unstuck.config.model import Config
from unstuck.kube.client import KubeError, each, unless
from unstuck.kube.resources import EVENT, Ref, Resource


@dataclass(frozen=True)
class Gap:
    """Something that a check could not look at."""

    check: str
    why: str
    in_part: bool = False  # the check ran without it
    forbidden: tuple[Resource, ...] = ()  # empty unless missing rights are the only cause


@dataclass
class Report:
    results: list[tuple[Finding, Result]] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    not_installed: list[tuple[str, str]] = field(default_factory=list)  # a check, and the CRD that it is about
    not_configured: list[str] = field(default_factory=list)  # the checks whose settings list nothing to examine
    too_young: int = 0  # the findings that are not shown, since they have not lasted as long as `after`
    checks: int = 0


@dataclass
class OnePass:
    reader: Reader
    config: Config
    checks: Sequence[Check[Any]]
    namespace: str  # empty for all of them
    only: Ref | None  # the object that a person has named
    fix: bool
    fixing: Callable[[Finding], None]
    _report: Report = field(default_factory=Report)
    _deleted: set[str] = field(default_factory=set)  # the UIDs of what this pass has removed

    def __post_init__(self) -> None:
        self._named_uid = self.only.uid if self.only else ""
        self._executor = Executor(self.reader, self.config, self._named_uid)

    async def read(self, more: Iterable[Input[Any]]) -> Cache:
        """With a namespace, a check about Nodes or the cluster still reads all of it, but acts only in that one."""
        inputs = (source for check in self.checks for source in evaluation.inputs_of(check, self.config))
        narrow = all(check.runs_for_a_namespace for check in self.checks)
        return await self.reader.read((*inputs, *more), self.namespace if narrow else "")

    async def run(self, cache: Cache) -> Report:
        self._report.checks, now = len(self.checks), time.time()
        for check in self.checks:
            if self._can_run(check, cache):
                for findings, bookkeeping in self._evaluate(check, cache, now):
                    await self._write_bookkeeping(check, bookkeeping if self.fix else [])
                    for finding in await self._to_show(check, await self._looked_at(check, findings), now):
                        self._report.results.append((finding, await self._settle(check, finding, cache, now)))
        return self._report

    def _can_run(self, check: Check[Any], cache: Cache) -> bool:
        """Also notes in the report whatever the check cannot look at."""
        config, report = self.config, self._report
        if evaluation.is_not_installed(check, cache, config):
            examined = check.examined(config.checks.of(check.id))
            report.not_installed += [(check.id, source.resource.full_name) for source in examined]
            report.not_configured += [] if examined else [check.id]
        runs = not evaluation.why_skipped(check, cache, config)
        if missing := evaluation.not_read(check, cache, config):
            only_rights = all(cache[source].forbidden for source in missing)
            forbidden = tuple(source.resource for source in missing if only_rights)
            report.gaps.append(Gap(check.id, evaluation.problems_of(missing, cache), runs, forbidden))
        for source in evaluation.inputs_of(check, config) if runs else ():
            for key in sorted(cache[source].unreadable):
                why = f"{Ref(source.resource, *key)} could not be read, so nothing that depends on it was checked"
                report.gaps.append(Gap(check.id, why))
        return runs

    def _evaluate(
        self, check: Check[Any], cache: Cache, now: float
    ) -> Iterator[tuple[list[Finding], list[Bookkeeping]]]:
        here = bool(self.namespace) and check.about is About.NAMESPACE
        scopes = [self.namespace] if here else evaluation.scopes_of(check, cache, self.config)
        for scope in sorted(scopes, key=name_of_scope):
            yield evaluation.run(check, cache, scope, self.config, now, self._named_uid)

    def _is_asked_for(self, check: Check[Any], target: Ref, *namespaces: str) -> bool:
        if self.only:
            return target.uid == self._named_uid
        return check.about is About.NAMESPACE or self.namespace in ("", *namespaces)

    async def _looked_at(self, check: Check[Any], findings: list[Finding]) -> list[Finding]:
        """Those that are asked for. Of a Node, only the look tells which namespaces it concerns."""
        found: list[Finding] = []

        async def look(one: Finding) -> None:
            try:
                found.extend(await follow_ups.looked_at(self.reader.kube, one))
            except follow_ups.Unread as error:
                if (gap := Gap(check.id, str(error), True, error.forbidden)) not in self._report.gaps:
                    self._report.gaps.append(gap)

        def is_asked_for(one: Finding, if_in_none: str = "") -> bool:
            return self._is_asked_for(check, one.target, one.namespace or if_in_none, *one.also_in)

        await each(look, [one for one in findings if one.needs_look and is_asked_for(one, self.namespace)])
        return list(filter(is_asked_for, (*found, *(one for one in findings if not one.needs_look))))

    async def _write_bookkeeping(self, check: Check[Any], bookkeeping: list[Bookkeeping]) -> None:
        """For example, removes `unused-since` from PVCs that are in use again."""
        for write in (entry.patch for entry in bookkeeping if not entry.auditor_only):
            if not self._is_asked_for(check, write.ref, evaluation.namespace_of_target(write.ref)):
                continue
            try:
                with unless(404, 409):
                    await self.reader.kube.patch(write.ref, write.patch)
            except KubeError as error:
                self._report.gaps.append(Gap(check.id, f"{write.ref} could not be annotated: {error}"))

    async def _to_show(self, check: Check[Any], findings: list[Finding], now: float) -> list[Finding]:
        kube, after, shown = self.reader.kube, self.config.checks.of(check.id).after, []
        for one in sorted(findings, key=lambda one: (one.namespace, one.target.name)):
            if one.target.uid in self._deleted:
                continue
            if self._is_due(check, one, now) or (one.needs_watching and one.not_before <= now):
                shown.append(await follow_ups.with_names(kube, one))
            # What is not even stuck yet, may just be slow, or is stuck only if an Event says so, is not counted.
            elif not (one.at_once or one.needs_warning) and max(one.since or 0, one.not_before - after) <= now:
                self._report.too_young += 1
        shown, errors = await follow_ups.with_warnings(kube, shown)
        for error in errors:
            self._report.gaps.append(Gap(check.id, f"events: {error}", True, (EVENT,) * (error.status == 403)))
        return shown

    def _is_due(self, check: Check[Any], finding: Finding, now: float) -> bool:
        return finding.is_due(finding.since, self.config.checks.of(check.id).after, now)

    async def _settle(self, check: Check[Any], finding: Finding, cache: Cache, now: float) -> Result:
        if not (self.fix and finding.fix):
            return Result(Outcome.REPORTED)
        if why := self._why_not(check, finding, now):
            return Result(Outcome.REPORTED, f"not fixed, since {why}")
        self.fixing(finding)
        result = await self._executor.fix(check, finding, cache)
        if result.outcome is Outcome.FIXED:
            self._deleted |= {one.ref.uid for one in finding.fix.writes if isinstance(one, Delete | SetClaimAside)}
        return result

    def _why_not(self, check: Check[Any], finding: Finding, now: float) -> str:
        if finding.needs_naming:
            return "the proof falls short and nobody has named it with --object"
        if not finding.will_fix:
            return "the config or an annotation holds it to mode report"
        if not self.only and self.namespace not in ("", finding.namespace):
            return f"it is in namespace {finding.namespace}"
        if not self._is_due(check, finding, now):
            return "nothing shows that it has been stuck for as long as `after`"
        return ""
