"""StatefulSets, as the rest of kube-unstuck sees them."""

from unstuck.audit.check import Right
from unstuck.audit.inputs import workloads
from unstuck.changes.kind import READ_FOR_ANY_KIND, READ_TO_MOVE, Kind
from unstuck.changes.statefulsets import renaming
from unstuck.changes.statefulsets.journal import StatefulSetJournal
from unstuck.changes.statefulsets.rules import decide, inquiry, version_labels
from unstuck.changes.statefulsets.steps import STEPS
from unstuck.kube.resources import CLAIM, EVENT, POD, REVISION, STATEFUL_SET, STORAGE_CLASS

STATEFUL_SETS = Kind(
    resource=STATEFUL_SET,
    rules=decide.RULES,
    section="statefulsets",
    reads=(Right(STATEFUL_SET, ("get", "list", "watch")), Right(CLAIM, ("list",)), Right(STORAGE_CLASS, ("list",))),
    reads_to_fix=(Right(REVISION, ("list",)), Right(POD, ("list",)), Right(EVENT, ("list",)), *READ_FOR_ANY_KIND),
    reads_to_move=READ_TO_MOVE,
    decide=decide.decide,
    read_fact=inquiry.read_fact,
    warnings_on_create=version_labels.warnings,
    watched=workloads.STATEFUL_SETS,
    journal=StatefulSetJournal,
    steps=STEPS,
    unfinished=renaming.unfinished,
)
