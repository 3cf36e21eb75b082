"""The owner of one StatefulSet, who changes it in bursts and holds kube-unstuck to its promises in between."""

import time
from dataclasses import replace

from tests.support.random_run import convergence, manifests
from tests.support.random_run.appliers import Rejected
from tests.support.random_run.manifests import not_covered
from tests.support.random_run.player import MOMENTS, Stuck
from tests.support.random_run.set_player import SetPlayer
from tests.support.random_run.tally import CHANGES, REFUSALS, claims_added_mid_roll
from tests.support.random_run.witness import SetVersion
from unstuck.formats.annotations import Accept
from unstuck.kube.client import KubeError
from unstuck.kube.objects import uid_of
from unstuck.kube.resources import STATEFUL_SET


class Owner(SetPlayer):
    def __init__(self, witness, tally, dice, applier, manifest, *, accepts, opens_mid_roll):
        """One who never `accepts` never changes the pod template either, so the set's pods must never restart."""
        super().__init__(witness, tally, dice, applier, manifest)
        self.accepts, self.opens_mid_roll = accepts, opens_mid_roll
        self._replicas = manifest.replicas or 1
        self._created = set()  # the UIDs of the sets that this owner's applies created
        self._protected = {}  # by ordinal, the UIDs of the pods that have had no reason to restart

    def create(self):
        self._created.add(uid_of(self.applier(self.space, self.manifest.build())))
        self._note(f"create {self.manifest}")
        if self.manifest.replicas is None:
            self._scale(3)
        self._rest()

    def _open(self):
        if self.opens_mid_roll:
            self._add_claim_mid_roll(accept=True)
        self.opened.set()
        if self.opens_mid_roll:
            self._rest()  # or a later change could get the set moving again, and hide that it was stuck

    def _burst(self):
        if self.accepts and self.dice.random() < 0.15:
            self._add_claim_mid_roll(accept=self.dice.random() < 0.8)
            return
        for _ in range(self.dice.randint(1, 4)):
            self._act()
            time.sleep(self.dice.choice(MOMENTS))

    def _add_claim_mid_roll(self, accept):
        self._apply(manifests.bump_image(self.dice, self.manifest), False)
        time.sleep(self.dice.choice(MOMENTS))
        self._apply(manifests.add_claim(self.dice, self.manifest), accept)

    def _act(self):
        dice, wanted = self.dice, self.manifest
        (action,) = dice.choices(("edit", "reverse", "scale", "delete"), (7, 2, 1, 0.4))
        if action == "delete":
            if self._delete():
                self._protected = {}
                self._bring_back(lambda: self._apply(self.manifest, self.accepts))
            return
        if action == "scale":
            self._scale(dice.randint(1 if self.accepts else 2, 4))
            return
        if action == "reverse":
            back = min(dice.choice((2, 2, 2, 3, 5)), len(self.admitted))
            wanted = self.admitted[-back]
            self.tally.add("reversals")
        else:
            edits = manifests.EVERY_EDIT if self.accepts else manifests.AROUND_THE_PODS
            for edit in dice.choices(list(edits), list(edits.values()), k=dice.choice((1, 1, 2, 3))):
                wanted = edit(dice, wanted)
        self._apply(wanted, self.accepts and dice.random() < 0.7)

    def _scale(self, replicas):
        self.tally.add("scalings")
        if self.manifest.replicas is not None:
            self._apply(replace(self.manifest, replicas=replicas), False)
            return

        def send():
            try:
                patch = {"spec": {"replicas": replicas}}
                return self.space.api.patch(STATEFUL_SET, self.space.name, self.name, patch, "scale", "autoscaler")
            except KubeError as error:
                raise Rejected(str(error)) from None

        self._note(f"scale to {replicas}")
        self._send(send)
        self._scaled_to(replicas)

    def _scaled_to(self, replicas):
        self._replicas = replicas
        self._protected = {ordinal: uid for ordinal, uid in self._protected.items() if ordinal < replicas}

    def _apply(self, wanted, accept):
        last = self.manifest
        words = last.immutable.needs(wanted.immutable) if accept else set()
        self._note(f"apply {wanted.changes_from(last)}" + (f", accepting {','.join(sorted(words))}" if words else ""))
        if not (live := self._send(lambda: self.applier(self.space, wanted.build(words)))):
            self.tally.add(REFUSALS)
            return
        answered, stored = self.tally.seconds, SetVersion.of(live)
        earlier = self.witness.before(live)
        created = stored.uid not in self._created and stored.uid in self.witness.created[self.name]
        self.admitted.append(wanted)
        if self.accepts and wanted.pod != last.pod:
            self._protected = {}
        if wanted.replicas or created:
            self._scaled_to(wanted.replicas or 1)
        outcome = "CREATED the set" if created else "pending" if stored.immutable != wanted.immutable else "stored"
        self._note(f"  {outcome}: uid {stored.uid[:8]}, version {stored.number}", answered)
        if created:
            self._created.add(stored.uid)
            if earlier[-1].uid not in self.witness.deleted_sets:
                self._fail("an apply has created the set while the auditor was recreating it")
            if wanted.replicas is None:
                self._scale(3)
        elif stored.immutable != wanted.immutable:
            self._judge_admission(last, stored, earlier, words)

    def _judge_admission(self, last, stored, earlier, words):
        wanted, met = self.manifest.immutable, earlier[-1]
        if wanted != last.immutable:
            self.tally.add(CHANGES)
            self.tally.add(f"changes by {self.applier.__name__.replace('_', '-')} apply")
            if met.rolling and wanted.sizes.keys() - stored.immutable.sizes:
                self.tally.add(claims_added_mid_roll(stored.immutable.policy))
        shrunk = [(name, size) for name, size in wanted.sizes.items() if size < stored.immutable.sizes.get(name, 0)]
        if shrunk and all(self.witness.could_be_lowered(name, self.name, size) for name, size in shrunk):
            words = words | {Accept.NEW_CLAIMS_ONLY}  # which such a shrink does not need
        if missing := not_covered(stored.immutable.needs(wanted), words | met.annotated | met.used):
            previous = next((one.immutable for one in reversed(earlier) if one.immutable != stored.immutable), None)
            if wanted == previous:
                self.tally.add("rollbacks without an acceptance")
            else:
                self._fail(f"version {stored.number} was admitted without {','.join(sorted(missing))}")

    def _rest(self):
        space, name = self.space, self.name
        spec = convergence.defaulted_spec(space, self.manifest, self._replicas)

        def faults():
            yield from convergence.set_faults(space, name, spec)
            yield from convergence.pod_faults(space, name, spec, {self.manifest.service})
            yield from convergence.claim_faults(space, name, spec, self.witness.recreates(name))

        self._wait_until_none(faults)
        if lost := list(self.witness.lost_data(name, "data")):
            raise Stuck(*lost)
        pods = {ordinal: uid_of(pod) for ordinal, pod in convergence.pods_of(space, name).items()}
        if restarted := [ordinal for ordinal, uid in self._protected.items() if pods.get(ordinal) != uid]:
            self._fail(f"the pods {restarted} restarted, and nothing that was applied since the last rest asks for it")
        self._protected = pods
        self.tally.add("checks of a set at rest")
        self._note("at rest, and equal to its manifest")
