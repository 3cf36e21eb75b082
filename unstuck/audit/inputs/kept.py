"""The volumes that are on `Retain` for a change which the auditor is not through with."""

from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, Record, identity
from unstuck.formats import annotations
from unstuck.formats.stored import Keeping
from unstuck.kube.claims import is_released
from unstuck.kube.objects import Json, annotations_of, namespace_of
from unstuck.kube.resources import VOLUME
from unstuck.moves.volumes.kept import KeptVolume


@dataclass(frozen=True, slots=True)
class Unsettled(Record):
    kind: str
    workload_namespace: str
    workload_name: str
    parked: bool  # there is nothing to do until the workload is back

    @property
    def scopes(self) -> tuple[str, ...]:
        return (self.workload_namespace,)


def _unsettled(raw: Json) -> Unsettled | None:
    lacks_its_mark = is_released(raw) and annotations.SET_ASIDE not in annotations_of(raw)
    if not (one := KeptVolume.of(raw)) or (one.kept.state is Keeping.LEFT and not lacks_its_mark):
        return None
    workload = one.kept.kind, namespace_of(one.record.claim), one.kept.name
    return Unsettled(*identity(raw), *workload, one.kept.state is Keeping.PARKED and not lacks_its_mark)


UNSETTLED = Input(VOLUME, _unsettled, Reach.CLUSTER, labels=annotations.RETAINED)
