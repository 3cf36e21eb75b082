"""The interface of a kind of workload. Code outside a kind's own package knows the kind only through this."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from unstuck.audit.cache import Input
from unstuck.audit.check import Right
from unstuck.changes.deciding.decision import Decision, Request
from unstuck.changes.deciding.facts import FactNeeded, Facts, decide_on_facts
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.changes.deciding.rules import Rules
from unstuck.changes.steps import J, Step
from unstuck.config.model import Config
from unstuck.kube.objects import Json
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, NODE, POD, QUOTA, SERVICE, VOLUME, Resource

# In mode fix, for the warnings, for the dry run of the create, and to see whether a pruned claim would take its volume.
READ_FOR_ANY_KIND = (
    *(Right(resource, ("list",)) for resource in (SERVICE, DISRUPTION_BUDGET, QUOTA, CLAIM)),
    Right(VOLUME, ("get",)),
)
READ_TO_KEEP = (Right(CLAIM, ("get",)), Right(VOLUME, ("get", "list", "watch")))
READ_TO_MOVE = (
    Right(POD, ("get", "watch")),
    Right(NODE, ("get", "list")),
    Right(POD, ("get",), "log"),  # for the mover's progress
    *READ_TO_KEEP,
)


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[J]):
    resource: Resource
    rules: Rules
    section: str  # the key in the config that holds its mode
    # The chart's rules: what is read in any mode, and what more in mode fix. The rights to write follow from `steps`.
    reads: Sequence[Right]
    reads_to_fix: Sequence[Right]
    reads_to_move: Sequence[Right] = ()

    # Admission.
    decide: Callable[[Json, Json, Facts, Config, float, Request], Decision]  # pure, and raises FactNeeded
    read_fact: Callable[[Inquiry, FactNeeded, Json], Awaitable[Any]]
    warnings_on_create: Callable[[Json], list[str]] = lambda new: []

    # Carrying out a change.
    # The auditor's watch of these workloads. Each record has a `name`, `pending` (empty if none is) and `orders`.
    watched: Input[Any]
    journal: type[J]
    # The first step runs before the journal is stored, and fills it in. Until then the annotation `pending` is all
    # that there is, and calling the change off only removes that.
    steps: Sequence[Step[J]]
    # The journal for what is left to do if a workload that was deleted in the middle of a change has come back.
    unfinished: Callable[[Inquiry, Json], Awaitable[J | None]] | None = None

    async def decide_in_cluster(
        self, inquiry: Inquiry, old: Json, new: Json, facts: Facts, request: Request
    ) -> Decision:
        async def learn(needed: FactNeeded, facts: Facts) -> Facts:
            return facts.including(needed, await self.read_fact(inquiry, needed, old))

        return await decide_on_facts(
            lambda facts: self.decide(old, new, facts, inquiry.config, time.time(), request), facts, learn
        )
