"""Moves that stand still, each in another phase, so that one fault hits every phase at once.

Each is that of a database with one replica, which takes writes whenever it is up. What keeps a move in its phase also
lets it come back there: after a fault it gets other movers, or starts over, and stops at the same place again.
"""

import signal

from tests.node.database import Database
from tests.node.freezer import signal_all
from tests.node.installation import eventually, is_ready
from tests.node.processes import processes_of
from tests.support.objects import obj
from unstuck.kube.objects import condition_of, finalizers_of, is_deleting, name_of, text_at, uid_of
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, POD
from unstuck.moves.holders.held_pods import is_held
from unstuck.moves.pods import mover_name, reader_name
from unstuck_mover.protocol import Task

_OURS = "test.kube-unstuck.io/stand-still"
_SIZE = {"data": "512Mi"}
SOME_BYTES = 2 << 20


def add_ballast(database, replica):
    """For four seconds of copying. Gives a function that tells whether it is still the same."""
    database.execute(replica, "sh", "-c", "head --bytes=128MiB /dev/urandom > /data/ballast")
    checksum = database.execute(replica, "cksum", "/data/ballast")
    return lambda: database.execute(replica, "cksum", "/data/ballast") == checksum


class Standstill:
    """The name of a subclass's database is that of its phase, or says more."""

    name = phase = ""
    task = None  # of the mover that it has there
    stays_up = False

    def __init__(self, space, image, storage_class, freezer):
        self.space, self.freezer, self.replica = space, freezer, f"{self.name}-0"
        self.database = Database(space, image, storage_class, self.name, replicas=1)
        self.is_free = False

    def manifest(self, storage_class=None):
        return self.database.manifest(_SIZE, storage_class=storage_class)

    def begin(self, storage_class):
        self.prepare()
        self.database.accept("move-data")
        self.space.apply(self.manifest(storage_class))

    def prepare(self):
        """Before the move begins."""

    def help_along(self):
        """At every look of a test that waits."""

    def is_stuck(self):
        """While the move is in its phase."""
        return True

    def set_free(self):
        self.is_free = True

    def assert_whole(self):
        self.database.assert_no_row_is_lost()

    def pod(self):
        return self.database.pod(self.replica)

    def movers(self):
        return [self.database.pod(name(self.replica)) for name in (mover_name, reader_name)]

    def current_phase(self):
        journal = self.space.journal(self.name)
        return journal and (journal.replicas[self.replica].step if self.replica in journal.replicas else journal.step)

    def has_its_movers(self):
        """The processes tell of a death before the pods do, and the pods tell of an eviction first."""
        live = all(self.freezer.processes(self.replica, task) for task in (self.task, Task.SERVE))
        return live and all(pod and not is_deleting(pod) for pod in self.movers())

    def is_there(self):
        self.help_along()
        if self.current_phase() != self.phase or (self.stays_up and not is_ready(self.pod())):
            return False
        return (self.has_its_movers() if self.task else not any(self.movers())) and self.is_stuck()


class Frozen(Standstill):
    after_writing = 0

    def prepare(self):
        self.freeze()

    def freeze(self):
        self.freezer.freeze(self.replica, self.task, self.after_writing)

    def thaw(self):
        self.freezer.thaw(self.replica, self.task)

    def is_stuck(self):
        return self.freezer.has_frozen(self.replica, self.task)

    def set_free(self):
        super().set_free()
        self.thaw()


class InTheTrial(Frozen):
    name = phase = "stage"
    task, stays_up = Task.CHECK, True


class InMidCopy(Frozen):
    name = phase = "copy"
    task, stays_up, after_writing = Task.COPY, True, SOME_BYTES

    def prepare(self):
        self._has_its_ballast = add_ballast(self.database, self.replica)
        super().prepare()

    def assert_whole(self):
        super().assert_whole()
        assert self._has_its_ballast()


class BeforeTheStop(Standstill):
    """A disruption budget forbids the eviction."""

    name, phase, task, stays_up = "budget", "hold", Task.FINISH, True

    def prepare(self):
        spec = {"selector": {"matchLabels": {"app": self.name}}, "maxUnavailable": 0}
        self.space.create(obj("policy/v1", DISRUPTION_BUDGET.kind, self.name, spec=spec))

    def set_free(self):
        super().set_free()
        self.space.api.delete(DISRUPTION_BUDGET, self.space.name, self.name)


class WhileItStops(Standstill):
    """The replica is held, but its `preStop` hook does not end, so PostgreSQL goes on acknowledging rows."""

    name = phase = "hold"
    task = Task.FINISH

    def manifest(self, storage_class=None):
        manifest = super().manifest(storage_class)
        spec = manifest["spec"]["template"]["spec"]
        spec["terminationGracePeriodSeconds"] = 3600
        spec["containers"][0]["lifecycle"] = {"preStop": {"exec": {"command": ["sh", "-c", "kill -STOP $$"]}}}
        return manifest

    def help_along(self):
        """A move looks at its movers again only once the pod has stopped."""
        if is_deleting(pod := self.pod()) and (self.is_free or not (is_held(pod) and self.has_its_movers())):
            signal_all(processes_of(uid_of(pod)), signal.SIGCONT)

    def is_stuck(self):
        pod = self.pod()
        return is_held(pod) and any(map(_is_stopped, processes_of(uid_of(pod))))


def _is_stopped(process):
    try:
        return "\nState:\tT" in (process / "status").read_text()
    except OSError:
        return False


class InTheLastPass(Frozen):
    name = phase = "finish-copy"
    task = Task.FINISH

    def is_stuck(self):
        return super().is_stuck() and is_held(self.pod())


class InTheSwap(Standstill):
    """The old claim has a finalizer. It gets that during the last pass, since a move would not stop for it else."""

    name = phase = "swap"
    _has_finalizer = False

    def prepare(self):
        self.freezer.freeze(self.replica, Task.FINISH)

    def _claim(self):
        return self.space.api.get(CLAIM, self.space.name, f"data-{self.replica}")

    def _patch(self, finalizers):
        self.space.kubectl("patch", "pvc", f"data-{self.replica}", "--patch", f'{{"metadata": {{{finalizers}}}}}')

    def help_along(self):
        if not (self._has_finalizer or self.is_free) and self.current_phase() == "finish-copy":
            self._patch(f'"finalizers": ["{_OURS}"]')
            self._has_finalizer = True
            self.freezer.thaw(self.replica, Task.FINISH)

    def is_stuck(self):
        return finalizers_of(self._claim()) == [_OURS] and is_held(self.pod())

    def set_free(self):
        super().set_free()
        self.freezer.thaw(self.replica, Task.FINISH)
        if _OURS in finalizers_of(self._claim()):
            self._patch(f'"$deleteFromPrimitiveList/finalizers": ["{_OURS}"]')


class AfterTheRelease(Standstill):
    """The replica runs on its new volume, and a readiness gate keeps it from being ready."""

    name = phase = "release"
    _has_begun = False

    def manifest(self, storage_class=None):
        return self.database.manifest(_SIZE, storage_class=storage_class, readinessGates=[{"conditionType": _OURS}])

    def prepare(self):
        self._has_begun = True

    def help_along(self):
        if (self.is_free or not self._has_begun) and (pod := self.pod()) and not condition_of(pod, _OURS):
            patch = f'{{"status": {{"conditions": [{{"type": "{_OURS}", "status": "True"}}]}}}}'
            self.space.kubectl("patch", "pod", self.replica, "--subresource=status", "--patch", patch, check=False)

    def is_stuck(self):
        pod = self.pod()
        return not is_deleting(pod) and condition_of(pod, "ContainersReady").get("status") == "True"


PHASES = (InTheTrial, InMidCopy, BeforeTheStop, WhileItStops, InTheLastPass, InTheSwap, AfterTheRelease)


class Fleet:
    def __init__(self, space, members):
        self.space, self.members = space, members

    def __getitem__(self, name):
        return next(one for one in self.members if one.name == name)

    def wait_for_each(self, condition, what):
        """Until it holds for all of them at one look."""
        late = []

        def holds():
            late[:] = [one for one in self.members if not condition(one)]
            return not late

        try:
            eventually(holds, what, longest_pause=1)
        except Exception as error:
            for one in late:
                error.add_note(f"{one.name} is in the phase {one.current_phase()}")
            raise

    def wait_until_ready(self):
        self.wait_for_each(lambda one: one.help_along() or is_ready(one.pod()), "every replica to be ready")

    def wait_until_there(self):
        self.wait_for_each(Standstill.is_there, "each move to stand still in its phase")

    def wait_until_moved(self):
        self.wait_for_each(lambda one: one.help_along() or not one.current_phase(), "every move to end")
        self.wait_until_ready()

    def set_free(self):
        for one in self.members:
            if not one.is_free:
                one.set_free()

    def pods_on(self, node):
        pods = self.space.api.select(POD, self.space.name)
        return {name_of(pod): pod for pod in pods if text_at(pod, "spec", "nodeName") == node.name}
