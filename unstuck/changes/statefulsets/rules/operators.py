"""Which changes are carried out for a set that an operator owns."""

from unstuck.audit.check import Right
from unstuck.changes.deciding.rules import Operator
from unstuck.config.model import Config
from unstuck.kube.objects import Json, controller_of, labels_of
from unstuck.kube.resources import CLAIM
from unstuck.text import quoted

# Operators that set no owner on their StatefulSets: a label, its value, and the kind that `owners` knows them by.
_OPERATOR_LABELS = (("application", "spilo", "postgresql"),)
_TO_GROW_AND_LABEL = frozenset({Right(CLAIM, ("patch",))})


def of(statefulset: Json, config: Config) -> Operator | None:
    """An acceptance in the config was not given with an operator in mind unless that config names it too."""
    if owner := controller_of(statefulset):
        kind: str | None = str(owner.get("kind"))
    else:
        kind = next((kind for key, value, kind in _OPERATOR_LABELS if labels_of(statefulset).get(key) == value), None)
    if not kind:
        return None
    why = (
        f"The set belongs to a {quoted(kind)}, so it is left to that operator. "
        "To have kube-unstuck make such changes, add that kind to statefulsets.owners in its config."
    )
    if kind.lower() not in map(str.lower, config.statefulsets.owners):
        return Operator(has_all=why)
    return Operator(
        has_costly="" if "owners" in config.statefulsets.model_fields_set else why, granted=_TO_GROW_AND_LABEL
    )
