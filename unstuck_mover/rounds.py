"""One round of a copy: find what has changed since the last, copy it, flush it, and compare it.

rsync alone would miss a write through mmap, which changes neither size nor modification time. But a flush makes every
mapped page read-only, and the next write to one moves the file's ctime. So a file counts as settled only if its ctime
is older than the flush that began the round. Once a settled file has been compared, it is not read again for as long
as its stamp and that of its copy stay the same. Where ctimes cannot be trusted so, the last round compares everything.
"""

import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from unstuck_mover import comparison, tools, trial
from unstuck_mover.ledger import Ledger, stamp
from unstuck_mover.protocol import Problem
from unstuck_mover.trees import VolumePair, bytes_in, has_many_holes, look_at, room_for

SETTLING_SECONDS = 2  # some file systems keep times to the second


@dataclass
class Round:
    volume: VolumePair
    state: Path
    progress: Callable[[int, int], None]  # takes the bytes that are in the copy, and all there are
    live: bool  # the replica is running

    def run(self) -> int:
        """Gives how many bytes it had to copy. After a round that is not live, the copy is whole and on its disk."""
        volume = self.volume
        self._ledger = Ledger(self.state / f"{volume.name}.sqlite")
        self._trusted = all(map(tools.ctime_shows_every_write, (volume.source, volume.copy)))
        self._settled_before = time.time_ns() - SETTLING_SECONDS * 10**9
        if self.live:
            tools.flush(volume.source)
        volume.clear_lost_and_found()
        total = due = needed = 0
        for path, source in volume.walk():
            total, needed = total + bytes_in(source), needed + room_for(source)
            due += 0 if self._keeps_copy(path, source) else bytes_in(source)
        trial.check_room(volume, needed, volume.capacity)
        self.progress(total - due, total)
        tools.rsync(
            volume, self.state, lambda sent: self.progress(min(total - due + sent, total), total), live=self.live
        )
        tools.flush(volume.copy)
        self.progress(total, total)
        for path, source in volume.walk():
            self._compare(path, source)
        self._ledger.save()
        return due

    def _keeps_copy(self, path: bytes, source: os.stat_result) -> bool:
        """Removes a copy that is out of date, so that rsync cannot take it for current."""
        copy, (was, copy_was) = look_at(self.volume.copy + path), self._ledger.entry(path)
        unchanged = bool(copy and copy_was) and was == stamp(source)
        if copy and unchanged and copy_was == stamp(copy) and (self._trusted or self.live):
            return True
        if not self.live or source.st_ctime_ns < self._settled_before:
            self._ledger.note(path, stamp(source))
        elif was:
            self._ledger.forget(path)
        if copy and stat.S_ISDIR(copy.st_mode):
            return True
        if copy and (unchanged or _may_be_current(source, copy)):
            difference = self._difference(path, source, copy)
            if unchanged and difference == comparison.CONTENT and (self._trusted or copy_was != stamp(copy)):
                raise Problem(f"the copy of {self.volume.describe(path)} has been changed since it was compared")
            if difference is None:
                if self._ledger.entry(path)[0]:
                    self._ledger.note(path, stamp(source), stamp(copy))
                return True
        self._make_way(path, source, copy)
        return False

    def _make_way(self, path: bytes, source: os.stat_result, copy: os.stat_result | None) -> None:
        duplicate = self.volume.copy + path
        sparse = has_many_holes(source)
        if os.geteuid() and (copy or sparse):
            _make_writable(os.path.dirname(duplicate))
        if copy:
            os.unlink(duplicate)
        if sparse and source.st_nlink == 1:
            tools.copy_around_holes(self.volume, path)

    def _compare(self, path: bytes, source: os.stat_result) -> None:
        copy, (was, copy_was) = look_at(self.volume.copy + path), self._ledger.entry(path)
        if was != stamp(source):
            if not self.live:
                raise Problem(f"something has written to {self.volume.describe(path)} after the replica stopped")
            self._ledger.forget(path)
            return
        if not copy or copy_was != stamp(copy):
            difference = self._difference(path, source, copy)
            if copy and difference is None:
                self._ledger.note(path, was, stamp(copy))
            elif difference and (self._trusted or not self.live):
                raise Problem(f"the copy of {self.volume.describe(path)} differs from it in its {difference}")
            else:
                self._ledger.forget(path)
        if copy and not self.live and not stat.S_ISDIR(source.st_mode):
            same_number = source.st_nlink == copy.st_nlink
            if not same_number or (source.st_nlink > 1 and not self._ledger.links_agree(source, copy)):
                raise Problem(f"the copy of {self.volume.describe(path)} differs from it in its hard links")

    def _difference(self, path: bytes, source: os.stat_result, copy: os.stat_result | None) -> str | None:
        """Empty if the replica has changed the file meanwhile, so that nothing is known."""
        try:
            difference = comparison.difference(self.volume, path, source, copy)
        except OSError:
            if not self._has_changed(path, source):
                raise
            return ""
        return "" if difference and self._has_changed(path, source) else difference

    def _has_changed(self, path: bytes, source: os.stat_result) -> bool:
        now = look_at(self.volume.source + path)
        return self.live and (not now or stamp(now) != stamp(source))


def _may_be_current(source: os.stat_result, copy: os.stat_result) -> bool:
    """rsync never parts two names of one file, so a copy with several is always made again."""
    alone = source.st_nlink == copy.st_nlink == 1
    return alone and (source.st_size, source.st_mtime_ns) == (copy.st_size, copy.st_mtime_ns)


def _make_writable(folder: bytes) -> None:
    """rsync puts the mode back."""
    while not (found := look_at(folder)):
        folder = os.path.dirname(folder)
    if not os.access(folder, os.W_OK):
        os.chmod(folder, found.st_mode | stat.S_IWUSR)
