"""Watches of a namespace's workloads, PVCs, volumes and pods.

A client cannot tell which version of a set its update met, since the auditor writes to the set too, and a PVC that is
deleted comes back under the same name. The watches see every version.
"""

import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from tests.support.moves import lost_writes
from tests.support.random_run.manifests import ImmutableFields
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.stand_in_data import DATA
from unstuck.formats import annotations, stored
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import (
    annotations_of,
    dig,
    is_deleting,
    labels_of,
    name_of,
    owners_of,
    quantity,
    text_at,
    uid_of,
    version_of,
)
from unstuck.kube.resources import CLAIM, DAEMON_SET, DEPLOYMENT, POD, STATEFUL_SET, VOLUME
from unstuck.kube.statefulset import is_rolled_out, ordinal_in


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
    def __init__(self, space):
        self.space, self.pruning = space, threading.Lock()
        self.pruned = set()  # the names of claims
        self.deleted_sets = set()  # the UIDs of those that their owners deleted
        self.away = set()  # the names of the sets that their owners have deleted, and not yet applied again
        self.given_up = set()  # the volumes that Kubernetes, or Argo CD, was to delete along with such a set
        self.signatures = {}  # by volume, of the pods that have written to it or to what it is a copy of
        self.destroyed = {}  # by volume that had data, its last claim
        self.versions = defaultdict(list)  # by the set's name
        self.claims = set()
        self.lost_claims = {}  # by name, as each was when it began to go
        self._went_with_set = set()  # the names of claims
        self._going = set()  # the UIDs of claims
        self.created = defaultdict(list)  # by a workload's name, the UIDs of those that the auditor did not create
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

    def _see_workload(self, kind, live):
        if kind == "ADDED" and annotations.PREVIOUS not in annotations_of(live):  # the auditor always leaves that
            self.created[name_of(live)].append(uid_of(live))

    def _see_set(self, kind, live):
        self._see_workload(kind, live)
        self.versions[name_of(live)].append(SetVersion.of(live))

    def _see_claim(self, kind, claim):
        self.claims.add(name_of(claim))
        has, asks = quantity(dig(claim, "status", "capacity", "storage")), quantity(requested_size(claim))
        if 0 < has < asks:
            self._growing.add((name_of(claim), has, asks))
        if (kind == "DELETED" or is_deleting(claim)) and uid_of(claim) not in self._going:
            self._going.add(uid_of(claim))
            if self.deleted_sets & {owner["uid"] for owner in owners_of(claim)} or self.is_away(claim):
                self.given_up.add(text_at(claim, "spec", "volumeName"))
                self._went_with_set.add(name_of(claim))
            elif name_of(claim) not in self.pruned and not self._only_stood_in(claim):
                self.lost_claims[name_of(claim)] = claim

    def _only_stood_in(self, claim):
        """A set that comes back makes empty claims. The auditor replaces those for which it has kept a volume."""
        return name_of(claim) in self._went_with_set and not text_at(claim, "spec", "volumeName")

    def is_away(self, claim):
        return labels_of(claim).get("app") in self.away and name_of(claim) in self.pruned

    def _see_volume(self, kind, volume):
        bound_to = dig(volume, "spec", "claimRef") or {}
        if bound_to.get("namespace") == self.space.name and (data := annotations_of(volume).get(DATA)):
            self.signatures[name_of(volume)] = set(data.split())
            if (kind == "DELETED" or is_deleting(volume)) and not bound_to["name"].endswith("-new"):
                self.destroyed[name_of(volume)] = bound_to["name"]

    def lost_data(self, name, template):
        """Volumes that were destroyed, and writes that the replicas no longer find in this claim template."""
        for volume, claim in list(self.destroyed.items()):
            if f"-{name}-" in claim and volume not in self.given_up:
                yield f"the volume {volume} of {claim} was destroyed"
        wanted_gone = {uid for volume in list(self.given_up) for uid in self.signatures.get(volume, ())}
        seen = {(uid_of(pod), pod["status"]["phase"]): pod for _, pod in list(self.pod_events)}
        pods = (pod for (uid, _), pod in seen.items() if uid not in wanted_gone)
        yield from lost_writes(self.space, name, pods, [template])

    @contextmanager
    def watching(self):
        """The namespace must still be empty. A watch that broke is raised at the end of the block."""
        space = self.space
        with (
            space.following(VOLUME, self._see_volume),
            space.following(STATEFUL_SET, self._see_set),
            space.following(DEPLOYMENT, self._see_workload),
            space.following(DAEMON_SET, self._see_workload),
            space.following(POD, lambda *event: self.pod_events.append(event)),
            space.following(CLAIM, self._see_claim),
        ):
            yield self
