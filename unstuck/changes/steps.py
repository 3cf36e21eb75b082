"""What a step of a change is. Each kind of workload has a table of them, and `walk.py` takes them in order."""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Generic, TypeVar

from unstuck.audit.cache import Cache
from unstuck.audit.check import Right
from unstuck.changes.deciding.decision import Change, Decision, Request
from unstuck.changes.deciding.facts import Facts
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.deciding.rules import Rules
from unstuck.changes.journal import Ending, Journal
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.history.record import Phase
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, finalizers_of, is_deleting, uid_of
from unstuck.kube.resources import Ref, Resource
from unstuck.moves.queue.interface import Turns

J = TypeVar("J", bound=Journal)


class CalledOff(Exception):
    """The change is not to be made, so what has been done is undone. If it is `postponed`, it stays pending."""

    def __init__(self, cause: str, ending: Ending = Ending.CANCELLED, *, postponed: bool = False) -> None:
        super().__init__(cause)
        self.ending, self.postponed = ending, postponed


class Gone(Exception):
    """Somebody else has deleted the workload, so there is nothing left to change or to undo."""


class Parked(Waiting):
    """It waits because somebody has said so, by a pause or in the config. That raises no alert, however long it is."""

    def __init__(self, reason: str, phase: Phase, *, blocked: bool = False, within: float = math.inf) -> None:
        super().__init__(reason, blocked=blocked, within=within)
        self.phase = phase


class Halt(Enum):
    """What the person who runs a command wants of a move. A replica that is past the way back is finished first."""

    PAUSE = auto()
    CANCEL = auto()


@dataclass
class Attempt:
    """What the first step remembers between its tries at one pending change. No journal exists yet to hold it."""

    pending: stored.Pending
    began: float = field(default_factory=time.monotonic)
    urgent_writes_done: bool = False
    checked_release: Ref | None = None
    quiet_since: float | None = None
    last_seen_rolling: float | None = None
    saw_failure: bool = False  # of the release or the sync
    refusal: str = ""  # of a lost pod's creation, in this try


@dataclass
class Run(Generic[J]):
    """What a step works with."""

    kube: Kube  # it refuses any write that the step has not declared
    inquiry: Inquiry
    rules: Rules
    # The decision on an update of this kind of workload, with each fact that it lacks read from the cluster.
    decide: Callable[[Json, Json, Facts, Request], Awaitable[Decision]]
    cache: Cache | None  # None under `unstuck resume`, which watches nothing
    ref: Ref  # the workload, by name alone
    journal: J
    save: Callable[[], Awaitable[None]]  # stores the journal, if it has changed
    attempt: Attempt
    tell: Callable[[str, str], Awaitable[None]]  # records an Event with this reason and message
    halt: Callable[[], Halt | None]
    queue: Turns | None = None  # without one, a move's turn is always now
    winding_down: bool = False  # the auditor is about to go, so it only brings the workload into a state that can last
    live: Json = field(default_factory=dict)  # the workload, as the step's `needs` have just read it
    interrupted: J | None = None  # for the first step: the journal of an unfinished change that this one replaces
    resumed: bool = False  # an earlier try, perhaps by another process, may have done a part of this step
    replica: str = ""  # whose turn it is, in a step that runs once for each replica

    @property
    def wanted(self) -> Json:
        """What the change makes of `live`."""
        return self.rules.join(self.live, self.journal.pending)


Action = Callable[[Run[J]], Awaitable[None]]


@dataclass(frozen=True)
class Proposal:
    """What admission knows of a pending change. The facts may be others by the time that it is carried out."""

    live: Json
    changes: set[Change]
    accepted: set[str]


@dataclass(frozen=True)
class Write:
    """One kind of request that a step may send, in RBAC's terms."""

    verb: str
    resource: Resource
    subresource: str = ""
    when: Callable[[Proposal], bool] = lambda proposal: True  # whether the step could send it for this change
    # The requester needs the right to every write but those that only keep records straight. Nobody who recreates a
    # workload by hand makes these, and even the role `admin` does not allow them all.
    bookkeeping: bool = False
    for_moves: bool = False  # the auditor does not get this right if the config switches moves off

    @property
    def access(self) -> Right:
        return Right(self.resource, (self.verb,), self.subresource)


@dataclass(frozen=True)
class ForEachReplica(Generic[J]):
    """A table of its own. One replica goes through all of it before the next begins, and they are listed anew then."""

    replicas: Callable[[Run[J]], Awaitable[Iterable[str]]]
    steps: "Sequence[Step[J]]"


@dataclass(frozen=True, kw_only=True)
class Step(Generic[J]):
    name: str  # stored in journals and shown by `unstuck status`, so it never changes
    # Whether this change has the step at all. It is asked once, when the steps before it are done.
    applies: Callable[[J], bool] = lambda journal: True
    # Checked against the cluster right before every try. Each raises Waiting, CalledOff or Gone unless it holds.
    # Until they first hold, the journal stays at the step before, and that step is repeated.
    needs: Sequence[Action[J]] = ()
    # It must be safe to repeat, from any of its writes on. It returns when the step is done, or raises as `needs` do.
    act: Action[J] | ForEachReplica[J]
    writes: Sequence[Write] = ()
    # The later step that undoes this one and all before it. A change that is called off here goes on from there.
    # With none, it ends here, and only a new change takes the step back.
    undone_by: str | None = None
    can_be_left: bool = False  # if the auditor goes away now, Kubernetes does the rest
    even_if_gone: bool = False  # it is still taken if somebody has deleted the workload
    # Whether a newer pending change may take over at this step, and with it all that is left to do. In a step that
    # runs for each replica, it may only between two replicas.
    interruptible: bool = False
    # While such a change has to wait, the step goes on, unless this says that its work would be wasted.
    pauses_for: Callable[[stored.Pending], bool] = lambda newer: False
    # Whether a cancel would leave the workload unable to run by itself, so that it only pauses such a step.
    must_finish: Callable[[Run[J]], Awaitable[bool]] | None = None


def flattened(steps: Sequence[Step[J]]) -> Iterator[Step[J]]:
    """Every step, with those that run once for each replica."""
    for step in steps:
        yield step
        if isinstance(step.act, ForEachReplica):
            yield from flattened(step.act.steps)


async def read_workload(run: Run[J]) -> bool:
    """Reads `run.live`, and gives whether that is the journal's workload and is not being deleted."""
    run.live = await run.kube.get(run.ref) or {}
    is_held = annotations.MOVE in finalizers_of(run.live)  # a plain claim, which a move has deleted
    return uid_of(run.live) == run.journal.uid and (is_held or not is_deleting(run.live))
