"""Running a command to its end, for its time and its peak memory."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# Linux counts the memory of the process that started a child into the child's peak, so a small one stands between.
_STARTER = """
import os, resource, sys, time
if cap := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
began = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ, file_actions=quiet), 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


@dataclass(frozen=True)
class Ended:
    status: int  # negative for a signal
    stderr: str
    seconds: float
    cpu_seconds: float
    peak: float  # MiB


def measured(command: Sequence[str | Path], env: Mapping[str, str] | None = None, cap: int = 0) -> Ended:
    """`cap` limits its address space, in bytes. Its standard output is thrown away."""
    starter = (sys.executable, "-S", "-c", _STARTER, str(cap), *command)
    done = subprocess.run(starter, env={**os.environ, **(env or {})}, capture_output=True, text=True, check=True)
    status, seconds, cpu_seconds, peak = done.stdout.split()
    return Ended(int(status), done.stderr, float(seconds), float(cpu_seconds), int(peak) / 1024)
