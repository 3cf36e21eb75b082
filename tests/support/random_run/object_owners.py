"""The owners of a plain claim, a Job and a Service, who change them in bursts and take changes back."""

import time

from tests.support import plain
from tests.support.moves import MOVE, leftovers
from tests.support.random_run.player import MOMENTS, Player
from tests.support.random_run.tally import OBJECTS, REFUSALS
from tests.support.space import is_up
from unstuck.formats import annotations
from unstuck.kube.client import unless
from unstuck.kube.objects import (
    TEMPLATE,
    annotations_of,
    condition_of,
    contains,
    controller_of,
    dig,
    has_finished,
    is_deleting,
    name_of,
    with_value,
)
from unstuck.kube.resources import POD


class ObjectOwner(Player):
    """A subclass has `ACCEPTED`, `_draw` for a manifest, and `_unlike` for how the object differs from its own."""

    def __init__(self, witness, tally, dice, applier, name):
        self.witness, self.dice, self.name = witness, dice, name
        super().__init__(witness.space, tally, dice, applier, name, self._draw())

    def journal(self):
        return plain.journal_of(self.space, self.manifest)

    def create(self):
        self.applier(self.space, self.manifest)
        self._rest()

    def _burst(self):
        for _ in range(self.dice.randint(1, 3)):
            self._apply(self.admitted[-2:][0] if self.dice.random() < 0.3 else self._draw(), self.dice.random() < 0.8)
            time.sleep(self.dice.choice(MOMENTS))
        self._rest()

    def _apply(self, wanted, accept):
        self._note(f"apply {wanted['spec']}" + ", accepting" * accept)
        sent = with_value(wanted, ("metadata", "annotations"), self.ACCEPTED if accept else {})
        if not (live := self._send(lambda: self.applier(self.space, sent))):
            self.tally.add(REFUSALS)
            return
        if annotations.PENDING in annotations_of(live):
            self.tally.add(OBJECTS.format(wanted["kind"]))
        self.admitted.append(wanted)

    def _faults(self):
        before, journal, live = self.space.get(self.manifest), self.journal(), self.space.get(self.manifest)
        if (
            journal
            or not live
            or is_deleting(live)
            or annotations.PENDING in annotations_of(before) | annotations_of(live)
        ):
            yield "a change is under way"
        else:
            yield from self._unlike(live)

    def _rest(self):
        self._wait_until_none(lambda: list(self._faults()))
        self._note("at rest, and equal to its manifest")

    def check_pods(self):
        pass


class ClaimOwner(ObjectOwner):
    ACCEPTED = MOVE

    def _draw(self):
        size, storage_class = self.dice.choice(("1Gi", "2Gi", "3Gi")), self.dice.choice(("standard", "fixed"))
        return plain.uploads(size, self.name, storageClassName=storage_class)

    def create(self):
        self.space.create(plain.web(self.name, name=self.name, replicas=2))
        super().create()

    def _unlike(self, live):
        if not contains(live, {"spec": self.manifest["spec"], "status": {"phase": "Bound"}}):
            yield f"the claim is {live['spec']}"
        if sum(map(is_up, plain.users(self.space, self.name))) != 2:
            yield "its pods are not up"
        yield from leftovers(self.space, self.name)

    def check_pods(self):
        if lost := plain.lost_writes(self.space, [pod for _, pod in self.witness.pod_events], self.name):
            self._fail(f"the claim lacks what these pods wrote: {lost}")


class JobOwner(ObjectOwner):
    ACCEPTED = plain.RECREATE

    def _draw(self):
        return plain.job(f"main:{self.dice.randint(1, 4)}", self.name)

    def _faults(self):
        """Its pods run for as long as it does not wait."""
        for pod in filter(is_up, plain.pods_of_job(self.space, self.manifest)):
            with unless(404):
                ended = {"status": {"phase": "Succeeded", "conditions": None}}
                self.space.api.patch(POD, self.space.name, name_of(pod), ended, "status")
        return super()._faults()

    def _unlike(self, live):
        images = [dig(one, *TEMPLATE, "spec", "containers")[0]["image"] for one in (live, self.manifest)]
        if images[0] != images[1] or not condition_of(live, "Complete"):
            yield f"the Job has {images[0]} and the status {live['status']}"

    def check_pods(self):
        ours = [pod for _, pod in self.witness.pod_events if (controller_of(pod) or {}).get("name") == self.name]
        if cut := {name_of(pod) for pod in ours if is_deleting(pod) and not has_finished(pod)}:
            self._fail(f"these pods were interrupted: {sorted(cut)}")


class ServiceOwner(ObjectOwner):
    ACCEPTED = plain.RECREATE

    def _draw(self):
        """It is never merely left without `None`, which Kubernetes accepts and ignores."""
        return plain.service(
            self.name, **self.dice.choice(({"clusterIP": "None", "type": "ClusterIP"}, {"type": "NodePort"}))
        )

    def _unlike(self, live):
        if not contains(live["spec"], with_value(self.manifest["spec"], ("ports",), None)):
            yield f"the Service is {live['spec']}"
