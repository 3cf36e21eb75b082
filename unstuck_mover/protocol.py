"""How the mover is called, and how it answers.

It is run as `python -m unstuck_mover TASK [CLAIM=BYTES...] [--apart] [--no-level] [--unmounted=CLAIM]...
--bandwidth=BYTES`. Its pod mounts everything below one folder. It is told that the replica has stopped, and who is at
the other end of a move between nodes, through files of the downward API. It prints its progress as lines of JSON, and
leaves its last report as the container's termination message.
"""

import os
from enum import StrEnum

from msgspec import Struct

ROOT = "/move"
SOURCES, COPIES = "from", "to"  # each has a folder for every volume
SIGNALS, REPORT = "signals", "report"
STOPPED = "stopped"  # a file in SIGNALS, which is empty until the replica has stopped
PEER = "peer"  # a file in SIGNALS with a `Peer` as JSON. It is empty until that is known, and may change at any time.
PORT = 8730  # where the reader listens


class Task(StrEnum):
    """Each is also the name of the container that does it."""

    PREPARE = "prepare"  # what comes before any volume is mounted
    SERVE = "serve"  # read the old volumes for a mover on another node, until killed
    CHECK = "check"  # prove, without copying, that the copy can be made
    COPY = "copy"  # copy and compare while the replica runs
    FINISH = "finish"  # keep up until it has stopped, and then copy and compare what has changed


class Peer(Struct):
    """The other pod of a move between nodes."""

    address: str  # its IP address, of either version
    certificate: str  # in PEM


class MoverReport(Struct, rename="camel", omit_defaults=True):
    copied: int = 0  # in bytes
    total: int = 0
    problem: str = ""
    owner: tuple[int, int] | None = None  # the user and group as which the problem might not arise
    occupied: bool = False  # a new volume holds files that are not the mover's
    last_pass: float | None = None  # the seconds that it is expected to take, once a round has shown that
    is_whole: bool = False  # the last pass is over, which the log tells up to a second before the pod's status does
    not_kept: str = ""  # a sentence on what the new file system has no means for, such as a `chattr` flag
    certificate: str = ""  # in PEM, for the other pod of a move between nodes
    relabels: bool = False  # mounting an old volume in this pod would lock the replica out of it, under SELinux
    cut_off: str = ""  # why the reader cannot be reached, if that has lasted some seconds


class Problem(Exception):
    """The copy cannot be made, or cannot be trusted."""

    def __init__(self, text: str, *, owner: tuple[int, int] | None = None, occupied: bool = False) -> None:
        super().__init__(text)
        self.owner, self.occupied = owner, occupied

    @classmethod
    def of(cls, error: OSError) -> "Problem":
        where = f": {os.fsdecode(error.filename)[-300:]!r}" if isinstance(error.filename, str | bytes) else ""
        return cls(f"{error.strerror}{where}")
