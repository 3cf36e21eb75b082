"""A new volume, and the room that it has."""

import errno
import math
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from unstuck.text import size
from unstuck_mover.files import facts
from unstuck_mover.protocol import Problem

OURS = b"/.kube-unstuck-move"  # a folder that is there until the copy is whole
ROOM_FOR_A_NAME = 256  # in the ledger
_FULL = 0.95


@dataclass(frozen=True)
class NewVolume:
    name: str  # of the claim
    root: bytes
    capacity: int  # the size of the new claim, which not every storage enforces

    def title(self, path: bytes) -> str:
        return facts.title(self.name, path)

    @cached_property
    def owns_root(self) -> bool:
        """The root of a new volume is root's. Any other user can write into it, but not change it."""
        return os.geteuid() in (0, os.stat(self.root).st_uid)

    def may_change(self, path: bytes) -> bool:
        """Whether this copy can be given an owner, a mode, a time and flags."""
        return bool(path) or self.owns_root

    def open_up(self, path: bytes) -> None:
        """Only root can write to what is read-only. The mode is put back with the other attributes."""
        if os.geteuid() and not os.access(self.root + path, os.R_OK | os.W_OK):
            os.chmod(self.root + path, stat.S_IRWXU | os.lstat(self.root + path).st_mode)

    @contextmanager
    def writing(self, path: bytes, doing: str = "be copied") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self.check_headroom()
            raise Problem(f"{self.title(path)} cannot {doing}: {error.strerror}") from None

    @property
    def free(self) -> int:
        found = os.statvfs(self.root)
        return min(self.capacity, found.f_bavail * found.f_frsize)

    @property
    def room(self) -> int:
        found = os.statvfs(self.root)
        return min(self.capacity, (found.f_blocks - found.f_bfree + found.f_bavail) * found.f_frsize)

    def check_headroom(self) -> None:
        room = self.room
        self.check_room(room - self.free, room)

    def check_room(self, needed: int, room: int) -> None:
        if not fits(needed, room):
            # A file system keeps a share for itself, and the data may grow a little before the next try.
            enough = 1.05 * needed / _FULL * min(self.capacity / max(room, 1), 2)
            unit, suffix = (1 << 30, "Gi") if enough > 4 << 30 else (1 << 20, "Mi")
            raise Problem(
                f"the new volume is too small: {self.name} holds {size(needed)}, which is more than {_FULL:.0%} of the "
                f"{size(room)} that it takes. Ask for {math.ceil(enough / unit)}{suffix} or more"
            )


def fits(needed: int, room: int) -> bool:
    return needed <= _FULL * room
