"""Walking a volume that may be in use. The memory that this takes grows with the depth of its folders alone."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

from unstuck_mover.files import layout, linux
from unstuck_mover.files.facts import LOST_AND_FOUND, look_at, shows_nothing, stamp

_AT_ONCE = 1000
_ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()  # os.fsencode is slower
Found = tuple[bytes, os.stat_result]


class Changed(Exception):
    """A path no longer leads to the file that it did."""


@dataclass
class Stretch:
    """Some of what a folder holds."""

    folder: Found
    files: list[Found]
    folders: list[Found]
    is_last: bool


@contextmanager
def unless_changed(path: bytes, was: bytes, changed: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Any error with a file that no longer has this stamp is put down to the replica, which has changed it."""
    try:
        yield
    except (OSError, Changed) as error:
        if isinstance(error, OSError) and (now := look_at(path)) and stamp(now) == was:
            error.filename = path
            raise
        changed()


class Tree:
    def __init__(self, root: bytes, changed: Callable[[bytes], None] = lambda path: None) -> None:
        """`changed` is given each path that is left out because it has gone or been replaced."""
        self.root, self._changed = root, changed
        self.has_bare_lost_and_found = shows_nothing(root + LOST_AND_FOUND)  # which only its file system uses

    def walk(self) -> Iterator[Stretch]:
        """Each folder comes before those in it, and these come before any other."""
        stack = [self._parts(b"", os.stat(self.root))]
        while stack:
            if part := next(stack[-1], None):
                yield part
                stack += [self._parts(*folder) for folder in reversed(part.folders)]
            else:
                stack.pop()

    def _parts(self, folder: bytes, listed: os.stat_result) -> Iterator[Stretch]:
        path = self.root + folder
        with unless_changed(path, stamp(listed), lambda: self._changed(folder)), ExitStack() as open_files:
            descriptor = open_files.enter_context(linux.opened(path, os.O_DIRECTORY))
            if not os.path.samestat(found := os.fstat(descriptor), listed):
                raise Changed
            entries, is_last = open_files.enter_context(os.scandir(descriptor)), False
            while not is_last:
                some = list(islice(entries, _AT_ONCE))
                part = Stretch((folder, found), [], [], is_last := len(some) < _AT_ONCE)
                self._fill(part, some)
                if is_last:
                    open_files.close()
                yield part

    def _fill(self, part: Stretch, entries: list[os.DirEntry[str]]) -> None:
        prefix = part.folder[0] + b"/"
        for entry in entries:
            path = prefix + entry.name.encode(*_ENCODING)
            try:
                found = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                self._changed(path)
                continue
            if not stat.S_ISDIR(found.st_mode):
                part.files.append((path, found))
            elif path != LOST_AND_FOUND or not self.has_bare_lost_and_found:
                part.folders.append((path, found))

    def room_for(self, path: bytes, found: os.stat_result) -> int:
        """What its copy will take. Each name of a file has a share of that."""
        room = found.st_blocks * 512
        if stat.S_ISDIR(found.st_mode):
            return room
        if stat.S_ISREG(found.st_mode) and layout.has_surplus(found):
            with suppress(OSError), linux.opened(self.root + path) as descriptor:
                room = sum(end - start for start, end in layout.allocated(descriptor))
        return room // (found.st_nlink or 1)


def bytes_in(found: os.stat_result, room: int) -> int:
    """What there is to read of it, as a share for each of its names."""
    return min(found.st_size // (found.st_nlink or 1), room) if stat.S_ISREG(found.st_mode) else 0
