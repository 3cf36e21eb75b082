"""Walking a volume's files. Paths are bytes throughout, since a file's name need not be text."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

LOST_AND_FOUND = b"/lost+found"
VANISHED = (FileNotFoundError, NotADirectoryError)
_BLOCK = 4096
_MANY_HOLES = 64 << 20


@dataclass(frozen=True)
class VolumePair:
    """A volume and its copy. A path within either begins with a slash, and that of the root is empty."""

    name: str
    source: bytes
    copy: bytes
    capacity: int  # the size of the new claim, which not every storage enforces

    def describe(self, path: bytes) -> str:
        return f"{(path or b'/')[-300:].decode(errors='backslashreplace')!r} in {self.name}"

    @property
    def skips_lost_and_found(self) -> bool:
        """Whether the volume has one that only its file system uses, and the copy has the like or none."""
        ours = self.copy + LOST_AND_FOUND
        return shows_nothing(self.source + LOST_AND_FOUND) and (shows_nothing(ours) or not look_at(ours))

    def clear_lost_and_found(self) -> None:
        """Removes the one that came with the new file system, unless the replica is used to finding one like it.

        Some programs do not start beside a folder that they do not know. It is root's, but rmdir needs no right to the
        folder itself, and fails if anything is in it.
        """
        if shows_nothing(self.copy + LOST_AND_FOUND) and not self.skips_lost_and_found:
            os.rmdir(self.copy + LOST_AND_FOUND)

    @property
    def owns_root(self) -> bool:
        """The root of a new volume is root's. Any other user can write into it, but not change it."""
        return os.geteuid() in (0, os.stat(self.copy).st_uid)

    def walk(self) -> Iterator[tuple[bytes, os.stat_result]]:
        """Each folder comes before what it holds. What vanishes on the way is left out."""
        skipped, folders = LOST_AND_FOUND if self.skips_lost_and_found else None, [b""]
        yield b"", os.stat(self.source)
        while folders:
            folder = folders.pop()
            with suppress(*VANISHED), os.scandir(self.source + folder) as entries:
                for entry in entries:
                    path = folder + b"/" + entry.name
                    if path != skipped and (found := look_at(entry.path)):
                        yield path, found
                        if stat.S_ISDIR(found.st_mode):
                            folders.append(path)


def look_at(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except VANISHED:
        return None


def shows_nothing(path: bytes) -> bool:
    """Whether this is a folder that is empty, or that this user may not look into."""
    if not (found := look_at(path)) or not stat.S_ISDIR(found.st_mode):
        return False
    with suppress(PermissionError, *VANISHED):
        return not os.listdir(path)
    return True


def has_many_holes(found: os.stat_result) -> bool:
    return stat.S_ISREG(found.st_mode) and found.st_size - found.st_blocks * 512 > _MANY_HOLES


def bytes_in(found: os.stat_result) -> int:
    """A file with several names counts once in all."""
    size = found.st_blocks * 512 if has_many_holes(found) else found.st_size
    return size // max(found.st_nlink, 1) if stat.S_ISREG(found.st_mode) else 0


def room_for(found: os.stat_result) -> int:
    """Holes take none, and nor do the blocks that a file system has reserved beyond a file's end."""
    taken = min(found.st_blocks * 512, found.st_size + -found.st_size % _BLOCK)
    return taken if stat.S_ISDIR(found.st_mode) else taken // max(found.st_nlink, 1)
