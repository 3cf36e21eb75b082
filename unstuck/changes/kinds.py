"""The kinds of workload that kube-unstuck can change."""

from typing import Any

from unstuck.changes.kind import Kind
from unstuck.changes.statefulsets.kind import MOVE_BY_HAND, STATEFUL_SETS
from unstuck.changes.workloads.kinds import DAEMON_SETS, DEPLOYMENTS

__all__ = ["KINDS", "MOVE_BY_HAND"]

KINDS: dict[str, Kind[Any]] = {kind.resource.kind: kind for kind in (STATEFUL_SETS, DEPLOYMENTS, DAEMON_SETS)}
