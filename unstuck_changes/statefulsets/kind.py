"""StatefulSets, as the rest of kube-unstuck sees them."""

from unstuck_changes.kind import Kind
from unstuck_changes.statefulsets.journal import StatefulSetJournal
from unstuck_changes.statefulsets.steps import STEPS
from unstuck_core.audit.inputs import workloads
from unstuck_core.kube.resources import STATEFUL_SET

STATEFUL_SETS = Kind(
    resource=STATEFUL_SET,
    watched=workloads.STATEFUL_SETS,
    journal=StatefulSetJournal,
    steps=STEPS,
)
