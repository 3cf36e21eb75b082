"""The kinds of object that kube-unstuck can change."""

from typing import Any

from unstuck.changes.claims.kind import CLAIMS
from unstuck.changes.jobs.kind import JOBS
from unstuck.changes.kind import Kind
from unstuck.changes.services.kind import SERVICES
from unstuck.changes.statefulsets.kind import STATEFUL_SETS
from unstuck.changes.workloads.kinds import DAEMON_SETS, DEPLOYMENTS

KINDS: dict[str, Kind[Any]] = {
    kind.resource.kind: kind for kind in (STATEFUL_SETS, DEPLOYMENTS, DAEMON_SETS, CLAIMS, JOBS, SERVICES)
}
