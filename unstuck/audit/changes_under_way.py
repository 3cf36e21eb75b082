"""Whether kube-unstuck is changing a StatefulSet, whose pods and PVCs then do not fit it for a while."""

from typing import Any

from unstuck.audit.cache import Input, View
from unstuck.audit.inputs.journals import JOURNALS
from unstuck.audit.inputs.storage import CLAIMS
from unstuck.audit.inputs.workloads import PODS, STATEFUL_SETS
from unstuck.formats.annotations import By, mark_for
from unstuck.kube.resources import STATEFUL_SET
from unstuck.kube.statefulset import ordinal_in

SIGNS_OF_A_CHANGE: tuple[Input[Any], ...] = (STATEFUL_SETS, JOURNALS, CLAIMS, PODS)


def is_being_changed(view: View, name: str) -> bool:
    """No auditor reads the journal of `unstuck move`, so such a move shows only in its PVCs and its held pod."""
    live, marks = view.named(STATEFUL_SETS, name), {mark_for(name, by) for by in By}
    return (
        bool(live and live.pending)
        or any((one.kind, one.workload_name) == (STATEFUL_SET.kind, name) for one in view[JOURNALS])
        or any(claim.move in marks for claim in view[CLAIMS])
        or any(pod.held and ordinal_in(name, pod.name) is not None for pod in view[PODS])
    )
