"""The owner of one Deployment or DaemonSet, who changes its selector and its image in bursts."""

import time

from tests.support.random_run.player import MOMENTS, Player
from tests.support.random_run.tally import REFUSALS, SELECTORS
from tests.support.workloads import ACCEPTED, Workload, breach
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, canonical, dig, name_of, uid_of, version_of, with_value

_SELECTOR, _NOTE = ("spec", "selector"), ("spec", "template", "metadata", "annotations", "selector")


class WorkloadOwner(Player):
    def __init__(self, space, tally, dice, applier, sort, name):
        self.workload = Workload(space, sort, name)
        super().__init__(space, tally, dice, applier, name, self._build({"app": name}, 1))
        self._images = 1
        self._since = 0  # the version from which on the strategy must have held

    def _build(self, selector, image):
        """The pods say which selector they were made under, since their labels may be changed."""
        return with_value(self.workload.manifest(selector, image=f"web:{image}"), _NOTE, canonical(selector))

    def journal(self):
        return self.workload.journal()

    def create(self):
        self.applier(self.space, self.manifest)
        self._rest()

    def _burst(self):
        dice, name = self.dice, self.name
        for _ in range(dice.randint(1, 3)):
            selector = self.manifest["spec"]["selector"]["matchLabels"]
            if dice.random() < 0.8:
                selector = dice.choice(({"app": name}, {"app": f"{name}-2"}, {"name": name}, {"app": name, "v": "1"}))
            self._images += dice.random() < 0.5
            wanted = self._build(selector, self._images)
            self._apply(self.admitted[-2:][0] if dice.random() < 0.2 else wanted, dice.random() < 0.8)
            time.sleep(dice.choice(MOMENTS))

    def _apply(self, wanted, accept):
        self._note(f"apply {dig(wanted, *_NOTE)}, {wanted['spec']['template']['spec']}" + ", accepting" * accept)
        sent = with_value(wanted, ("metadata", "annotations"), ACCEPTED if accept else None)
        before = self.workload.live()
        if not (live := self._send(lambda: self.applier(self.space, sent))):
            self.tally.add(REFUSALS)
            return
        self._note(f"  stored: uid {uid_of(live)[:8]}, version {version_of(live)}")
        if dig(wanted, *_SELECTOR) not in (dig(live, *_SELECTOR), dig(self.manifest, *_SELECTOR)):
            self.tally.add(SELECTORS.format(self.workload.sort))
            known = {annotations.ACCEPT, annotations.PENDING, annotations.PREVIOUS} & annotations_of(before).keys()
            if before and not accept and not known:
                self._fail("a selector was admitted without an acceptance")
        self.admitted.append(wanted)

    def _rest(self):
        self._wait_until_none(lambda: self.workload.faults(self.manifest))
        self._since = self._since or int(self.space.page_of_pods().metadata["resourceVersion"])
        self._note("at rest, and equal to its manifest")

    def check_strategy(self, witness):
        """Under `Recreate` only pods of different selectors count, since quick edits make plain Kubernetes overlap."""
        if len(witness.created[self.name]) != 1:
            self._fail("an apply has created the workload while the auditor was recreating it")
        standing, events = {}, witness.pod_events
        for kind, pod in (one for one in events if name_of(one[1]).startswith(f"{self.name}-")):
            standing, version = (
                with_value(standing, (name_of(pod),), None if kind == "DELETED" else pod),
                int(version_of(pod)),
            )
            if version >= self._since:
                pods = list(standing.values())
                one_selector = len({annotations_of(pod)["selector"] for pod in pods}) < 2
                if (fault := breach(self.workload.sort, pods)) and not (
                    self.workload.sort == "recreate" and one_selector
                ):
                    self._fail(f"at version {version}, {fault}")
                    return
