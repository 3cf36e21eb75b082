"""An auditor's work on one change, run inside the test so that it can crash after any one write at little cost."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass, field

from unstuck.audit.cache import Cache
from unstuck.audit.check import Right
from unstuck.changes import rights
from unstuck.changes.active import ActiveChange
from unstuck.changes.procedure import Procedure
from unstuck.changes.steps import Proposal
from unstuck.config.model import Config
from unstuck.formats import stored
from unstuck.kube.client import Kube
from unstuck.kube.installation import Installation
from unstuck.kube.objects import dig

_CONFIG = {"timings": {"firstPoll": "100ms", "poll": "1s"}}
ANY_STEP = "*"


class Crash(BaseException):
    """No handler of errors catches it, so nothing more is written."""


@dataclass
class Life:
    """One process's share of a change. It crashes after the write number `fatal` within the step `victim`."""

    victim: str = ""
    fatal: int = 0
    steps: set[str] = field(default_factory=lambda: {"pending"})  # a replica's step, and the step around it
    writes: list[set[str]] = field(default_factory=list)  # for each write, the steps that it was made in
    rights: set[Right] = field(default_factory=set)  # of the writes, but for those of the journal and Events
    crashed: bool = False

    def count(self, step):
        return sum(step in steps for steps in self.writes)

    def wrote(self, body):
        if dig(body, "status", "conditions") and dig(body, "spec", "requestedAt"):
            return  # a record, which is written beside the steps
        if self.victim == ANY_STEP and dig(body, "kind") == "Event":
            return  # each life begins with one
        if stored := dig(body, "data", "journal"):
            journal = json.loads(base64.b64decode(stored))
            self.steps = {journal["step"], *(state["step"] for state in journal["replicas"].values())}
        self.steps = self.steps | {ANY_STEP}
        self.writes.append(self.steps)
        if self.victim in self.steps and self.count(self.victim) == self.fatal:
            self.crashed = True
            raise Crash


@dataclass(frozen=True)
class _MortalKube(Kube):
    life: Life | None = None

    async def request(self, method, path, body=None, params=None):
        answer = await super().request(method, path, body, params)
        if method != "GET" and "dryRun" not in (params or {}):
            self.life.wrote(body)
        return answer

    async def create(self, resource, obj, *, dry_run=False):
        self._note("create", resource, "", dry_run)
        return await super().create(resource, obj, dry_run=dry_run)

    async def patch(self, ref, patch, subresource=""):
        self._note("patch", ref.resource, subresource)
        return await super().patch(ref, patch, subresource)

    async def delete(self, ref, **options):
        self._note("delete", ref.resource, "")
        return await super().delete(ref, **options)

    async def evict(self, pod, *, dry_run=False):
        self._note("create", pod.resource, "eviction", dry_run)
        return await super().evict(pod, dry_run=dry_run)

    def _note(self, verb, resource, subresource, dry_run=False):
        if resource.plural not in ("secrets", "events", "changes") and not dry_run:
            self.life.rights.add(Right(resource, (verb,), subresource))


async def live_through(api, ref, life, **config):
    """Carries the change out with no memory of an earlier life, until it ends or crashes."""
    kube = _MortalKube(api.kube.session, api.kube.credentials, life=life)
    with suppress(Crash):
        await Procedure(kube, Installation(), Config.model_validate(_CONFIG | config), Cache(())).carry_out(
            ActiveChange(ref)
        )
    return life


def crash_after_every_write(api, ref, **config):
    """Carries the change out by one process after another, each of which makes one write. Gives their lives."""
    lives = [Life(ANY_STEP, 1)]
    while api.call(live_through(api, ref, lives[-1], **config)).crashed:
        assert len(lives) < 1000, f"the change does not get past {lives[-1].steps}"
        lives.append(Life(ANY_STEP, 1, lives[-1].steps))
    return lives


def not_asked_of_requester(kind, live, lives):
    """The writes that were made for the pending change of `live`, are no bookkeeping, and admission does not check."""
    pending = stored.pending_of(live)
    proposal = Proposal(live, kind.rules.changes_in(live, pending), set(pending.accepted))
    bookkeeping = {write.access for write in rights.writes_of(kind) if write.bookkeeping and write.when(proposal)}
    return {right for life in lives for right in life.rights} - bookkeeping - set(rights.of_requester(kind, live))
