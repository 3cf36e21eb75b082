"""Warning of a label that changes with every release of a chart, in a field that Kubernetes lets nobody change."""

from unstuck.changes.statefulsets.rules.decide import RULES
from unstuck.kube import statefulset
from unstuck.kube.objects import Json, labels_of, map_at
from unstuck.text import quoted

# The chart's match condition lists the same keys.
VERSION_LABELS = ("helm.sh/chart", "chart", "app.kubernetes.io/version", "version")


def warnings(new: Json) -> list[str]:
    places = [("the selector", map_at(new, "spec", "selector", "matchLabels"))]
    places += [
        (f"claim {quoted(name)}", labels_of(claim)) for name, claim in statefulset.templates_by_name(new).items()
    ]
    return [
        f"{RULES.title(new)}: {place} has the label {key}, so each new version will have to recreate the set."
        for place, labels in places
        for key in VERSION_LABELS
        if key in labels
    ]
