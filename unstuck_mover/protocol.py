"""How the mover is called, and how it answers.

Its pod mounts everything below one folder. It is told that the replica has stopped through a file of the downward API.
It prints its progress as lines of JSON, and leaves its last report as the container's termination message.
"""

from enum import StrEnum

from msgspec import Struct

ROOT = "/move"
SOURCES, COPIES = "from", "to"  # each has a folder for every volume
STATE, SIGNALS, REPORT = "state", "signals", "report"
STOPPED = "stopped"  # a file in SIGNALS, which is empty until the replica has stopped


class Task(StrEnum):
    """Each is also the name of the container that does it."""

    CHECK = "check"  # prove, without copying, that the copy can be made
    COPY = "copy"  # copy and compare while the replica runs
    FINISH = "finish"  # wait until it has stopped, and then copy and compare what has changed


class MoverReport(Struct, rename="camel", omit_defaults=True):
    copied: int = 0  # in bytes
    total: int = 0
    problem: str = ""
    owner: tuple[int, int] | None = None  # the user and group as which the problem might not arise
    occupied: bool = False  # a new volume holds files that are not the mover's


class Problem(Exception):
    """The copy cannot be made, or cannot be trusted."""

    def __init__(self, text: str, *, owner: tuple[int, int] | None = None, occupied: bool = False) -> None:
        super().__init__(text)
        self.owner, self.occupied = owner, occupied
