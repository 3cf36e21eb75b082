"""What a run has done so far, counted across its threads."""

import threading
import time
from collections import Counter

CHANGES = "admitted changes to immutable fields"
REFUSALS = "refusals for want of an acceptance"
SELECTORS = "admitted changes to the selector of a workload of the sort {}"
OBJECTS = "admitted changes to a {}"
MOVES = "admitted moves"
RENAMES = "admitted renames"
DELETES = "sets deleted by their owners"
PRUNES = "{} pruned"
QUOTAS = "quotas added"
KILLS = "kills of the auditor"


def pauses_of(process):
    return f"pauses of {process}"


def claims_added_mid_roll(policy):
    return f"claims added mid-roll under {policy}"


class Tally:
    def __init__(self, target):
        self.counts, self.enough = Counter(), threading.Event()
        self._target, self._began, self._lock = target, time.monotonic(), threading.Lock()
        self._changed_at = 0

    @property
    def seconds(self):
        return time.monotonic() - self._began

    @property
    def dry_seconds(self):
        """Since a change was last admitted."""
        return self.seconds - self._changed_at

    def add(self, what):
        with self._lock:
            self.counts[what] += 1
            if what == CHANGES:
                self._changed_at = self.seconds
            if self.counts[CHANGES] >= self._target:
                self.enough.set()

    def __str__(self):
        return f"in {self.seconds:.0f} s, " + "; ".join(f"{what}: {n}" for what, n in sorted(self.counts.items())) + "."
