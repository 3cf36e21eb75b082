"""Child processes that never outlive their parent, and waiting on conditions."""

import ctypes
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from unstuck.errors import UnstuckError

T = TypeVar("T")
shortest_pause = 0.02  # of `wait_for`. Tests that share their cores with other clusters raise it.
_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def die_with_parent() -> None:
    if _LIBC:
        _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def launch(
    arguments: Sequence[str | Path], log: Path, env: Mapping[str, str], cwd: Path | None
) -> subprocess.Popen[bytes]:
    with log.open("ab") as output:
        # In a session of its own, so that Ctrl-C reaches only the parent, which then stops things in order.
        return subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            cwd=cwd,
            start_new_session=True,
            preexec_fn=die_with_parent,
        )


Launcher = Callable[[Sequence[str | Path], Path, Mapping[str, str], Path | None], subprocess.Popen[bytes]]


class Process:
    """Start it from the main thread: the kernel ends it when the thread that started it ends."""

    def __init__(
        self,
        name: str,
        arguments: Sequence[str | Path],
        log: Path,
        env: Mapping[str, str],
        cwd: Path | None = None,
        launcher: Launcher = launch,
    ) -> None:
        self.name, self.log = name, log
        self.child = launcher(arguments, log, env, cwd)

    def check(self) -> None:
        if self.child.poll() is not None:
            last = "\n".join(self.log.read_text(errors="replace").splitlines()[-5:])
            raise UnstuckError(f"{self.name} ended with status {self.child.returncode}:\n{last}")

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def stop(self) -> int:
        self.child.terminate()
        try:
            return self.child.wait(15)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.child.returncode


def free_ports(count: int) -> list[int]:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class TimedOut(UnstuckError):
    pass


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 60, longest_pause: float = 0.25) -> T:
    """Gives the condition's value once it is true."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        if waited > seconds:
            raise TimedOut(f"gave up after {seconds:.0f} s waiting for {what}")
        time.sleep(min(max(shortest_pause, waited / 10), longest_pause))
    return value
