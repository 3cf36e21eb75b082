"""The owner of one StatefulSet, who has its data moved and renamed in bursts, and changes their mind half-way."""

import time
from dataclasses import dataclass, replace

from tests.support.git_ops import tracked
from tests.support.moves import MOVE, leftovers, signing
from tests.support.objects import obj
from tests.support.random_run import convergence
from tests.support.random_run.player import MOMENTS, Stuck
from tests.support.random_run.set_player import SetPlayer
from tests.support.random_run.tally import MOVES, QUOTAS, RENAMES
from tests.support.sets import claim
from tests.support.space import is_up
from unstuck.formats import stored
from unstuck.kube.claims import class_of, requested_size
from unstuck.kube.objects import byte_count, name_of, uid_of
from unstuck.kube.resources import QUOTA
from unstuck.kube.statefulset import claim_templates, ordinals, templates_by_name


@dataclass(frozen=True)
class Storage:
    name: str
    policy: str
    when_deleted: str
    by_argo: bool
    template: str = "data"
    mebibytes: int = 1000
    storage_class: str = "standard"
    replicas: int = 2
    image: int = 1

    def build(self):
        built = signing(
            claim(self.template, f"{self.mebibytes}Mi", storageClassName=self.storage_class),
            name=self.name,
            image=f"db:{self.image}",
            mounts={self.template: "/data"},
            annotations=MOVE,
            replicas=self.replicas,
            podManagementPolicy=self.policy,
            persistentVolumeClaimRetentionPolicy={"whenDeleted": self.when_deleted, "whenScaled": "Retain"},
        )
        return tracked(built) if self.by_argo else built


class MoveOwner(SetPlayer):
    """The set has a namespace to itself, so that a quota can be made to fit it."""

    def __init__(self, *arguments, first_deletes):
        super().__init__(*arguments)
        self._first_trouble = self._delete_and_apply if first_deletes else self._add_quota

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
        """So that even a short run has each of these."""
        self.opened.set()
        for wanted in self.dice.sample((self._shrunk, self._renamed), 2):
            self._apply(wanted())
            self._rest()
        self._apply(self.dice.choice((self._shrunk, self._renamed))())
        self._first_trouble()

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
        if trouble := dice.choice((self._delete_and_apply, self._add_quota, None, None)):
            trouble()

    def _delete_and_apply(self):
        """The newest manifest, or one with the claim name that a rename under way began with."""
        if not (deleted := self._delete()):
            return
        (live, journal), names = deleted, {self.manifest.template}
        if stored.pending_of(live):
            names |= templates_by_name(live).keys()
        if journal and journal.step in ("adopt", "rename") and journal.deleted:
            names |= templates_by_name(journal.workload).keys()
        self._bring_back(lambda: self._apply(replace(self.manifest, template=self.dice.choice(sorted(names)))))
        self._move_what_is_left()

    def _add_quota(self):
        """With room for no more claims than the replicas have. It stays until the change has ended, in whatever way."""
        space, name = self.space, self.name
        hard = len({name_of(one).rpartition("-")[2] for one in self._claims() if not name_of(one).endswith("-new")})
        space.create(obj("v1", QUOTA.kind, "claims", spec={"hard": {"persistentvolumeclaims": str(hard)}}))
        self.tally.add(QUOTAS)
        self._note(f"add a quota of {hard} claims")

        def faults():
            live, pods = space.live(name), convergence.pods_of(space, name)
            if live and len(ordinals(live)) > hard:  # Kubernetes itself cannot start the replicas that have no claim
                return
            if not live or stored.pending_of(live) or self.journal():
                yield "the change has not ended"
            yield from (f"{name}-{n} is down" for n in ordinals(live) if not is_up(pods.get(n)))

        self._wait_until_none(faults)
        space.api.delete(QUOTA, space.name, "claims")
        self._move_what_is_left()

    def _move_what_is_left(self):
        """A change that was dropped or has failed leaves claims as they were. This one differs from each of them."""
        self._wait_until_none(self._under_way)
        has = class_of(claim_templates(self.space.live(self.name))[0])
        self._apply(replace(self._shrunk(), storage_class="fixed" if has == "standard" else "standard"))
        self._rest()

    def _under_way(self):
        if not (live := self.space.live(self.name)) or stored.pending_of(live) or self.journal():
            yield "a change is under way"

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
        for one in self._claims():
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
        if lost := list(self.witness.lost_data(name, self.manifest.template)):
            raise Stuck(*lost)
        self._note("at rest, equal to its manifest, and with every write")
