"""A pytest plugin that pauses the cluster's processes, and the test itself, at random: a race in a test then shows."""

import random
import signal
import threading
import time

import pytest

from unstuck.demo.cluster.api import Api
from unstuck.demo.cluster.control_plane import Cluster

_PAUSED = ("kube-controller-manager", "stand-in", "auditor", "webhook")
_GAP_SECONDS = (0.1, 1.0)
_PAUSE_SECONDS = (0.05, 0.1, 0.1, 0.15, 0.15, 0.2, 0.2, 0.3, 0.4, 1.2)
_HESITATION_CHANCE = 0.1
_dice = random.Random()  # Hypothesis owns the module's


class Jitter(threading.Thread):
    """Leaves a process alone while a test has it stopped."""

    def __init__(self, child, ended):
        super().__init__(daemon=True)
        self._child, self._ended, self._held, self._lock = child, ended, False, threading.Lock()
        self._send_signal, child.send_signal = child.send_signal, self._send_for_the_test

    def _send_for_the_test(self, number):
        with self._lock:
            self._held = {signal.SIGSTOP: True, signal.SIGCONT: False}.get(number, self._held)
            self._send_signal(number)

    def _send(self, number):
        with self._lock:
            if not self._held:
                self._send_signal(number)

    def run(self):
        while not self._ended.wait(_dice.uniform(*_GAP_SECONDS)) and self._child.poll() is None:
            self._send(signal.SIGSTOP)
            self._ended.wait(_dice.choice(_PAUSE_SECONDS))
            self._send(signal.SIGCONT)


def _hesitating(method):
    def call(*arguments, **more):
        result = method(*arguments, **more)
        if _dice.random() < _HESITATION_CHANCE:
            time.sleep(_dice.choice(_PAUSE_SECONDS))
        return result

    return call


@pytest.fixture(scope="session", autouse=True)
def _jitter():
    spawn, ended = Cluster.spawn, threading.Event()

    def spawn_with_jitter(cluster, name, *arguments, **more):
        process = spawn(cluster, name, *arguments, **more)
        if name.startswith(_PAUSED):
            Jitter(process.child, ended).start()
        return process

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cluster, "spawn", spawn_with_jitter)
        for owner, method in ((Cluster, "run"), (Api, "create"), (Api, "patch"), (Api, "delete")):
            patch.setattr(owner, method, _hesitating(getattr(owner, method)))
        yield
    ended.set()
