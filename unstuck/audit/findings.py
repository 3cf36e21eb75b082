"""What a check returns. A fix is only a description of writes, which the executor then makes."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from unstuck.audit.scopes import NO_NAMESPACE, Scope
from unstuck.formats.annotations import Mode
from unstuck.kube.objects import Json, is_name
from unstuck.kube.resources import Ref, Resource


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
    """Marks the Helm revision in this Secret or ConfigMap as failed."""

    ref: Ref


@dataclass(frozen=True, slots=True)
class SetClaimAside:
    """Deletes a PVC and keeps its volume, so that `unstuck restore` can bring it back."""

    ref: Ref
    volume: str


Write = Delete | Patch | FailRelease | SetClaimAside


@dataclass(frozen=True, slots=True)
class Fix:
    done: str  # what the Event and the output say once it has been made
    writes: tuple[Write, ...]


@dataclass(frozen=True, slots=True)
class QuoteWarning:
    """The cause is in the object's newest Warning Event."""

    required: bool = False  # without such an Event it is not stuck, so only `unstuck audit` can report it


@dataclass(frozen=True, slots=True)
class NameObjects:
    """The objects of these resources that are left in the target, which is a namespace."""

    resources: tuple[str, ...]  # each as `plural.group`


class Lister(Protocol):
    """Lists objects, which is all that a check can do to the cluster.

    Where they can be many, give `cut`. Only what it makes of each is then kept, and nothing where that is None.
    """

    async def __call__(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        cut: Callable[[Json], Any] = ...,
    ) -> list[Any]: ...


async def read_one(read: Lister, resource: Resource, namespace: str, name: str) -> Json:
    """Empty if there is none. It lists by name, since an audit needs no other right."""
    found: list[Json] = await read(resource, namespace, fields=f"metadata.name={name}") if is_name(name) else []
    return found[0] if found else {}


@dataclass(frozen=True, slots=True)
class LookCloser:
    """The cause is in objects that would be too many to watch, such as the labels of every pod.

    What `look` makes of the finding takes its place: none, one or several. The auditor looks only once the finding is
    due, and then again and again.
    """

    look: Callable[[Lister, "Finding"], Awaitable[Iterable["Finding"]]] = field(compare=False)
    required: bool = True  # or else the finding stands as it is if those objects cannot be read


@dataclass(frozen=True, slots=True)
class Finding:
    """One object that is stuck. It is shown and fixed only once it is due: when it has been so for `after`."""

    target: Ref
    mode: Mode  # a check gives the highest mode that the objects allow, and the evaluation lowers it to that in force
    reason: str  # one word, which is a label of the metrics
    evidence: str  # why it counts as stuck, for the `why:` line of the output
    # When the last part of the evidence became true, which can be long after the target was made. None if any part
    # leaves no time behind, as an absence never does. The auditor then counts from when it first sees the finding.
    since: float | None
    remedy: str = ""  # what a person can do; if it is empty, the evaluation puts in the command that makes the fix
    fix: Fix | None = None
    watched: bool = False  # Kubernetes does not record `since`, so it is known only if an auditor has recorded it
    at_once: bool = False  # it is due at `since`, without waiting for `after`
    detail: str = ""  # tells apart several findings on one object
    size: int = 0  # the bytes of orphaned storage
    not_before: float = 0  # until then it is neither due nor shown, whatever `since` and `after` say
    needs_naming: bool = False  # the proof falls short, so it is fixed only if a person names it with `--object`
    # A config key of its own asks for this, so the check's `mode` and `namespaces` do not hold it back. The rest does.
    ordered: bool = False
    also_in: tuple[str, ...] = ()  # other namespaces whose `audit -n` shows it
    follow_up: QuoteWarning | NameObjects | LookCloser | None = None  # what else to read, since no watch keeps it
    # The evaluation fills in these three. A check about the cluster may give the namespace of an object that has none.
    check: str = ""
    scope: Scope = NO_NAMESPACE
    namespace: str = ""  # for a volume, that of its PVC

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.check, self.target.uid, self.reason, self.detail

    @property
    def will_fix(self) -> bool:
        return self.fix is not None and self.mode is Mode.FIX and not self.needs_naming

    @property
    def needs_watching(self) -> bool:
        """Whether only a running auditor, and not one `unstuck audit`, can tell how long this has lasted."""
        return self.since is None or self.watched

    @property
    def needs_warning(self) -> bool:
        """Whether it counts as stuck only if the object has a Warning Event."""
        return isinstance(self.follow_up, QuoteWarning) and self.follow_up.required

    @property
    def needs_look(self) -> bool:
        return isinstance(self.follow_up, LookCloser)

    def due_at(self, since: float, after: float) -> float:
        return max(since if self.at_once else once_older_than(after, since), self.not_before)

    def is_due(self, since: float | None, after: float, now: float) -> bool:
        return self.due_at(now if since is None else since, after) <= now


def latest(*moments: float | None) -> float | None:
    """The `since` of a state that needs each of these to have happened. It is unknown if any of them is."""
    known = [moment for moment in moments if moment is not None]
    return max(known) if known and len(known) == len(moments) else None


def once_older_than(after: float, since: float) -> float:
    """From an object's creation, this gives the `not_before` of a state of unknown age, which cannot be older."""
    # The API server's clock may run ahead of this one, and `after: 0s` must not wait for that.
    return since + after if after else 0


@dataclass(frozen=True, slots=True)
class Bookkeeping:
    """An annotation in which a check keeps its own state. It is written only in mode fix, and with no Event."""

    patch: Patch
    mode: Mode
    auditor_only: bool = False  # `unstuck audit` skips it, since it would not be there to remove it again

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
