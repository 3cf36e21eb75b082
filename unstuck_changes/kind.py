"""The interface of a kind of workload. Code outside a kind's own package knows the kind only through this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic

from unstuck_changes.steps import J, Step
from unstuck_core.audit.snapshot import Input
from unstuck_core.kube.resources import Resource


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[J]):
    resource: Resource
    # The auditor's watch of these workloads. Each record has a `name`, and `pending`, which is empty if no change is.
    watched: Input[Any]
    journal: type[J]
    # The first step runs before the journal is stored, and fills it in. Until then the annotation `pending` is all
    # that there is, and calling the change off only removes that.
    steps: Sequence[Step[J]]
