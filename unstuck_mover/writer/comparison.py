"""Comparing a copy with what the reader has found. It knows nothing of what was written, and reads the new disk.

Every digest in the ledger is made here, from a block of the copy. So a block that is not read again is one that was
read before, in a file that has had no write since but to the blocks that are read now.
"""

import os
import stat

from unstuck_mover.files import blocks, linux
from unstuck_mover.files.blocks import SEGMENT
from unstuck_mover.files.facts import FLAGS, FileFacts, can_be_opened, facts_of
from unstuck_mover.writer.ledger import Ledger

_TICKS = (1, 100, 10**3, 10**6, 10**9)  # the nanoseconds that file systems round times down to


def facts_at(path: bytes) -> FileFacts:
    if not can_be_opened((found := os.lstat(path)).st_mode):
        return facts_of(path, found, None)
    with linux.opened(path) as descriptor:
        return facts_of(path, found, descriptor)


def difference(source: FileFacts, copy: FileFacts, *, may_change: bool = True) -> str | None:
    """The first respect in which they differ. Without `may_change`, the copy keeps its own owner, mode and time."""
    if (stat.S_IFMT(source.mode), source.device) != (stat.S_IFMT(copy.mode), copy.device):
        return "type"
    if source.size != copy.size:
        return "size"
    if source.target != copy.target:
        return "target"
    if may_change:
        if source.owner != copy.owner:
            return "owner ({}:{})".format(*source.owner)
        if source.mode != copy.mode:
            return f"mode ({stat.S_IMODE(source.mode):04o})"
        if all(source.modified // tick * tick != copy.modified for tick in _TICKS):
            return "modification time"
    if unequal := source.attributes.items() ^ copy.attributes.items():
        name = os.fsdecode(min(unequal)[0])
        return "ACL" if name.startswith("system.") else f"extended attribute {name!r}"
    return None


def missing_flags(source: FileFacts, copy: FileFacts) -> list[str]:
    return [letter for letter, flag in FLAGS.items() if flag & source.flags & ~copy.flags] if source.flags else []


def has_holes(path: bytes) -> bool:
    with linux.opened(path) as descriptor:
        return os.lseek(descriptor, 0, os.SEEK_HOLE) < os.fstat(descriptor).st_size


class Segments:
    """Some of one file's, each with the digests that it should have. The copy must have been flushed."""

    def __init__(self, ledger: Ledger, key: int, path: bytes, wanted: dict[int, bytes]) -> None:
        self._ledger, self._key, self._path, self._wanted = ledger, key, path, wanted
        self._unknown = {one: blocks.differing(digests, ledger.digests(key, one)) for one, digests in wanted.items()}

    def fetch(self) -> None:
        """Drops the file from memory, and has the disk begin on all that is to be read."""
        with linux.opened(self._path) as descriptor:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            for segment, ranges in self._unknown.items():
                for first, last in ranges:
                    os.posix_fadvise(descriptor, segment * SEGMENT + first, last - first, os.POSIX_FADV_WILLNEED)

    def agree(self) -> bool:
        with linux.opened(self._path) as descriptor:
            for segment, ranges in self._unknown.items():
                start, digests = segment * SEGMENT, self._wanted[segment]
                for first, last in ranges:
                    found = blocks.digests_of(blocks.read(descriptor, start + first, start + last))
                    if found != blocks.part_of(digests, first, last):
                        return False
                self._ledger.note_digests(self._key, segment, digests)
        return True


def learn(ledger: Ledger, key: int, path: bytes) -> bool:
    """Reads a flushed copy, in place of what the ledger says of it. Gives whether that was true."""
    with linux.opened(path) as descriptor:
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        size, was_true = os.fstat(descriptor).st_size, True
        present = {one for segments in blocks.segments_of(descriptor) for one in range(*segments)}
        for segment in sorted(present.union(ledger.segments(key))):
            start, known = segment * SEGMENT, ledger.digests(key, segment)
            digests = blocks.digests_of(blocks.read(descriptor, start, min(start + SEGMENT, size)))
            was_true &= not (blocks.differing(digests, known) or blocks.differing(known, digests))
            ledger.note_digests(key, segment, digests)
    return was_true
