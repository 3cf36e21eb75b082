"""StatefulSets, as the rest of kube-unstuck sees them."""

from unstuck_changes.kind import Kind
from unstuck_changes.statefulsets.journal import StatefulSetJournal
from unstuck_changes.statefulsets.steps import STEPS
from unstuck_core.annotations import lowest
from unstuck_core.audit.check import Right
from unstuck_core.audit.inputs import workloads
from unstuck_core.kube.resources import CLAIM, EVENT, POD, REVISION, STATEFUL_SET, STORAGE_CLASS
from unstuck_core.sets import decide, inquiry, rewrite, shape, statefulset, version_labels

STATEFUL_SETS = Kind(
    resource=STATEFUL_SET,
    mode=lambda config: lowest(config.mode, config.statefulsets.mode),
    reads=(Right(STATEFUL_SET, ("get", "list", "watch")), Right(CLAIM, ("list",)), Right(STORAGE_CLASS, ("list",))),
    reads_to_fix=(Right(REVISION, ("list",)), Right(POD, ("list",)), Right(EVENT, ("list",))),
    outline=(*statefulset.FROZEN, "persistentVolumeClaimRetentionPolicy", "updateStrategy"),
    check_shape=shape.check,
    decide=decide.decide,
    read_fact=inquiry.read_fact,
    refusal_without_facts=decide.refusal_without_facts,
    warnings_on_create=version_labels.warnings,
    changes_in=rewrite.changes_in,
    watched=workloads.STATEFUL_SETS,
    journal=StatefulSetJournal,
    steps=STEPS,
)
