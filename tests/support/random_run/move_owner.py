"""The owner of one StatefulSet, who has its data moved and renamed in bursts, and changes their mind half-way."""

import time
from dataclasses import dataclass, replace

from tests.support.moves import MOVE, leftovers, lost_writes, signing
from tests.support.random_run import convergence
from tests.support.random_run.player import MOMENTS, Player, Stuck
from tests.support.random_run.tally import MOVES, RENAMES
from tests.support.sets import claim
from unstuck_core.kube.resources import CLAIM
from unstuck_core.objects import byte_count, name_of, uid_of
from unstuck_core.sets.statefulset import class_of, requested_size


@dataclass(frozen=True)
class Storage:
    name: str
    policy: str
    when_deleted: str
    template: str = "data"
    mebibytes: int = 1000
    storage_class: str = "standard"
    replicas: int = 2
    image: int = 1

    def build(self):
        return signing(
            claim(self.template, f"{self.mebibytes}Mi", storageClassName=self.storage_class),
            name=self.name,
            image=f"db:{self.image}",
            mounts={self.template: "/data"},
            annotations=MOVE,
            replicas=self.replicas,
            podManagementPolicy=self.policy,
            persistentVolumeClaimRetentionPolicy={"whenDeleted": self.when_deleted, "whenScaled": "Retain"},
        )


class MoveOwner(Player):
    def __init__(self, space, witness, tally, dice, applier, manifest):
        super().__init__(space, tally, dice, applier, manifest.name, manifest)
        self.witness = witness

    def journal(self):
        return self.space.journal(self.name)

    def create(self):
        self.applier(self.space, self.manifest.build())
        self._rest()

    def _shrunk(self):
        return replace(self.manifest, mebibytes=min(one.mebibytes for one in self.admitted) - 1)

    def _renamed(self):
        return replace(
            self.manifest, template=self.dice.choice(sorted({"data", "store", "disk"} - {self.manifest.template}))
        )

    def _open(self):
        """So that even a short run has both."""
        self.opened.set()
        for wanted in self.dice.sample((self._shrunk, self._renamed), 2):
            self._apply(wanted())
            self._rest()

    def _burst(self):
        dice = self.dice
        for _ in range(dice.randint(1, 3)):
            now = self.manifest
            choices = (
                self._shrunk(),
                self._renamed(),
                replace(now, storage_class="fixed" if now.storage_class == "standard" else "standard"),
                replace(self._shrunk(), image=now.image + 1),
                replace(now, replicas=dice.randint(1, 3)),
                self.admitted[-2],
            )
            self._apply(dice.choice(choices))
            time.sleep(2 * dice.choice(MOMENTS))

    def _apply(self, wanted):
        self._note(f"apply {wanted}")
        if not (live := self._send(lambda: self.applier(self.space, wanted.build()))):
            raise Stuck("a manifest that accepts move-data was refused")
        self._note(f"  stored: uid {uid_of(live)[:8]}")
        if wanted.template != self.manifest.template:
            self.tally.add(RENAMES)
        elif (wanted.mebibytes, wanted.storage_class) != (self.manifest.mebibytes, self.manifest.storage_class):
            self.tally.add(MOVES)
        self.admitted.append(wanted)

    def _claim_faults(self):
        wanted = self.manifest
        for one in self.space.api.select(CLAIM, self.space.name, f"app={self.name}"):
            has = name_of(one).partition("-")[0], class_of(one), byte_count(requested_size(one))
            if has != (wanted.template, wanted.storage_class, wanted.mebibytes << 20):
                yield f"{name_of(one)} is {has}"

    def _rest(self):
        space, name = self.space, self.name
        spec = convergence.defaulted_spec(space, self.manifest, self.manifest.replicas)

        def faults():
            yield from convergence.set_faults(space, name, spec)
            yield from convergence.pod_faults(space, name, spec, {"db"})
            yield from self._claim_faults()
            yield from leftovers(space, name)

        self._wait_until_none(faults)
        seen = {(uid_of(pod), pod["status"]["phase"]): pod for _, pod in list(self.witness.pod_events)}
        if lost := list(lost_writes(space, name, seen.values())):
            raise Stuck(*lost)
        self._note("at rest, equal to its manifest, and with every write")
