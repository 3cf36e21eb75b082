"""The owner of one StatefulSet, who changes it in bursts and holds kube-unstuck to its promises in between."""

import re
import threading
import time
import traceback
from dataclasses import replace

from tests.support.random_run import convergence, manifests
from tests.support.random_run.appliers import Rejected
from tests.support.random_run.manifests import not_covered
from tests.support.random_run.tally import CHANGES, REFUSALS, claims_added_mid_roll
from tests.support.random_run.witness import SetVersion
from unstuck.cluster.processes import TimedOut, wait_for
from unstuck_changes.statefulsets.pods import lacks_claims
from unstuck_core import annotations
from unstuck_core.annotations import Accept
from unstuck_core.kube.client import KubeError, unless
from unstuck_core.kube.resources import POD, STATEFUL_SET
from unstuck_core.objects import name_of, uid_of

PATIENCE_SECONDS = 150  # only to end a run that hangs. On a starved machine, one change has taken 77 s.
_MOMENTS = (0, 0, 0.05, 0.2, 0.5, 1, 2)  # between two actions of a burst, in seconds
_RETRY_SECONDS = 0.3
_RETRIED = {
    "the set was away": re.compile(r'statefulsets.apps "\S+" (not found|already exists)|Operation cannot be fulfilled'),
    "the set was terminating": re.compile("being deleted or recreated"),
    "no auditor led": re.compile("holds the Lease"),
}


class Stuck(Exception):
    """The set is left as it is from here on, so that the report shows the state in which it went wrong."""


class Owner:
    def __init__(self, space, witness, tally, dice, applier, manifest, *, accepts):
        """One who never `accepts` never changes the pod template either, so the set's pods must never restart."""
        self.space, self.witness, self.tally, self.dice, self.applier = space, witness, tally, dice, applier
        self.name, self.accepts, self.admitted = manifest.name, accepts, [manifest]
        self.history, self.faults, self.opened = [], [], threading.Event()
        self._replicas = manifest.replicas or 1
        self._created = set()  # the UIDs of the sets that this owner's applies created
        self._protected = {}  # by ordinal, the UIDs of the pods that have had no reason to restart
        self._services = set()  # the serviceNames that pods may keep, because nothing was to replace them

    @property
    def manifest(self):
        return self.admitted[-1]

    def create(self):
        self._created.add(uid_of(self.applier(self.space, self.manifest.build())))
        self._note(f"create {self.manifest}")
        if self.manifest.replicas is None:
            self._scale(3)
        self._rest()

    def work(self, opens_mid_roll):
        try:
            if opens_mid_roll:
                self._add_claim_mid_roll(accept=True)
            self.opened.set()
            if opens_mid_roll:
                self._rest()  # or a later change could get the set moving again, and hide that it was stuck
            while not self.tally.enough.is_set():
                self._burst()
                if self.dice.random() < 0.5:
                    self._rest()
            self._rest()
        except Stuck as stuck:
            self._fail(*stuck.args)
        except Exception:
            self._fail(traceback.format_exc())
        finally:
            self.opened.set()

    def check_again(self):
        """After the whole run: a set that came to rest early must have stayed so."""
        if not self.faults:
            try:
                self._rest()
            except Stuck as stuck:
                self._fail(*stuck.args)

    def _note(self, text, at=None):
        self.history.append((self.tally.seconds if at is None else at, text))

    def _fail(self, *faults):
        self.faults += faults
        self._note(f"FAULT: {faults[0].splitlines()[0][:200]}")

    def _burst(self):
        if self.accepts and self.dice.random() < 0.15:
            self._add_claim_mid_roll(accept=self.dice.random() < 0.8)
            return
        for _ in range(self.dice.randint(1, 4)):
            self._act()
            time.sleep(self.dice.choice(_MOMENTS))

    def _add_claim_mid_roll(self, accept):
        self._apply(manifests.bump_image(self.dice, self.manifest), False)
        time.sleep(self.dice.choice(_MOMENTS))
        self._apply(manifests.add_claim(self.dice, self.manifest), accept)

    def _act(self):
        dice, wanted = self.dice, self.manifest
        (action,) = dice.choices(("edit", "reverse", "scale"), (7, 2, 1))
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

    def _send(self, request):
        """Repeats a request as a user would. None if it is refused for want of an acceptance."""
        deadline, last = time.monotonic() + PATIENCE_SECONDS, None
        while time.monotonic() < deadline:
            try:
                return request()
            except Rejected as error:
                said = " ".join(str(error).split())
            if f"{annotations.ACCEPT}=" in said:
                self._note(f"  refused: {said[:300]}")
                return None
            reason = next((reason for reason, pattern in _RETRIED.items() if pattern.search(said)), None)
            if not reason and "Apply failed with" not in said:
                raise Stuck(f"a request failed: {said}")
            if said != last and reason:
                self.tally.add(f"retries because {reason}")
                self._note(f"  retried, because {reason}")
            elif said != last:
                self.tally.add("conflicts between field managers")
                self._fail(f"a server-side apply would need --force-conflicts: {said}")
            last = said
            time.sleep(_RETRY_SECONDS)
        raise Stuck(f"a request still fails after {PATIENCE_SECONDS} s: {last}")

    def _apply(self, wanted, accept):
        last = self.manifest
        words = last.immutable.needs(wanted.immutable) if accept else set()
        self._note(f"apply {wanted.changes_from(last)}" + (f", accepting {','.join(sorted(words))}" if words else ""))
        if not (live := self._send(lambda: self.applier(self.space, wanted.build(words)))):
            self.tally.add(REFUSALS)
            return
        answered, stored = self.tally.seconds, SetVersion.of(live)
        earlier = self.witness.before(live)
        created = stored.uid not in self._created and not stored.recreated
        self.admitted.append(wanted)
        if self.accepts and wanted.pod != last.pod:
            self._protected = {}
        if wanted.replicas or created:
            self._scaled_to(wanted.replicas or 1)
        outcome = "CREATED the set" if created else "pending" if stored.immutable != wanted.immutable else "stored"
        self._note(f"  {outcome}: uid {stored.uid[:8]}, version {stored.number}", answered)
        if created:
            self._created.add(stored.uid)
            self._after_creating(live, earlier[-1], words)
        elif stored.immutable != wanted.immutable:
            self._judge_admission(last, stored, earlier, words)

    def _judge_admission(self, last, stored, earlier, words):
        wanted, met = self.manifest.immutable, earlier[-1]
        if wanted != last.immutable:
            self.tally.add(CHANGES)
            self.tally.add(f"changes by {self.applier.__name__.replace('_', '-')} apply")
            if met.rolling and wanted.sizes.keys() - stored.immutable.sizes:
                self.tally.add(claims_added_mid_roll(stored.immutable.policy))
        if missing := not_covered(stored.immutable.needs(wanted), words | met.annotated | met.used):
            previous = next((one.immutable for one in reversed(earlier) if one.immutable != stored.immutable), None)
            if wanted == previous:
                self.tally.add("rollbacks without an acceptance")
            else:
                self._fail(f"version {stored.number} was admitted without {','.join(sorted(missing))}")

    def _after_creating(self, live, old, words):
        """Admission never saw this manifest, so pods are replaced for it only if an acceptance covers that."""
        self.tally.add("sets created by an apply while they were away")
        needed = old.immutable.needs(self.manifest.immutable) - {Accept.NEW_CLAIMS_ONLY}
        if not_covered(needed, words | old.used):
            self.tally.add("sets so created whose pods no acceptance covered")
            if self.accepts:
                self._delete_pods()
            else:
                self._services |= {old.immutable.service}
        if self.manifest.replicas is None:
            self._scale_back_up(live)

    def _scale_back_up(self, live):
        """The new set has one replica. A pod that goes and is wanted again at once counts as lost.

        Replacing a lower pod for an added claim would then leave two down, so the auditor would stop and ask.
        tests/cluster/test_pod_replacement.py stages that. This run keeps to what must end without help.
        """
        if any(lacks_claims(pod, live) for pod in convergence.pods_of(self.space, self.name).values()):
            self.tally.add("sets so created that got a claim at one replica")
            self._rest()
        self._scale(3)

    def _delete_pods(self):
        self._note("delete the pods by hand, as the docs advise")
        self._protected = {}
        for _, pod in sorted(convergence.pods_of(self.space, self.name).items()):
            with unless(404):
                self.space.api.delete(POD, self.space.name, name_of(pod))

    def _rest(self):
        space, name = self.space, self.name
        spec = convergence.defaulted_spec(space, self.manifest, self._replicas)

        def faults():
            yield from convergence.set_faults(space, name, spec)
            yield from convergence.pod_faults(space, name, spec, {self.manifest.service, *self._services})
            yield from convergence.claim_faults(space, name, spec, self.witness.recreates(name))

        try:
            wait_for(lambda: not any(faults()), f"{name} to come to rest", PATIENCE_SECONDS)
        except TimedOut as error:
            raise Stuck(str(error), *faults()) from None
        pods = {ordinal: uid_of(pod) for ordinal, pod in convergence.pods_of(space, name).items()}
        if restarted := [ordinal for ordinal, uid in self._protected.items() if pods.get(ordinal) != uid]:
            self._fail(f"the pods {restarted} restarted, and nothing that was applied since the last rest asks for it")
        self._protected = pods
        self.tally.add("checks of a set at rest")
        self._note("at rest, and equal to its manifest")
