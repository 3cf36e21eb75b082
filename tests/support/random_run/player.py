"""What the owner of any workload does in the run. A subclass has `create`, `journal`, `_burst` and `_rest`."""

import re
import threading
import time
import traceback

from tests.support.random_run.appliers import Rejected
from unstuck.demo.cluster.processes import TimedOut, wait_for
from unstuck.formats import annotations

PATIENCE_SECONDS = 150  # for any progress, and only to end a run that hangs
MOMENTS = (0, 0, 0.05, 0.2, 0.5, 1, 2)  # between two actions of a burst, in seconds
_RETRY_SECONDS = 0.3
_LOOK_SECONDS = 2  # at most, between two looks. So many owners wait at once that their looks would slow the cluster.
_RETRIED = {
    "the workload was away": re.compile(
        r'\w+(.apps|.batch)? "\S+" (not found|already exists)|Operation cannot be fulfilled'
    ),
    "the workload was terminating": re.compile("being deleted or recreated|is being moved"),
    "its claims were being renamed": re.compile("could start on an empty one"),
    "the API server was slow": re.compile("did not answer in time|no answer in time"),
    "no auditor led": re.compile("holds the Lease"),
}


class Stuck(Exception):
    """The workload is left as it is from here on, so that the report shows the state in which it went wrong."""


def _place_of(journal):
    replicas = {name: one.step for name, one in sorted(journal.replicas.items())}
    return f"at step {journal.step}, with the replicas at {replicas}, for: {journal.summary}"


class Player:
    def __init__(self, space, tally, dice, applier, name, manifest):
        self.space, self.tally, self.dice, self.applier, self.name = space, tally, dice, applier, name
        self.admitted, self.history, self.faults, self.opened = [manifest], [], [], threading.Event()

    @property
    def manifest(self):
        return self.admitted[-1]

    def _open(self):
        """What it does while no pod can start."""
        self.opened.set()

    def work(self):
        try:
            self._open()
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
        """After the whole run: a workload that came to rest early must have stayed so."""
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

    def _wait_until_none(self, faults):
        """For as long as the change advances. How long all of it takes depends on what else shares the cores.

        Only a place that the journal was not at before counts, so a change that goes round in circles is stuck too.
        """
        reached = set()
        while True:
            try:
                wait_for(lambda: not any(faults()), f"{self.name} to come to rest", PATIENCE_SECONDS, _LOOK_SECONDS)
                return
            except TimedOut:
                journal = self.journal()
            place = _place_of(journal) if journal else "closed"
            if place in reached:
                raise Stuck(f"{self.name} is not at rest, and has come no further in {PATIENCE_SECONDS} s", *faults())
            reached.add(place)
            self._note(f"  not yet at rest, and the journal is {place}")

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
