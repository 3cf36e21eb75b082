"""The one place where a check's fix is made.

A finding comes from a watch, which can lag behind the cluster. So the executor lists the check's inputs again and runs
the check once more. It then writes with the UID and resourceVersion as preconditions, and reads the write back, because
an admission webhook can undo a write that the API server reports as accepted. At the end it records an Event.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

from unstuck import logs
from unstuck.audit import evaluation, follow_ups
from unstuck.audit.budget import FixBudget
from unstuck.audit.cache import Cache
from unstuck.audit.check import About, Check
from unstuck.audit.claim_reader import ClaimReader
from unstuck.audit.findings import Delete, FailRelease, Finding, Fix, Outcome, Patch, SetClaimAside, Write
from unstuck.audit.reader import Reader
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.history import writing
from unstuck.history.record import Type, VolumeLeft
from unstuck.kube import events, helm_records
from unstuck.kube.client import KubeError, unless
from unstuck.kube.objects import contains, is_deleting, uid_of, version_of
from unstuck.kube.resources import Ref
from unstuck.moves.volumes import set_aside

_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Result:
    outcome: Outcome
    note: str = ""


class Executor:
    def __init__(self, reader: Reader, config: Config, named_uid: str = "") -> None:
        self._reader, self._kube, self._config, self._named_uid = reader, reader.kube, config, named_uid
        self.budget = FixBudget(config.budget)

    async def fix(self, check: Check[Any], finding: Finding, known: Cache) -> Result:
        """`known` is the cache that gave the finding. Never raises, so that one fix cannot stop the others."""
        if self.budget.wait(check.id, time.monotonic()):
            return Result(Outcome.POSTPONED, "this check has used up its budget")
        try:
            one = _OneFix(self._reader, self._config, self.budget, self._named_uid, check, finding, known)
            result = await one.make()
        except UnstuckError as error:
            result = Result(Outcome.FAILED, str(error))
        except Exception as error:
            logs.bug("a fix failed", error, object=str(finding.target))
            result = Result(Outcome.FAILED, f"an unexpected {type(error).__name__}")
        if result.outcome is Outcome.FIXED:
            await events.record(
                self._kube, finding.target, "Fixed", f"{check.id}: {result.note}. Why: {finding.evidence}"
            )
        elif result.outcome is Outcome.FAILED:
            await events.record(self._kube, finding.target, "FixFailed", f"{check.id}: {result.note}", warning=True)
        else:
            logs.info(result.note, check=check.id, object=str(finding.target), outcome=result.outcome)
            return result
        await self._record(finding, result)
        return result

    async def _record(self, finding: Finding, result: Result) -> None:
        """Tries at one and the same state of an object share a record."""
        has_failed, writes = result.outcome is Outcome.FAILED, finding.fix.writes if finding.fix else ()
        left = [VolumeLeft(name=one.volume, claim=one.ref.name) for one in writes if isinstance(one, SetClaimAside)]
        await writing.note(
            self._kube,
            finding.target,
            Type.FIX,
            finding.evidence if has_failed else f"{result.note}. Why: {finding.evidence}",
            namespace=self._reader.installation.namespace,
            failure=result.note if has_failed else "",
            changes=[finding.check],
            volumes_left=[] if has_failed else left,
            occasion=(finding.key, finding.target.version),
        )


@dataclass
class _OneFix:
    reader: Reader
    config: Config
    budget: FixBudget
    named_uid: str
    check: Check[Any]
    finding: Finding
    known: Cache

    def __post_init__(self) -> None:
        self._kube = self.reader.kube
        sets_aside = self.finding.fix and isinstance(self.finding.fix.writes[0], SetClaimAside)
        self._claim_reader = ClaimReader(self.reader, self.known, self.finding.target) if sets_aside else None

    async def make(self) -> Result:
        for _ in range(_ATTEMPTS):
            if not (fix := await self._confirm()):
                if await self._kube.get(self.finding.target):
                    return Result(Outcome.CHANGED, "it changed after it was found, and was left alone")
                break
            with unless(409):
                if not await self._apply(fix):
                    break
                return Result(Outcome.FIXED, fix.done)
        else:
            return Result(Outcome.CHANGED, "it kept changing, and was left alone")
        return Result(Outcome.GONE, "it had gone by itself")

    async def _confirm(self) -> Fix | None:
        """Runs the check on objects that are read afresh, and returns the fix if it is still called for."""
        config, check, finding = self.config, self.check, self.finding
        namespace = finding.namespace if check.about is About.NAMESPACE else ""
        reader = self._claim_reader or replace(self.reader, without_clones=not check.minds_clones)
        cache = await reader.read(evaluation.inputs_of(check, config), namespace)
        if why := evaluation.why_skipped(check, cache, config):
            raise UnstuckError(f"the objects that the check depends on could not be read again: {why}")
        now = time.time()
        found = evaluation.run(check, cache, finding.scope, config, now, self.named_uid)[0]
        about_it = (one for one in found if one.target.uid == finding.target.uid)
        for fresh in [seen for one in about_it for seen in await follow_ups.looked_at(self._kube, one)]:
            if fresh.key == finding.key and fresh.will_fix:
                # If the object does not say since when it is stuck, the caller has already waited for `after`.
                waited = fresh.since is None and finding.since is None and fresh.not_before <= now
                return fresh.fix if waited or fresh.is_due(fresh.since, config.checks.of(check.id).after, now) else None
        return None

    async def _apply(self, fix: Fix) -> bool:
        """Returns whether any of the objects to write to still existed."""
        made: list[Write] = []
        versions: dict[Ref, str] = {}  # a second write to an object needs the resourceVersion after the first
        try:
            for write in fix.writes:
                with unless(404):
                    ref = replace(write.ref, version=versions.get(write.ref, write.ref.version))
                    done, versions[write.ref] = await self._write(replace(write, ref=ref))
                    made.append(done)
        finally:
            if made:
                self.budget.spend(self.check.id, time.monotonic())
        for write in made:
            await self._read_back(write)
        return bool(made)

    async def _write(self, write: Write) -> tuple[Write, str]:
        match write:
            case FailRelease(ref):
                if not (record := await self._kube.get(ref)):
                    raise KubeError(404, f"{ref} has gone")
                return await self._write(Patch(ref, helm_records.failing_patch(record, ref.resource)))
            case Patch(ref, patch, subresource):
                return write, version_of(await self._kube.patch(ref, patch, subresource))
            case SetClaimAside(ref, volume):
                await self._set_aside(ref, volume)
            case Delete(ref):
                await self._kube.delete(ref)
        return write, ""

    async def _set_aside(self, claim: Ref, volume: str) -> None:
        reader = self._claim_reader

        async def still_orphaned(claim: Ref) -> Ref | None:
            caught_up = await reader.catch_up(claim) if reader else claim
            return caught_up if caught_up and await self._confirm() else None

        try:
            await set_aside.set_aside(self._kube, claim, volume, still_orphaned)
        except UnstuckError:
            if reader:
                await reader.tidy()
            raise

    async def _read_back(self, write: Write) -> None:
        stored = await self._kube.get(write.ref)
        if not stored or uid_of(stored) != write.ref.uid:
            return
        if not (contains(stored, write.patch) if isinstance(write, Patch) else is_deleting(stored)):
            raise UnstuckError(f"the write to {write.ref} was accepted, but does not show when it is read back")
