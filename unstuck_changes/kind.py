"""The interface of a kind of workload. Code outside a kind's own package knows the kind only through this."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from unstuck_changes.steps import J, Step
from unstuck_core.annotations import Mode
from unstuck_core.audit.check import Right
from unstuck_core.audit.snapshot import Input
from unstuck_core.config import Config
from unstuck_core.decisions.decision import Change, Decision, Request
from unstuck_core.decisions.facts import FactNeeded, Facts
from unstuck_core.decisions.inquiry import Inquiry
from unstuck_core.kube.resources import Resource
from unstuck_core.objects import Json
from unstuck_core.stored import Pending


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[J]):
    resource: Resource
    mode: Callable[[Config], Mode]
    # The chart's rules: what is read in any mode, and what more in mode fix. The rights to write follow from `steps`.
    reads: Sequence[Right]
    reads_to_fix: Sequence[Right]

    # Admission.
    # The fields of the spec that `decide` reads before it asks for the whole request, besides the template's metadata.
    outline: Sequence[str]
    check_shape: Callable[[Json], None]  # raises ValueError unless the functions below can rely on the object
    decide: Callable[[Json, Json, Facts, Config, float, Request], Decision]  # pure, and raises FactNeeded
    read_fact: Callable[[Inquiry, FactNeeded, Json], Awaitable[Any]]
    # Given why a fact could not be read. None leaves the update to Kubernetes.
    refusal_without_facts: Callable[[Json, Json, str], Decision | None]
    warnings_on_create: Callable[[Json], list[str]]
    # What the pending change would really do to the workload, whatever it says of itself. Raises ValueError.
    changes_in: Callable[[Json, Pending], set[Change]]

    # Carrying out a change.
    # The auditor's watch of these workloads. Each record has a `name`, and `pending`, which is empty if no change is.
    watched: Input[Any]
    journal: type[J]
    # The first step runs before the journal is stored, and fills it in. Until then the annotation `pending` is all
    # that there is, and calling the change off only removes that. The second step must apply to every change.
    steps: Sequence[Step[J]]
