"""When each thing was first seen, from a replica's stop until it is ready again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from tests.support.space import Space, is_up
from unstuck.errors import UnstuckError
from unstuck.kube.objects import Json, annotations_of, dig, is_deleting, maps_at, name_of, uid_of
from unstuck.kube.resources import CLAIM, POD
from unstuck.moves.pods import STOPPED, mover_name, reader_name

REPLICA = "db-0"
MOVER, READER, DATA = mover_name(REPLICA), reader_name(REPLICA), f"data-{REPLICA}"


class Moment(StrEnum):
    TERMINATING = "terminating"
    STOPPED = "stopped"  # the replica's containers
    ANNOTATED = "annotated"  # the mover's pod
    SIGNALLED = "signalled"  # the file in that pod
    MOVER_GONE = "mover gone"  # its process
    MOVER_ENDED = "mover ended"  # its container, in the pod's status
    BOUND = "bound"
    CREATED = "created"
    RUNNING = "running"
    READY = "ready"


def _containers_are(state: str, pod: Json) -> bool:
    return {name for one in maps_at(pod, "status", "containerStatuses") for name in one["state"]} == {state}


class Timeline:
    def __init__(self, space: Space) -> None:
        self._times: dict[Moment, float] = {}
        self._old_pod, self._old_claim = space.pods()[REPLICA], space.claims()[DATA]
        self.mover_uid = self.reader_uid = ""

    def __contains__(self, moment: Moment) -> bool:
        return moment in self._times

    def __str__(self) -> str:
        _, *later = sorted(self._times, key=self._times.__getitem__)
        return ", ".join(f"{moment} {self.between(Moment.TERMINATING, moment):.2f}" for moment in later)

    def mark(self, moment: Moment, has_come: object = True) -> None:
        if has_come and (moment is Moment.TERMINATING or Moment.TERMINATING in self):
            self._times.setdefault(moment, time.perf_counter())

    def between(self, first: Moment, last: Moment) -> float:
        if unseen := {first, last} - self._times.keys():
            raise UnstuckError(f"the moment '{min(unseen)}' was not seen")
        return self._times[last] - self._times[first]

    @property
    def down(self) -> float:
        return self.between(Moment.TERMINATING, Moment.READY)

    def see_pod(self, _kind: str, pod: Json) -> None:
        if uid_of(pod) == self._old_pod:
            self.mark(Moment.TERMINATING, is_deleting(pod))
            self.mark(Moment.STOPPED, _containers_are("terminated", pod))
        elif name_of(pod) == REPLICA:
            self.mark(Moment.CREATED)
            self.mark(Moment.RUNNING, _containers_are("running", pod))
            self.mark(Moment.READY, is_up(pod))
        elif name_of(pod) == READER:
            self.reader_uid = uid_of(pod)
        elif name_of(pod) == MOVER:
            self.mover_uid = uid_of(pod)
            self.mark(Moment.ANNOTATED, annotations_of(pod).get(STOPPED))
            self.mark(Moment.MOVER_ENDED, _containers_are("terminated", pod))

    def see_claim(self, _kind: str, claim: Json) -> None:
        if name_of(claim) == DATA and uid_of(claim) != self._old_claim:
            self.mark(Moment.BOUND, dig(claim, "status", "phase") == "Bound")


@contextmanager
def following(space: Space) -> Iterator[Timeline]:
    timeline = Timeline(space)
    with space.following(POD, timeline.see_pod), space.following(CLAIM, timeline.see_claim):
        yield timeline
