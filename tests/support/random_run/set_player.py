"""What the owner of any StatefulSet does in the run, beyond what that of any workload does."""

import time

from tests.support.git_ops import prunable
from tests.support.random_run import appliers
from tests.support.random_run.player import MOMENTS, PATIENCE_SECONDS, Player
from tests.support.random_run.tally import DELETES
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.client import unless
from unstuck.kube.objects import is_deleting, owners_of, uid_of
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, Ref
from unstuck.kube.statefulset import deletes_claims


class SetPlayer(Player):
    def __init__(self, witness, tally, dice, applier, manifest):
        super().__init__(witness.space, tally, dice, applier, manifest.name, manifest)
        self.witness = witness

    def journal(self):
        return self.space.journal(self.name)

    def _claims(self):
        return self.space.api.select(CLAIM, self.space.name, f"app={self.name}")

    def _delete(self):
        """Gives the set and its journal as they were then, or None if the set was away."""
        with unless(404, 409):
            if live := self.space.live(self.name):
                self.witness.deleted_sets.add(uid_of(live))
                self.witness.away.add(self.name)
                self.space.api.call(self.space.api.kube.delete(Ref.to(STATEFUL_SET, live)))
                journal = self.journal()
                self.tally.add(DELETES)
                self._note(f"delete the set {uid_of(live)[:8]}, with the journal at {journal and journal.step}")
                time.sleep(self.dice.choice(MOMENTS))
                if deletes_claims(live) or self.applier is appliers.argo_cd or any(map(owners_of, self._claims())):
                    wait_for(self._is_cleared_away, "what goes with the set to go", PATIENCE_SECONDS)
                return live, journal
        self.witness.deleted_sets.discard(uid_of(live))
        self.witness.away.discard(self.name)
        return None

    def _is_cleared_away(self):
        """Kubernetes would start a new pod on a claim that it is about to delete."""
        claims = self._claims()
        if any(owner["uid"] in self.witness.deleted_sets for claim in claims for owner in owners_of(claim)):
            return False
        if self.space.live(self.name):  # the auditor was already deleting it, and has brought it back
            return True
        pods = [pod for pod in self.space.api.select(POD, self.space.name, f"app={self.name}") if owners_of(pod)]
        to_prune = [name for _, name in prunable(self.space) if f"-{self.name}-" in name]
        return not (pods or to_prune or any(map(is_deleting, claims)))

    def _bring_back(self, apply):
        with self.witness.pruning:
            apply()
        self.witness.away.discard(self.name)
