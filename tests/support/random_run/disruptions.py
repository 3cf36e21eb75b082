"""Killing the auditor, pausing the controllers and filling a quota. It starts processes, so use the main thread."""

import signal
import time

from tests.support.objects import obj
from tests.support.random_run.tally import KILLS, QUOTAS, pauses_of
from unstuck.kube.resources import QUOTA

_CALM_SECONDS = (0.3, 2.0)
_PAUSE_SECONDS = (0.2, 2.5)
_DEAD_SECONDS = (0.0, 1.0)


class Disruptions:
    def __init__(self, plant, space, dice, tally):
        self._space = space
        self._plant, self._dice, self._tally = plant, dice, tally
        self.history = []

    def until(self, is_over):
        """In shuffled rounds, so that a short run has some of each kind. The first round is always completed."""
        cluster, first_round = self._plant.cluster, True
        while True:
            victims = [None, cluster.controllers, cluster.controllers, cluster.stand_in, cluster.stand_in]
            for victim in self._dice.sample(victims, len(victims)):
                if is_over() and not first_round:
                    return
                time.sleep(self._dice.uniform(*_CALM_SECONDS))
                if victim:
                    self.pause(victim, lambda: time.sleep(self._dice.uniform(*_PAUSE_SECONDS)))
                else:
                    self._kill_auditor()
            self._forbid_more_claims()
            first_round = False

    def pause(self, process, meanwhile):
        process.check()
        began = self._tally.seconds
        process.child.send_signal(signal.SIGSTOP)
        try:
            meanwhile()
        finally:
            process.child.send_signal(signal.SIGCONT)
        self._tally.add(pauses_of(process.name))
        self.history.append((began, f"({process.name} is paused until {self._tally.seconds:.2f})"))

    def _forbid_more_claims(self):
        space, began = self._space, self._tally.seconds
        space.create(obj("v1", QUOTA.kind, "full", spec={"hard": {"persistentvolumeclaims": str(len(space.claims()))}}))
        time.sleep(self._dice.uniform(*_PAUSE_SECONDS))
        space.api.delete(QUOTA, space.name, "full")
        self._tally.add(QUOTAS)
        self.history.append((began, f"(a quota allows no more claims until {self._tally.seconds:.2f})"))

    def _kill_auditor(self):
        process, began = self._plant.auditor.process, self._tally.seconds
        process.check()
        process.kill()
        time.sleep(self._dice.uniform(*_DEAD_SECONDS))
        self._plant.start_auditor()
        self._tally.add(KILLS)
        self.history.append((began, f"(the auditor is killed, and another leads at {self._tally.seconds:.2f})"))
