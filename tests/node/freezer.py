"""Stopping a mover's processes with SIGSTOP, so that its move stays where it is until the test lets it go on."""

import os
import signal
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.node.installation import eventually

_PAUSE_SECONDS = 0.05  # Python alone takes longer to start


def signal_all(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(int(process.name), number)


def _written(process):
    return int(dict(line.split(": ") for line in (process / "io").read_text().splitlines())["wchar"])


class Freezer:
    def __init__(self):
        self._lock = threading.Lock()
        self._wanted = {}  # by task and replica, the bytes that a process may write first
        self._doing = {}  # by process, its task and replica. It is None for any other program.
        self._limits, self._frozen = {}, set()

    @contextmanager
    def watching(self):
        over = threading.Event()

        def watch():
            while not over.wait(_PAUSE_SECONDS):
                self._look()

        (thread := threading.Thread(target=watch)).start()
        try:
            yield self
        finally:
            over.set()
            thread.join()
            signal_all(self._frozen, signal.SIGCONT)

    def freeze(self, replica, task, after_writing=0):
        """Every process of this task from now on, once it has written so many more bytes."""
        with self._lock:
            self._wanted[task, replica] = after_writing
        self._look()

    def thaw(self, replica, task):
        with self._lock:
            self._wanted.pop((task, replica), None)
            processes = self._of(replica, task)
            signal_all(processes, signal.SIGCONT)
            self._frozen -= processes
            self._limits = {process: limit for process, limit in self._limits.items() if process not in processes}

    def processes(self, replica, task):
        self._look()
        with self._lock:
            return self._of(replica, task)

    def has_frozen(self, replica, task):
        return bool(self.processes(replica, task) & self._frozen)

    def wait_for(self, replica, task):
        eventually(lambda: self.has_frozen(replica, task), f"the mover of {replica} to be frozen in its task {task}")

    def _of(self, replica, task):
        return {process for process, doing in self._doing.items() if doing == (task, replica)}

    def _look(self):
        with self._lock:
            present = {name for name in os.listdir("/proc") if name.isdigit()}
            self._doing = {process: doing for process, doing in self._doing.items() if process.name in present}
            self._limits = {process: limit for process, limit in self._limits.items() if process in self._doing}
            self._frozen &= self._doing.keys()
            for name in present - {process.name for process in self._doing}:
                with suppress(OSError):  # it has ended meanwhile
                    self._identify(Path("/proc", name))
            for process, doing in self._doing.items():
                if doing in self._wanted and process not in self._frozen:
                    with suppress(OSError):
                        written = _written(process)
                        if written >= self._limits.setdefault(process, written + self._wanted[doing]):
                            signal_all([process], signal.SIGSTOP)
                            self._frozen.add(process)

    def _identify(self, process):
        match (process / "cmdline").read_text(errors="replace").split("\0"):
            case [_, "-m", "unstuck_mover", task, claim, *_]:
                self._doing[process] = task, claim.partition("=")[0].removeprefix("data-")
            case [program, *_] if program and not program.endswith("runc"):  # which may become a mover
                self._doing[process] = None
