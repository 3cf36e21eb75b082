"""The second part of a round: giving the copy the names that the old volume has.

What is no longer wanted goes first, so that nothing needs room twice. A file that has a new name is renamed or linked.
One that is new is made empty, and gets its content in the third part.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from unstuck_mover.files import linux
from unstuck_mover.files.facts import late_write, look_at, stamp
from unstuck_mover.messages import Entry
from unstuck_mover.writer.context import Context
from unstuck_mover.writer.ledger import ASIDE, Pairing, inode_of
from unstuck_mover.writer.survey import is_copy

SHRINKING, OTHER_FILES, FOLDERS = TURNS = range(3)  # in the third part
_AT_ONCE = 10_000


class Names:
    def __init__(self, context: Context) -> None:
        self._volume, self._root = context.volume, context.volume.root
        self._ledger, self._agenda = context.ledger, context.agenda
        self._trusts_stamps, self._live = context.trusts_stamps, context.live
        self._real_root, self._folder = os.path.realpath(self._root), b""
        self._device = os.stat(self._root).st_dev

    def arrange(self) -> None:
        for path, heir in self._agenda.unwanted():
            with self._volume.writing(path, "be removed from the copy"):
                self._vacate(path, heir)
        for number, entry in enumerate(self._agenda.due(), 1):
            if not self._is_folder(entry.path.rpartition(b"/")[0]):
                continue
            with self._volume.writing(entry.path):
                self._place_folder(entry) if entry.kind == stat.S_IFDIR else self._place(entry)
            if not number % _AT_ONCE:
                self._ledger.save()
        with os.scandir(self._root + ASIDE) as left:
            for one in left:
                self._unlink(ASIDE + b"/" + one.name, one.stat(follow_symlinks=False))

    def _is_folder(self, path: bytes) -> bool:
        """A walk can list a name as a folder, with all that it holds, and later as a link that must not be followed."""
        if path != self._folder:
            whole = self._real_root + path
            if os.path.realpath(whole) != whole or not os.path.isdir(whole):
                if self._live:
                    return False
                raise late_write(self._volume.name, path)
            self._folder = path
        return True

    def _vacate(self, path: bytes, heir: int | None) -> None:
        if not (found := look_at(self._root + path)):
            return  # a walk can list a name twice
        self._open_folder_of(path)
        if stat.S_ISDIR(found.st_mode):
            self._remove_folder(path)
        elif (
            (row := self._ledger.row_of(found))
            and self._agenda.wants(row.key)
            and not look_at(self._root + _aside(row))
        ):
            with self._renaming(row._replace(path=_aside(row)), path):
                os.rename(self._root + path, self._root + _aside(row))
        elif heir and stat.S_ISREG(found.st_mode) and found.st_nlink == 1 and not self._ledger.row(heir):
            # It may well hold much of what its heir does. So it is with all that a mover has left without a ledger.
            if row:
                self._ledger.hand_over(row, heir)
            else:
                self._ledger.forget(heir)
                self._ledger.note(Pairing(heir, None, None, inode_of(found), path))
        else:
            self._unlink(path, found)

    def _remove_folder(self, top: bytes) -> None:
        stack = [top]
        while stack:
            folder = stack[-1]
            self._volume.open_up(folder)
            with os.scandir(self._root + folder) as entries:
                some = [(one.name, one.is_dir(follow_symlinks=False)) for one in islice(entries, _AT_ONCE)]
            for name, is_folder in some:
                stack.append(folder + b"/" + name) if is_folder else self._vacate(folder + b"/" + name, None)
            if not some:
                if row := self._ledger.row_of(os.lstat(self._root + folder)):
                    self._ledger.forget(row.key)
                os.rmdir(self._root + stack.pop())

    def _unlink(self, path: bytes, found: os.stat_result) -> None:
        row = self._ledger.row_of(found)
        if row and found.st_nlink > 1:
            with self._renaming(row._replace(source=None) if row.path == path else row, path):
                os.unlink(self._root + path)
            return
        os.unlink(self._root + path)
        if row:
            self._ledger.forget(row.key)

    @contextmanager
    def _renaming(self, row: Pairing, path: bytes) -> Iterator[None]:
        """Any change of its names gives a file another stamp, although its digests still hold."""
        with linux.opened(self._root + path, os.O_PATH) as descriptor:
            was_intact = stamp(os.fstat(descriptor)) == row.copy
            yield
            self._ledger.note(row._replace(copy=stamp(os.fstat(descriptor))) if was_intact else row)

    def _copy_at(self, path: bytes, entry: Entry, row: Pairing) -> bool:
        with suppress(OSError):
            found = os.lstat(self._root + path)
            return found.st_dev == self._device and is_copy(entry, row, self._root + path, found)
        return False

    def _place_folder(self, entry: Entry) -> None:
        if not look_at(path := self._root + entry.path):
            self._open_folder_of(entry.path)
            os.mkdir(path, 0o700)
        self._ledger.note(Pairing(entry.key, None, None, inode_of(os.lstat(path)), entry.path))
        self._agenda.add_stale(entry, FOLDERS)

    def _open_folder_of(self, path: bytes) -> None:
        self._volume.open_up(path.rpartition(b"/")[0])

    def _place(self, entry: Entry) -> None:
        row, path = self._ledger.row(entry.key), self._root + entry.path
        if not (row and self._copy_at(entry.path, entry, row)):
            self._put(entry, row)
        row, found = self._ledger.row(entry.key), os.lstat(path)
        assert row
        is_current = self._trusts_stamps and (row.source, row.copy) == (entry.stamp, stamp(found))
        wanted = row._replace(path=entry.path, source=row.source if is_current else None)
        if wanted != row:
            self._ledger.note(wanted)
        if not is_current:
            shrinks = entry.room * found.st_nlink < found.st_blocks * 512
            self._agenda.add_stale(entry, SHRINKING if shrinks else OTHER_FILES)

    def _put(self, entry: Entry, row: Pairing | None) -> None:
        path = self._root + entry.path
        self._open_folder_of(entry.path)
        if found := look_at(path):
            self._unlink(entry.path, found)
        for known in (_aside(row), row.path) if row else ():
            if row and self._copy_at(known, entry, row):
                with self._renaming(row._replace(path=entry.path), known):
                    if known == _aside(row):
                        os.rename(self._root + known, path)
                    else:
                        os.link(self._root + known, path, follow_symlinks=False)
                return
        if entry.kind == stat.S_IFLNK:
            os.symlink(entry.target, path)
        elif entry.kind == stat.S_IFREG:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        else:
            os.mknod(path, entry.kind | 0o600, entry.device)
        made = os.lstat(path)
        self._ledger.forget_digests(entry.key)
        self._ledger.note(Pairing(entry.key, None, stamp(made), inode_of(made), entry.path))


def _aside(row: Pairing) -> bytes:
    return b"%s/%d" % (ASIDE, row.inode)
