"""Finding the few objects whose selectors may match a pod's labels, without trying every one.

A namespace may hold thousands of workloads and as many Services, and trying each against each would take minutes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from unstuck.kube.objects import Json

_Label = tuple[str, str]


class LabelIndex:
    def __init__(self, objects: Sequence[Json], selectors_of: Callable[[Json], list[Json]]) -> None:
        """`selectors_of` gives, for each selector of an object, labels without which that selector cannot match."""
        required = [(place, _pairs(labels)) for place, one in enumerate(objects) for labels in selectors_of(one)]
        uses = Counter(label for _, labels in required for label in labels)
        self._objects = objects
        # Each selector is filed under its rarest label, or under None if it requires none.
        self._places: dict[_Label | None, list[int]] = defaultdict(list)
        for place, labels in required:
            self._places[min(labels, key=uses.__getitem__, default=None)].append(place)

    def candidates(self, *label_sets: Json) -> list[Json]:
        """Every object that may select a pod with one of these sets of labels, in the order given."""
        labels = [None, *(label for labels in label_sets for label in _pairs(labels))]
        places = {place for label in labels for place in self._places.get(label, ())}
        return [self._objects[place] for place in sorted(places)]


def _pairs(labels: Json) -> list[_Label]:
    return [(key, str(value)) for key, value in labels.items() if value is not None]
