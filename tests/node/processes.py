"""A pod's processes in /proc. They are there on the node that the harness makes, and not on an existing cluster."""

from contextlib import suppress
from pathlib import Path

_NOT_ITS_OWN = ("sleep", "runc")  # the pod's sandbox, and a container that is being started


def processes_of(pod_uid):
    """Their folders, parents first."""
    found = []
    for process in Path("/proc").glob("[0-9]*") if pod_uid else ():
        with suppress(OSError):  # it has ended meanwhile
            groups, name = (process / "cgroup").read_text(), (process / "comm").read_text()
            if pod_uid in groups and not name.startswith(_NOT_ITS_OWN):
                found.append(process)
    return sorted(found, key=lambda process: int(process.name))
