"""Control groups below this process's own, which the cluster, or one node of it, sees as the root of each hierarchy.

A kubelet makes groups at the root and sets limits on them. This way it stays within the machine's limits for us,
and never sees a group that we did not make.
"""

import os
import signal
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from unstuck.demo.cluster.processes import wait_for

_ROOT = Path("/sys/fs/cgroup")
# A group competes for the cores as one, and by default it would get no more than any single process beside it.
_CPU_SHARES = 6 * 1024


def hierarchies():
    """This process's group in each cgroup v1 hierarchy, by the hierarchy's controllers."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {controllers: group.lstrip("/") for _, controllers, group in lines if controllers}


def _mount_point(controllers):
    return _ROOT / controllers.removeprefix("name=")


def below_own(name):
    """The folder of a group with this name in each hierarchy, by the hierarchy's controllers."""
    return {controllers: _mount_point(controllers) / own / name for controllers, own in hierarchies().items()}


@contextmanager
def new_groups(name):
    """Gives their folders. Afterwards it ends whatever still runs in them, and removes them."""
    with ExitStack() as stack:
        made = []
        for controllers, group in below_own(name).items():
            group.mkdir()
            stack.callback(wait_for, lambda group=group: _remove(group), f"the processes of {group} to end")
            made.append(group)
            for name in ("cpuset.cpus", "cpuset.mems") if "cpuset" in controllers.split(",") else ():
                (group / name).write_text((group.parent / name).read_text())  # a new cpuset has none
            if "cpu" in controllers.split(","):
                (group / "cpu.shares").write_text(str(_CPU_SHARES))
        yield made


def _remove(group):
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):  # a process may go meanwhile, and the group is busy until they all have
            for pid in Path(folder, "cgroup.procs").read_text().split():
                os.kill(int(pid), signal.SIGKILL)
            os.rmdir(folder)
    return not group.exists()


def join(groups):
    for group in groups:
        (group / "cgroup.procs").write_text(str(os.getpid()))


def mount_own_as_root(run):
    """In a new cgroup namespace, a fresh mount of a hierarchy begins at the process's own group."""
    run("umount", "--recursive", _ROOT)
    run("mount", "-t", "tmpfs", "cgroups", _ROOT)
    for controllers in hierarchies():
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        run("mount", "--mkdir", "-t", "cgroup", "-o", options, "cgroup", _mount_point(controllers))
