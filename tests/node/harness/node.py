"""The cluster's three nodes, and what a test or a benchmark can do to one.

A node is a set of namespaces and cgroups, which a sleeping process keeps alive. All nodes share the PID namespace. What
is known of a node is in its folder, so any process beside the cluster can use this, not only the one that started it.
"""

import os
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.node.harness import cgroups, commands, isolation
from unstuck.demo.cluster import binaries
from unstuck.demo.cluster.processes import wait_for

ZONE_LABEL, HOST_LABEL = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
NAMESPACES = ("--mount", "--net", "--uts", "--ipc", "--cgroup")
FOLDER = isolation.SCRATCH / "nodes"


@dataclass(frozen=True)
class RealNode:
    name: str
    zone: str
    number: int

    @property
    def address(self):
        return f"10.240.0.{10 + self.number}"

    @property
    def pod_range(self):
        return f"10.244.{self.number}.0/24"

    @property
    def labels(self):
        return {HOST_LABEL: self.name, ZONE_LABEL: self.zone}

    @property
    def folder(self):
        return FOLDER / self.name

    @property
    def kubelet_log(self):
        return self.folder / "kubelet.log"

    def pid_of(self, program):
        return int((self.folder / f"{program}.pid").read_text())

    def in_its_cgroups(self, *command):
        joins = (f"echo $$ > {group}/cgroup.procs" for group in cgroups.below_own(self.name).values())
        return ["sh", "-ec", "; ".join((*joins, 'exec "$@"')), self.name, *command]

    def command(self, *command):
        """The arguments that run a command on this node. Its process is the one that was started, not a child."""
        target = f"--target={self.pid_of('namespaces')}"
        return self.in_its_cgroups("nsenter", target, *NAMESPACES, f"--wdns={Path.cwd()}", *command)

    def run(self, *command, **more):
        return commands.run(*self.command(*command), **more)

    def start_kubelet(self):
        """It is nobody's child, so it outlives the test that starts it again."""
        flags = [f"--{name}={self.folder / name}" for name in ("config", "kubeconfig")]
        flags += [f"--hostname-override={self.name}", f"--node-ip={self.address}"]
        flags += [f"--node-labels={ZONE_LABEL}={self.zone}", "--housekeeping-interval=5m"]  # no test reads statistics
        detached = f'"$@" >> {self.kubelet_log} 2>&1 & echo $! > {self.folder}/kubelet.pid'
        self.run("setsid", "sh", "-c", detached, "kubelet", binaries.find("kubelet"), *flags)

    def has_kubelet(self):
        return Path(f"/proc/{self.pid_of('kubelet')}").exists()

    def kill_kubelet(self):
        """Its containers go on running."""
        os.kill(self.pid_of("kubelet"), signal.SIGKILL)
        wait_for(lambda: not self.has_kubelet(), f"the kubelet of {self.name} to end")

    @contextmanager
    def without_kubelet(self):
        self.kill_kubelet()
        try:
            yield
        finally:
            self.start_kubelet()


ZONE_1, ZONE_2 = "zone-1", "zone-2"
NODES = A, B, C = RealNode("node-a", ZONE_1, 1), RealNode("node-b", ZONE_1, 2), RealNode("node-c", ZONE_2, 3)
BY_NAME = {node.name: node for node in NODES}


def are_here():
    """They are not if the tests run on an existing cluster."""
    return FOLDER.exists()
