"""Settings that save CPU time where several clusters share a few cores. Child processes inherit them."""

import ctypes
import os
import platform
import struct

from unstuck.demo.cluster import binaries

# With etcd 3.4, this estimate of Kubernetes 1.34 fails, and is tried again and logged twice a second.
API_SERVER_FLAGS = ("--feature-gates=SizeBasedListCostEstimate=false",) if binaries.KUBERNETES == "1.34" else ()

_PR_SET_TIMERSLACK = 29
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # a system call for which neither Python nor an older libc has a name
_SCHED_ATTR = struct.Struct("=IIQiIQQQ")  # its size, policy, flags, nice, priority, runtime, deadline and period
_TEN_MILLISECONDS = 10_000_000


def share_the_cores():
    """For this thread, and for all that it starts from here on. A kernel that refuses a setting only costs time."""
    libc = ctypes.CDLL(None)
    os.environ.update(GOMAXPROCS="1", GOGC="400", GODEBUG="madvdontneed=0,gcshrinkstackoff=1")
    # Go's runtime wakes a monitor thread every 20 µs while it is busy. This permission for timers to be late spares
    # three of every four context switches.
    libc.prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(_TEN_MILLISECONDS))
    # A process that wakes waits for its turn, and turns are longer, so the processor's caches are refilled less often.
    if call := _SCHED_SETATTR.get(platform.machine()):
        batch = _SCHED_ATTR.pack(_SCHED_ATTR.size, os.SCHED_BATCH, 0, os.nice(0), 0, _TEN_MILLISECONDS, 0, 0)
        libc.syscall(call, 0, batch, 0)
