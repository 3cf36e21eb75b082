"""What a check is, and what it gives back. Fixes are data: only the executor acts."""

from dataclasses import dataclass
from enum import StrEnum

from unstuck_core.annotations import Mode
from unstuck_core.audit.scopes import NO_NAMESPACE, Scope
from unstuck_core.kube.resources import Ref
from unstuck_core.objects import Json


@dataclass(frozen=True, slots=True)
class Delete:
    ref: Ref


@dataclass(frozen=True, slots=True)
class Patch:
    ref: Ref
    patch: Json
    subresource: str = ""


@dataclass(frozen=True, slots=True)
class FailRelease:
    ref: Ref


@dataclass(frozen=True, slots=True)
class SetClaimAside:
    ref: Ref
    volume: str


Write = Delete | Patch | FailRelease | SetClaimAside


@dataclass(frozen=True, slots=True)
class Fix:
    done: str  # what to say once it is made
    writes: tuple[Write, ...]


@dataclass(frozen=True, slots=True)
class Finding:
    target: Ref
    mode: Mode  # the most that its objects allow; after the survey, the mode in force
    reason: str
    evidence: str
    since: float | None  # None if only watching can tell
    remedy: str = ""  # for a person; the survey adds one for a finding that has a fix
    fix: Fix | None = None
    watched: bool = False  # `since` is no time of the object's own, but one that a watcher recorded
    at_once: bool = False  # it is due at `since`, without `after`
    detail: str = ""  # tells apart several findings on one object
    size: int = 0
    check: str = ""
    scope: Scope = NO_NAMESPACE
    namespace: str = ""  # for a volume, that of its claim

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.check, self.target.uid, self.reason, self.detail

    @property
    def will_fix(self) -> bool:
        return self.fix is not None and self.mode is Mode.FIX

    @property
    def needs_watching(self) -> bool:
        """A single look cannot tell how long such a state has lasted."""
        return self.since is None or self.watched

    def due_at(self, since: float, after: float) -> float:
        if self.at_once:
            return since
        # The API server's clock may run ahead of this one, and `after: 0s` must not wait for that.
        return since + after if after else 0

    def is_due(self, since: float | None, after: float, now: float) -> bool:
        return self.due_at(now if since is None else since, after) <= now


@dataclass(frozen=True, slots=True)
class Bookkeeping:
    """Bookkeeping on an object, done quietly in mode fix."""

    patch: Patch
    mode: Mode
    auditor_only: bool = False  # only for someone who goes on watching

    @property
    def target(self) -> Ref:
        return self.patch.ref


class Outcome(StrEnum):
    REPORTED = "reported"
    FIXED = "fixed"
    GONE = "gone"
    CHANGED = "changed"
    POSTPONED = "postponed"
    FAILED = "failed"
