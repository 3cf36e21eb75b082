"""Watches of a namespace's StatefulSets, PVCs and pods.

A client cannot tell which version of a set its update met, since the auditor writes to the set too, and a PVC that is
deleted comes back under the same name. The watches see every version.
"""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from tests.support.random_run.manifests import ImmutableFields
from unstuck.cluster.processes import wait_for
from unstuck_core import annotations, stored
from unstuck_core.kube.resources import CLAIM, POD, STATEFUL_SET
from unstuck_core.objects import annotations_of, dig, is_deleting, name_of, quantity, uid_of, version_of
from unstuck_core.sets.statefulset import is_rolled_out, ordinal_in, requested_size


@dataclass(frozen=True)
class SetVersion:
    number: int
    uid: str
    immutable: ImmutableFields
    recreated: bool  # by the auditor, which always leaves `previous` on its set
    annotated: set  # the acceptances in the annotation
    used: set  # the acceptances that the pending change was admitted with
    rolling: bool

    @classmethod
    def of(cls, live):
        pending = stored.pending_of(live)
        return cls(
            int(version_of(live)),
            uid_of(live),
            ImmutableFields.of(live),
            annotations.PREVIOUS in annotations_of(live),
            annotations.accept_words(live),
            set(pending.accepted if pending else ()),
            not is_rolled_out(live),
        )


class Witness:
    def __init__(self):
        self.versions = defaultdict(list)  # by the set's name
        self.claims = {}  # the first UID that was seen under each name
        self.lost_claims = set()
        self.pod_events = []
        self._growing = set()  # each PVC's name, with what it had and the larger size that it asked for at some time

    def before(self, live):
        """Every version of the set that is older than this one."""
        versions, number = self.versions[name_of(live)], int(version_of(live))
        wait_for(lambda: versions and versions[-1].number >= number, "the watch of StatefulSets to catch up")
        return [one for one in versions if one.number < number]

    def recreates(self, name):
        """For each change of UID, the last version of the old set and the first of the new."""
        versions = list(self.versions[name])
        return [(old, new) for old, new in pairwise(versions) if old.uid != new.uid]

    def could_be_lowered(self, template, name, size):
        """Whether one of these PVCs has at some time asked for more than this size while it had less."""
        seen = list(self._growing)
        return any(
            ordinal_in(f"{template}-{name}", claim) is not None and has < size < asks for claim, has, asks in seen
        )

    def _see_set(self, _kind, live):
        self.versions[name_of(live)].append(SetVersion.of(live))

    def _see_claim(self, kind, claim):
        self.claims.setdefault(name_of(claim), uid_of(claim))
        has, asks = quantity(dig(claim, "status", "capacity", "storage")), quantity(requested_size(claim))
        if 0 < has < asks:
            self._growing.add((name_of(claim), has, asks))
        if kind == "DELETED" or is_deleting(claim):
            self.lost_claims.add(name_of(claim))

    @contextmanager
    def watching(self, space):
        """The namespace must still be empty. A watch that broke is raised at the end of the block."""
        with (
            space.following(STATEFUL_SET, self._see_set),
            space.following(POD, lambda *event: self.pod_events.append(event)),
            space.following(CLAIM, self._see_claim),
        ):
            yield self
