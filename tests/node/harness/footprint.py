"""Checking that a run has left the machine as it was."""

import socket
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.node.harness.isolation import KUBELET_SETTINGS
from unstuck.demo.cluster.processes import TimedOut, wait_for
from unstuck.errors import UnstuckError

# kube-proxy writes these unless it is told not to.
_CONNTRACK = ("max", "buckets", "tcp_timeout_established", "tcp_timeout_close_wait")
_SETTINGS = (*KUBELET_SETTINGS, "net/ipv4/ip_forward", *(f"net/netfilter/nf_conntrack_{name}" for name in _CONNTRACK))


def _look():
    """Processes and cgroups are not listed: removing the node's cgroups succeeds only once its processes have gone."""
    settings = (Path("/proc/sys", name) for name in _SETTINGS)
    return {
        *(f"the mount {line.split()[1]}" for line in Path("/proc/self/mounts").read_text().splitlines()),
        *(f"the loop device {path.parent.name}" for path in Path("/sys/block").glob("loop*/loop")),
        *(f"the network interface {name}" for _, name in socket.if_nameindex()),
        *(f"{path} = {path.read_text().strip()}" for path in settings if path.exists()),
    }


@contextmanager
def unchanged():
    before = _look()
    try:
        yield
    finally:
        with suppress(TimedOut):  # the kernel frees a loop device a moment after its last user has gone
            wait_for(lambda: _look() <= before, "the machine to be as it was", 30)
        if new := _look() - before:
            raise UnstuckError(f"this appeared on the machine during the run: {', '.join(sorted(new))}")
